"""Triton's log, as progress while it runs and as an explanation when it fails."""

import re
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from tritongen.check.logs import HARMLESS, explain
from tritongen.errors import Fault
from tritongen.triton.logs import read_log

_LOADED = re.compile(r"successfully loaded '([^']+)'")
_TROUBLE = re.compile(r"^E\d{4} |UNAVAILABLE|\[ERROR\]|Error|error:|Failed to")
_MOST_LINES, _WIDTH = 5, 300


class Follower:
    def __init__(self, log: BinaryIO, show: Callable[[str], None], verbose: bool) -> None:
        self._log = log
        self._show = show
        self._verbose = verbose

    def catch_up(self) -> None:
        for raw in self._log:
            line = raw.decode(errors="replace").rstrip()
            if self._verbose:
                self._show(line)
            elif loaded := _LOADED.search(line):
                self._show(f"  loaded {loaded[1]}")


def failure(what: str, log: Path) -> Fault:
    trouble: list[str] = []
    tail: deque[str] = deque(maxlen=_MOST_LINES)
    for line in read_log(log):
        tail.append(" ".join(line.split())[:_WIDTH])
        if len(trouble) < _MOST_LINES and _TROUBLE.search(line) and not HARMLESS.search(line):
            trouble.append(tail[-1])
    parts = [f"{what}. From its log:", *(f"  {line}" for line in trouble or tail)]
    return Fault("\n".join(parts + [finding.describe() for finding in explain(read_log(log))]))
