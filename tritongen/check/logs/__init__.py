"""Finding the root cause in a server log, a build log or an error reply."""

import codecs
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from tritongen.check.findings import Finding, quoted
from tritongen.check.logs import building, loading, serving
from tritongen.check.logs.signature import Role, Signature
from tritongen.errors import InputError

SIGNATURES = (
    *building.SIGNATURES,
    *loading.SIGNATURES,
    *serving.SIGNATURES,
    *loading.SYMPTOMS,
    *serving.SYMPTOMS,
    serving.UNRECOGNISED,
)
GZIP_MAGIC = b"\x1f\x8b"
MAX_LINE = 16 * 1024
"""A longer line is read in pieces of this many characters."""

_COLOUR = re.compile(r"(?:\x1b|\\u001b)\[[0-9;?]{0,40}[A-Za-z]")
# The first level mark in a line is its own: Triton's, the C++ runtime's or the builder's.
_LEVEL = re.compile(
    r"\b([IWE])\d{4} \d\d:|\dZ ([IWE]) \d|\[(I|W|E|V|INFO|WARNING|ERROR|DEBUG|TRACE)\]"
)
_LEVEL_WITHIN = 160
HARMLESS = re.compile(
    r"CudaDriverHelper has not been initialized|unable to create stream for ensemble"
    r"|Failed to initialize NVML"
)
_FAILURE_AT_INFO_LEVEL = re.compile(r"Infer failed|Failed to (?:pre)?initialize Python stub")
_ONE_DIGIT = bytes.maketrans(b"123456789", b"000000000")
_REMEMBERED_SHAPES = 4096
_EXCERPT = 300


@dataclass(frozen=True)
class _Sighting:
    signature: Signature
    number: int
    line: str


def explain(lines: Iterable[str], source: str = "") -> list[Finding]:
    """One finding for each kind of failure in `lines`, root cause first, without its cascade."""
    first: dict[str, _Sighting] = {}
    counts: Counter[str] = Counter()
    for number, line, signature in _recognised(lines):
        counts[signature.id] += 1
        if signature.id not in first:
            first[signature.id] = _Sighting(signature, number, line)
    return [
        _finding(sighting, counts[sighting.signature.id], source)
        for sighting in _without_cascade(first.values())
    ]


def read_log(path: Path) -> Iterator[str]:
    """The lines of a log file, in constant memory."""
    try:
        with path.open("rb") as file:
            yield from read_stream(file, str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


def read_stream(stream: IO[bytes], name: str) -> Iterator[str]:
    """UTF-8 or UTF-16, gzipped or not. Bytes that are neither do not stop the reading."""
    raw: Any = stream
    buffered = io.BufferedReader(raw)
    try:
        if buffered.peek(2).startswith(GZIP_MAGIC):
            raw = gzip.GzipFile(fileobj=buffered)
            buffered = io.BufferedReader(raw)
        utf16 = buffered.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = io.TextIOWrapper(buffered, "utf-16" if utf16 else "utf-8-sig", errors="replace")
        while line := text.readline(MAX_LINE):
            yield line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from error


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
            shapes[shape] = _signature_of(_COLOUR.sub("", line))
        if signature := shapes[shape]:
            yield number, line, signature


def _signature_of(line: str) -> Signature | None:
    mark = _LEVEL.search(line, 0, _LEVEL_WITHIN)
    level = mark[mark.lastindex or 0][0] if mark else "E"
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


def _without_cascade(sightings: Iterable[_Sighting]) -> list[_Sighting]:
    ordered = sorted(sightings, key=lambda each: (each.signature.role, each.number))
    kept: list[_Sighting] = []
    for sighting in ordered:
        stopped = any(each.signature.role <= Role.SYMPTOM for each in kept)
        vague = (
            sighting.signature.role is Role.SYMPTOM or sighting.signature is serving.UNRECOGNISED
        )
        if not (stopped and vague):
            kept.append(sighting)
    return kept


def _finding(sighting: _Sighting, count: int, source: str) -> Finding:
    signature = sighting.signature
    line = " ".join(_COLOUR.sub("", sighting.line).split())
    match = _compiled(signature.pattern).search(line)
    start = max(0, match.start() - _EXCERPT // 2) if match and len(line) > _EXCERPT else 0
    excerpt = quoted("..." * bool(start) + line[start:], _EXCERPT)
    seen = f"The first of {count} such lines" if count > 1 else "The line"
    message = f"{signature.summary} {seen}: {excerpt}"
    number = sighting.number if source else None
    return Finding(signature.id, signature.severity, message, signature.fix, source, number)
