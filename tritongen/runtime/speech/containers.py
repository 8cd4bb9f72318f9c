"""Two things that make FFmpeg stop early, and in silence.

Files are joined end to end, and a recorder that was interrupted leaves a wrong length in a WAV.
"""

import re
import struct
from collections.abc import Iterator

from ..inputs import RequestError

# Each is long enough not to occur in compressed audio by chance.
_WAV, _MP4, *_ = _SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"R(?:IFF|F64)....WAVE",
        rb"\x00\x00\x00.ftyp",
        rb"FORM....AIF[FC]",
        rb"fLaC[\x00\x80]\x00\x00\x22",
        rb"OggS\x00\x02\x00{8}",
        rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01",  # Matroska and WebM.
    )
]
_ID3 = re.compile(rb"ID3...(....)", re.DOTALL)
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xeb]")
# An Ogg file with several streams opens with one short first page for each.
_MIN_FILE_BYTES = 256
_MAX_FILES = 200
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
_MAX_CHUNKS, _MAX_BOXES = 1000, 100_000


def split_files(data: bytes) -> Iterator[bytes]:
    """The files that `data` consists of. Usually that is one, and it is not copied."""
    start = 0
    for _ in range(_MAX_FILES):
        end = _end_of_file(data, start)
        yield data[start:end]
        if end == len(data):
            return
        start = end
    raise RequestError(f"the audio consists of over {_MAX_FILES} joined files")


def samples_run_to_the_end(file: bytes) -> bool:
    """Whether this is a WAV with no further chunk or tag after the stated end of its samples."""
    if (end := wav_data_end(file)) is None:
        return False
    following = next(_chunks(file, end + end % 2), None) or next(_chunks(file, end), None)
    return not (file.startswith((b"ID3", b"TAG"), end) or (following and following[2] <= len(file)))


def wav_data_end(file: bytes) -> int | None:
    chunks = _chunks(file, 12) if _WAV.match(file) else ()
    return next((end for name, _, end in chunks if name == b"data"), None)


def _end_of_file(data: bytes, start: int) -> int:
    """Any signature may be inside another format's header, so a file of another format is looked
    for only where a WAV's chunk or an MP4's box ends."""
    signature = next((each for each in _SIGNATURES if each.match(data, start)), None)
    same = signature.search(data, start + _MIN_FILE_BYTES) if signature else None
    end = same.start() if same else len(data)
    parts = _chunks(data, start + 12) if signature is _WAV else _boxes(data, start)
    has_sound = False
    for name, first, last in parts if signature in (_WAV, _MP4) else ():
        has_sound |= name in (b"data", b"mdat") and last > first
        if has_sound and last < end and _starts_a_file(data, last):
            return last
    return end


def _starts_a_file(data: bytes, offset: int) -> bool:
    offset = after_id3(data, offset)
    return any(each.match(data, offset) for each in (*_SIGNATURES, _MP3_FRAME))


def after_id3(data: bytes, offset: int) -> int:
    if not (tag := _ID3.match(data, offset)):
        return offset
    return tag.end() + sum(byte << 7 * at for at, byte in enumerate(reversed(tag[1])))


def _chunks(wav: bytes, offset: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each RIFF chunk from `offset` on."""
    rf64_size = None
    for _ in range(_MAX_CHUNKS):
        if offset + 8 > len(wav) or not _CHUNK_NAME.match(wav, offset):
            return
        name, size = struct.unpack_from("<4sI", wav, offset)
        if name == b"ds64":
            rf64_size = int.from_bytes(wav[offset + 16 : offset + 24], "little")
        elif name == b"data" and rf64_size is not None:
            size = rf64_size
        yield name, offset + 8, offset + 8 + size
        offset += 8 + size + size % 2


def _boxes(mp4: bytes, offset: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each MP4 box from `offset` on."""
    for _ in range(_MAX_BOXES):
        if offset + 16 > len(mp4):
            return
        size, name, large_size = struct.unpack_from(">I4sQ", mp4, offset)
        size = large_size if size == 1 else size
        if size < 8:
            return
        yield name, offset + 8, offset + size
        offset += size
