"""A server process that ends with everything it started, however its parent ends."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tritongen.serve import watchdog

Process = subprocess.Popen[bytes]


class _Interruptions:
    """The first signal raises KeyboardInterrupt. No later one can break off the clean-up."""

    def __init__(self) -> None:
        self.process: Process | None = None
        self.stopping = False

    def __call__(self, *_: object) -> None:
        if not self.stopping:
            self.stopping = True
            raise KeyboardInterrupt
        if self.process:
            self.process.kill()


@contextmanager
def supervised(
    arguments: Sequence[str],
    environment: Mapping[str, str],
    folder: Path,
    log: Path,
    grace: float,
    leftovers: Sequence[Path],
) -> Iterator[Process]:
    """Inside, SIGTERM and SIGHUP act as Ctrl-C does. A second one skips the `grace` seconds.

    Afterwards, every path that starts like one of `leftovers` is removed.
    """
    interruptions = _Interruptions()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # Under nohup a hang-up is meant to be ignored.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, interruptions))
        # Sessions of their own, so that Ctrl-C reaches only us.
        cleaner = subprocess.Popen(
            [sys.executable, "-I", "-S", watchdog.__file__, *leftovers],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        stack.callback(cleaner.communicate)
        process = interruptions.process = subprocess.Popen(
            arguments,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(log.open("ab")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            assert cleaner.stdin
            cleaner.stdin.write(b"%d\n" % process.pid)
            cleaner.stdin.flush()
            yield process
        finally:
            interruptions.stopping = True
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(grace)
            process.kill()
            process.wait()


def dead_children(process: Process) -> set[str]:
    """The ids of the children that have ended and that the process has not noticed."""
    dead = set()
    for listing in Path(f"/proc/{process.pid}/task").glob("*/children"):
        with suppress(OSError):
            for pid in listing.read_text().split():
                if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z"):
                    dead.add(pid)
    return dead
