"""Undoing two things that make every decoder stop early, and in silence.

Files are joined end to end, and a recorder that was interrupted leaves a wrong length in a WAV.
"""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise

from ..inputs import RequestError

# Each is long enough not to occur in compressed audio by chance.
_SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"RIFF....WAVE",
        rb"FORM....AIF[FC]",
        rb"fLaC[\x00\x80]\x00\x00\x22",
        rb"OggS\x00\x02\x00{8}",
        rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01",  # Matroska and WebM.
        rb"\x00\x00\x00.ftyp",  # MP4 and M4A.
    )
]
# An Ogg file with several streams opens with one short first page for each.
_MIN_FILE_BYTES = 256
_MAX_FILES = 200
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
_MAX_CHUNKS = 1000


class DecodeError(Exception):
    """Why a decoder cannot go on. Its caller knows how far it came."""


def split_files(data: bytes) -> Iterator[bytes]:
    """The files that `data` consists of. Usually that is one, and it is not copied."""
    starts = [0]
    for signature in (s for s in _SIGNATURES if s.match(data)):
        for match in signature.finditer(data):
            if match.start() >= starts[-1] + _MIN_FILE_BYTES:
                starts.append(match.start())
            if len(starts) > _MAX_FILES:
                raise RequestError(f"the audio consists of over {_MAX_FILES} joined files")
    for start, end in pairwise([*starts, len(data)]):
        file = data[start:end]
        yield _with_true_length(file) if file.startswith(b"RIFF") else file


def _with_true_length(wav: bytes) -> bytes:
    """A WAV's samples run to the end of the file, unless more chunks follow their stated end."""
    for name, start, end in _chunks(wav, 12):
        if name == b"data":
            following = next(_chunks(wav, end + end % 2), None) or next(_chunks(wav, end), None)
            tagged = wav.startswith((b"ID3", b"TAG"), end)
            if end == len(wav) or tagged or (following and following[2] <= len(wav)):
                return wav
            riff_size, data_size = (struct.pack("<I", len(wav) - n) for n in (8, start))
            samples = memoryview(wav)[start:]
            return b"".join((b"RIFF", riff_size, wav[8 : start - 4], data_size, samples))
    return wav


def _chunks(wav: bytes, offset: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each RIFF chunk from `offset` on."""
    for _ in range(_MAX_CHUNKS):
        if offset + 8 > len(wav) or not _CHUNK_NAME.match(wav, offset):
            return
        name, size = struct.unpack_from("<4sI", wav, offset)
        yield name, offset + 8, offset + 8 + size
        offset += 8 + size + size % 2
