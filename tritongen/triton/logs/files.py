"""The lines of a log file or stream, in constant memory."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from tritongen.documents import encoding_of
from tritongen.errors import InputError
from tritongen.triton.logs.collectors import MESSAGE_FIELD

MAX_LINE = 16 * 1024
"""A longer line is read in pieces of at most this many characters."""

_GZIP_MAGIC = b"\x1f\x8b"
_HEAD = 4096
_NOT_TEXT = re.compile("[\x00-\x07\ufffd]")


class TruncatedLog(InputError):
    """Raised after the last line that could be read."""


def read_log(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as file:
            yield from read_stream(file, str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


def read_stream(stream: IO[bytes], name: str) -> Iterator[str]:
    """Text, gzipped or not. A few bytes that are not text do not stop the reading."""
    raw: Any = stream
    binary: Any = io.BufferedReader(raw)
    try:
        if binary.peek(2).startswith(_GZIP_MAGIC):
            binary = gzip.GzipFile(fileobj=binary)
        text = _as_text(binary, name)
        while line := text.readline(MAX_LINE):
            yield line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TruncatedLog(f"{name} is a damaged gzip file: {error}") from error


def _as_text(binary: io.BufferedReader, name: str) -> io.TextIOWrapper:
    # A log that was emptied while it was written starts with NUL bytes.
    while (head := binary.peek(_HEAD)).startswith(b"\0"):
        binary.read(len(head) - len(head.lstrip(b"\0")))
    encoding = encoding_of(head)
    sample = head[:_HEAD].decode(encoding, errors="replace")
    if len(_NOT_TEXT.findall(sample)) > len(sample) / 4:
        raise InputError(
            f"{name} is not text",
            "unpack a compressed log, since only gzip is read. For an engine, give its folder.",
        )
    return io.TextIOWrapper(binary, encoding, errors="replace")


def is_json_log(path: Path) -> bool:
    """Whether a .json file that is not one JSON object is a log, and not a damaged config."""
    return any(MESSAGE_FIELD.search(line) for line in islice(read_log(path), 200))
