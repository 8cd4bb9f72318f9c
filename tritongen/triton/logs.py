"""Reading the logs of Triton and TensorRT-LLM, in the forms in which people save them."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tritongen.documents import encoding_of
from tritongen.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
MAX_LINE = 16 * 1024
"""A longer line is read in pieces of this many characters."""
COLOUR = re.compile(r"(?:\x1b|\\u001b)\[[0-9;?]{0,40}[A-Za-z]")

# The first level mark in a line is its own: Triton's, the C++ runtime's or the builder's.
_LEVEL = re.compile(
    r"\b([IWE])\d{4} \d\d:|\dZ ([IWE]) \d|\[(I|W|E|V|INFO|WARNING|ERROR|DEBUG|TRACE)\]"
)
_LEVEL_WITHIN = 160


def is_json_log(path: Path) -> bool:
    """Whether a .json file that is not one JSON object is a log, and not a damaged config."""
    first = next(read_log(path), "").strip()
    return first.endswith("}") and '"log"' in first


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
        # A log that was truncated while it was written starts with NUL bytes.
        while (head := buffered.peek(4)).startswith(b"\0"):
            buffered.read(len(head) - len(head.lstrip(b"\0")))
        text = io.TextIOWrapper(buffered, encoding_of(head), errors="replace")
        line = text.readline(MAX_LINE)
        if "\0\0" in line[:512]:
            raise InputError(f"{name} is not text", "unpack it, or give its folder.")
        while line:
            yield line
            line = text.readline(MAX_LINE)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from error


def level_of(line: str) -> str:
    """The first letter of the line's level. A line without one may be an error."""
    mark = _LEVEL.search(line, 0, _LEVEL_WITHIN)
    return mark[mark.lastindex or 0][0] if mark else "E"
