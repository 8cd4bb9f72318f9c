"""Ends a server's processes and removes its files once our own process lets go, even by SIGKILL.

It runs as a script, in a session of its own. Standard input gives the id of the server's session,
and is then held open. The arguments are the prefixes of the paths to remove.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path


def kill_session(session: int) -> bool:
    """Whether any process was left. Not a process group, since mpirun gives each rank its own."""
    found = False
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, owner = stat.read_bytes().rpartition(b") ")[2].split()[:4]
            if int(owner) == session:
                os.kill(int(stat.parent.name), signal.SIGKILL)
                found |= state != b"Z"
    return found


if __name__ == "__main__":
    for line in sys.stdin.readlines():
        while kill_session(int(line)):
            time.sleep(0.05)
    for prefix in map(Path, sys.argv[1:]):
        for path in prefix.parent.glob(f"{prefix.name}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
