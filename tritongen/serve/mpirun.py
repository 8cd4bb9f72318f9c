#!/usr/bin/env python3
"""Runs mpirun, and passes SIGTERM to rank 0 alone, so that it can finish its requests.

mpirun itself would kill every rank within a second. The other ranks end when rank 0 unloads the
engine. This runs inside NVIDIA's image, so it needs only the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def rank_zero(mpirun: int) -> int | None:
    waiting = [mpirun]
    for pid in waiting:
        with suppress(OSError):
            variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            if b"OMPI_COMM_WORLD_RANK=0" in variables:
                return pid
            for listing in Path(f"/proc/{pid}/task").glob("*/children"):
                waiting += map(int, listing.read_text().split())
    return None


def main() -> int:
    signals = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))
    mpirun = subprocess.Popen(sys.argv[1:])
    while not signals and mpirun.poll() is None:
        time.sleep(0.1)
    if signals and (leader := rank_zero(mpirun.pid)):
        with suppress(ProcessLookupError):
            os.kill(leader, signal.SIGTERM)
        while Path(f"/proc/{leader}").exists() and mpirun.poll() is None:
            time.sleep(0.1)
        with suppress(subprocess.TimeoutExpired):
            mpirun.wait(5)
    if mpirun.poll() is None:
        mpirun.terminate()
        mpirun.wait()
        return 0  # No rank has failed, or mpirun would have ended by itself.
    return mpirun.returncode if mpirun.returncode >= 0 else 128 - mpirun.returncode


if __name__ == "__main__":
    sys.exit(main())
