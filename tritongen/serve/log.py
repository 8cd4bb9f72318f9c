"""Triton's log, as progress while it runs and as an explanation when it fails."""

import re
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from tritongen.check.logs import explain
from tritongen.check.logs.matching import signature_of
from tritongen.errors import Fault
from tritongen.triton.logs import read_events, read_log

_LOADED = re.compile(r"successfully loaded '([^']+)'")
_REHEARSAL_WARNING = re.compile(r'W\d{4} [^\]]+\] "?rehearsal of ')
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
            elif _REHEARSAL_WARNING.match(line):
                self._show(f"warning: {next(read_events([line])).message}")


def failure(what: str, log: Path) -> Fault:
    """Quotes the first errors, since several models may have failed, or else the log's end."""
    errors = (
        event.message
        for event in read_events(read_log(log))
        if (signature := signature_of(event)) and signature.severity == "error"
    )
    lines = list(islice(errors, _MOST_LINES)) or deque(read_log(log), maxlen=_MOST_LINES)
    quoted = (f"  {' '.join(line.split())[:_WIDTH]}" for line in lines)
    findings = (finding.describe() for finding in explain(read_log(log)))
    return Fault("\n".join((f"{what}. From its log:", *quoted, *findings)))
