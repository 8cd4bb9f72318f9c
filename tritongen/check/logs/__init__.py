"""Finding the root cause in a server log, a build log or an error reply."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from tritongen.check.findings import Finding, Report, quoted
from tritongen.check.logs import building, loading, serving
from tritongen.check.logs.signature import Role, Signature
from tritongen.errors import InputError
from tritongen.triton.logs import COLOUR, GZIP_MAGIC, MAX_LINE, level_of, read_log, read_stream

__all__ = [
    "GZIP_MAGIC",
    "HARMLESS",
    "SIGNATURES",
    "check_log",
    "explain",
    "read_log",
    "read_stream",
]

SIGNATURES = (
    *building.SIGNATURES,
    *loading.SIGNATURES,
    *serving.SIGNATURES,
    *loading.SYMPTOMS,
    *serving.SYMPTOMS,
    serving.UNRECOGNISED,
)
HARMLESS = re.compile(
    r"CudaDriverHelper has not been initialized|unable to create stream for ensemble"
    r"|Failed to initialize NVML"
)
_FAILURE_AT_INFO_LEVEL = re.compile(r"Infer failed|Failed to (?:pre)?initialize Python stub")
_ONE_DIGIT = bytes.maketrans(b"123456789", b"000000000")
_REMEMBERED_SHAPES = 4096
_EXCERPT = 300


@dataclass(frozen=True)
class _Match:
    signature: Signature
    number: int
    line: str


def check_log(source: Path | IO[bytes], name: str) -> Report:
    """What a log in any form says. `name` is how the findings refer to it."""
    count = 0

    def counted() -> Iterator[str]:
        nonlocal count
        lines = read_log(source) if isinstance(source, Path) else read_stream(source, name)
        for count, line in enumerate(lines, 1):  # noqa: B007
            yield line

    findings = explain(counted(), name)
    if count == 0:
        raise InputError(f"{name} is empty", "Triton logs to standard error: add 2>&1.")
    return Report(name, f"a log of {count:,} line{'s' * (count != 1)}", findings)


def explain(lines: Iterable[str], source: str = "") -> list[Finding]:
    """One finding for each kind of failure in `lines`, root cause first, without its cascade."""
    first: dict[str, _Match] = {}
    counts: Counter[str] = Counter()
    for number, line, signature in _recognised(lines):
        counts[signature.id] += 1
        if signature.id not in first:
            first[signature.id] = _Match(signature, number, line)
    return [
        _finding(found, counts[found.signature.id], source)
        for found in _without_cascade(first.values())
    ]


def _recognised(lines: Iterable[str]) -> Iterator[tuple[int, str, Signature]]:
    # A long log repeats a few lines with other times and ids, so each shape is matched only once.
    shapes: dict[int, Signature | None] = {}
    number, continues = 0, False
    for line in lines:
        number += not continues
        continues = len(line) == MAX_LINE and not line.endswith("\n")
        shape = hash(line.encode(errors="replace").translate(_ONE_DIGIT))
        if shape not in shapes:
            if len(shapes) == _REMEMBERED_SHAPES:
                shapes.clear()
            shapes[shape] = _signature_of(COLOUR.sub("", line))
        if signature := shapes[shape]:
            yield number, line, signature


def _signature_of(line: str) -> Signature | None:
    level = level_of(line)
    # Routine lines can quote anything, a user's prompt included.
    if level not in "WE" and not _FAILURE_AT_INFO_LEVEL.search(line):
        return None
    if HARMLESS.search(line):
        return None
    for signature in SIGNATURES:
        # The runtime logs the same exceptions as warnings where it has a default to fall back on.
        applies = level != "W" or (
            signature.role is Role.NOTICE and signature is not serving.UNRECOGNISED
        )
        if applies and _compiled(signature.pattern).search(line):
            return signature
    return None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


def _without_cascade(matches: Iterable[_Match]) -> list[_Match]:
    ordered = sorted(matches, key=lambda each: (each.signature.role, each.number))
    kept: list[_Match] = []
    for found in ordered:
        stopped = any(each.signature.role <= Role.SYMPTOM for each in kept)
        vague = found.signature.role is Role.SYMPTOM or found.signature is serving.UNRECOGNISED
        if not (stopped and vague):
            kept.append(found)
    return kept


def _finding(found: _Match, count: int, source: str) -> Finding:
    signature = found.signature
    line = " ".join(COLOUR.sub("", found.line).split())
    match = _compiled(signature.pattern).search(line)
    start = max(0, match.start() - _EXCERPT // 2) if match and len(line) > _EXCERPT else 0
    excerpt = quoted("..." * bool(start) + line[start:], _EXCERPT)
    seen = f"The first of {count} such lines" if count > 1 else "The line"
    message = f"{signature.summary} {seen}: {excerpt}"
    number = found.number if source else None
    return Finding(signature.id, signature.severity, message, signature.fix, source, number)
