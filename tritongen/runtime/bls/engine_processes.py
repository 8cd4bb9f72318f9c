"""Whether the processes of an engine model on the Python backend are still there.

When one dies, Triton does not end its open requests, and may go on reporting the model as ready.
A request sent to find out would leak in the C++ backend, so the processes are watched instead. The
C++ backend has none: it runs inside Triton, and takes the server with it.
"""

import os
import re
from pathlib import Path


class EngineProcesses:
    def __init__(self, model: str) -> None:
        # Triton gives each stub the name of its instance, as `tensorrt_llm_0_0`.
        self._argument = re.compile(rb"\0%b_\d+_\d+\0" % re.escape(model.encode()))
        self._stubs: list[Path] | None = None

    def find(self) -> None:
        """To be called before a request, when the engine must have loaded."""
        if self._stubs is None:
            self._stubs = self._scan()

    def are_alive(self) -> bool:
        if self._stubs and not all(map(self._is_stub, self._stubs)):
            # A model that was loaded again has new ones.
            if len(found := self._scan()) < len(self._stubs):
                return False
            self._stubs = found
        return True

    def _scan(self) -> list[Path]:
        sibling = b"\nPPid:\t%d\n" % os.getppid()
        stubs = filter(self._is_stub, Path("/proc").glob("[0-9]*"))
        return [stub for stub in stubs if sibling in _read(stub / "status")]

    def _is_stub(self, process: Path) -> bool:
        """A process that has died has no command line, even before its parent has reaped it."""
        return bool(self._argument.search(_read(process / "cmdline")))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
