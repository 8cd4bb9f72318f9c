"""Standard streams that cannot change a command's verdict, whatever they are connected to."""

import io
import os
import sys
from pathlib import Path
from typing import Any


class _Output(io.FileIO):
    """Goes on when its reader has left, as `head` does, so that files and the status follow."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def harden() -> None:
    sys.stdin = sys.stdin or Path(os.devnull).open()  # noqa: SIM115
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or Path(os.devnull).open("w")  # noqa: SIM115
        if stream is getattr(sys, f"__{name}__") and not stream.isatty():
            output = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
            stream = io.TextIOWrapper(output, stream.encoding, line_buffering=True)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
