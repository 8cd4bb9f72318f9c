"""The quantisation scales in a checkpoint's safetensors file, read without its weights.

The safetensors package is not used: for NumPy it has no bfloat16 or FP8, and its memory map would
keep every scale that it has read resident.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tritongen.errors import InputError

MAX_HEADER = 32 * 2**20
_CHUNK = 4 * 2**20

_SCALE = re.compile(r"(?:scaling_factor(?:_2)?|per_channel_scale|act_scale|scale_to_int)\Z")
# A float's bytes, and the smallest bit pattern without its sign that is infinite or NaN.
_FLOATS = {
    "F64": (8, 0x7FF0 << 48),
    "F32": (4, 0x7F80_0000),
    "F16": (2, 0x7C00),
    "BF16": (2, 0x7F80),
    "F8_E4M3": (1, 0x7F),
    "F8_E5M2": (1, 0x7C),
}


@dataclass(frozen=True)
class Scale:
    name: str
    count: int
    not_finite: int
    not_positive: int


class Truncated(InputError):
    """The file ends before the data that its header lists."""


def read_scales(path: Path) -> list[Scale]:
    size = path.stat().st_size
    with path.open("rb") as file:
        tensors = _header(file, path, size)
        start = file.tell()
        needed = start + max((end for _, _, end in tensors.values()), default=0)
        if needed > size:
            raise Truncated(f"The file has {size} bytes, and its header lists {needed}.")
        return [
            _scan(name, dtype, _chunks(file, start + begin, end - begin))
            for name, (dtype, begin, end) in tensors.items()
            if dtype in _FLOATS and _SCALE.search(name)
        ]


def _header(file: IO[bytes], path: Path, size: int) -> dict[str, tuple[str, int, int]]:
    length = int.from_bytes(file.read(8), "little")
    if length > MAX_HEADER:
        raise InputError(
            f"{path} is no safetensors file, or its header is over {MAX_HEADER >> 20} MiB"
        )
    if 8 + length > size:
        raise Truncated(f"The file has {size} bytes, and ends within its header.")
    try:
        entries = json.loads(file.read(length))
        entries.pop("__metadata__", None)
        return {name: _entry(entry) for name, entry in entries.items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} has no valid safetensors header: {error!r:.100}") from error


def _entry(entry: Any) -> tuple[str, int, int]:
    dtype, (begin, end) = str(entry["dtype"]), entry["data_offsets"]
    if not (type(begin) is type(end) is int and 0 <= begin <= end):
        raise ValueError(f"data_offsets is {begin}, {end}")
    if dtype in _FLOATS and end - begin != math.prod(map(int, entry["shape"])) * _FLOATS[dtype][0]:
        raise ValueError(f"shape {entry['shape']} does not fit {end - begin} bytes")
    return dtype, begin, end


def _chunks(file: IO[bytes], offset: int, length: int) -> Iterator[bytes]:
    file.seek(offset)
    for done in range(0, length, _CHUNK):
        yield file.read(min(_CHUNK, length - done))


def _scan(name: str, dtype: str, chunks: Iterator[bytes]) -> Scale:
    import numpy as np

    width, infinite = _FLOATS[dtype]
    unsigned = np.dtype(f"<u{width}").type
    largest_positive = unsigned(2 ** (8 * width - 1) - 1)
    count = not_finite = not_positive = 0
    for chunk in chunks:
        bits = np.frombuffer(chunk, f"<u{width}")
        finite = (bits & largest_positive) < unsigned(infinite)
        count += bits.size
        not_finite += bits.size - int(np.count_nonzero(finite))
        not_positive += int(np.count_nonzero(finite & ((bits == 0) | (bits > largest_positive))))
    return Scale(name, count, not_finite, not_positive)
