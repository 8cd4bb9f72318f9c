"""Whether a file is shorter than its own structure says, which FFmpeg does not report."""

import re
import struct

from .containers import after_id3, wav_data_end

# A program that writes to a pipe cannot know the length, and states 0 or at least this.
_UNKNOWN_LENGTH = 0x7F00_0000
# Some programs count a header into the length that follows it.
_LENGTH_TOLERANCE = 256
_XING = re.compile(
    rb"\xff[\xe0-\xff].{11,36}?(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", re.S
)
_OGG_HEADER_BYTES = 27
_MATROSKA_CLUSTER = b"\x1f\x43\xb6\x75"
# A cluster, and the elements in it: blocks, its time and place, a checksum and padding.
_MATROSKA_MEDIA = (_MATROSKA_CLUSTER, *(bytes([id_]) for id_ in b"\xa3\xa0\xe7\xa7\xab\xbf\xec"))
_MAX_ELEMENTS = 100_000
_ASF, _ASF_FILE_PROPERTIES = b"\x30\x26\xb2\x75", b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11"


def missing_bytes(file: bytes) -> int:
    """0 if the file shows no loss."""
    if file.startswith(b"OggS"):
        return max(_end_of_last_page(file) - len(file), 0)
    if file.startswith(b"\x1a\x45\xdf\xa3"):
        return max(_end_of_last_element(file) - len(file), 0)
    end = _stated_end(file)
    return end - len(file) if len(file) + _LENGTH_TOLERANCE < end < _UNKNOWN_LENGTH else 0


def _stated_end(file: bytes) -> int:
    if file.startswith(b"FORM"):  # AIFF
        return 8 + int.from_bytes(file[4:8], "big")
    if file.startswith(b"AVI ", 8):
        return 8 + int.from_bytes(file[4:8], "little")
    if file.startswith(b"riff"):  # Wave64
        return int.from_bytes(file[16:24], "little")
    if file.startswith(b".snd"):  # AU
        return int.from_bytes(file[4:8], "big") + int.from_bytes(file[8:12], "big")
    if file.startswith(_ASF) and (at := file.find(_ASF_FILE_PROPERTIES)) > 0:
        return int.from_bytes(file[at + 40 : at + 48], "little")
    if file.startswith(b"caff"):
        return _caf_end(file)
    return wav_data_end(file) or _mp3_end(file)


def _caf_end(caf: bytes) -> int:
    offset = 8
    for _ in range(_MAX_ELEMENTS):
        if offset + 12 > len(caf):
            break
        name, size = struct.unpack_from(">4sQ", caf, offset)
        offset += 12 + int(size)
        if name == b"data":
            return offset
    return 0


def _mp3_end(file: bytes) -> int:
    """From the size in the Xing header, which some programs give with the ID3 tag. Or 0."""
    start = after_id3(file, 0)
    if not (header := _XING.match(file, start)):
        return 0
    size = int.from_bytes(header[1], "big")
    return size if abs(size - len(file)) <= _LENGTH_TOLERANCE else start + size


def _end_of_last_page(ogg: bytes) -> int:
    start = ogg.rfind(b"OggS\0")
    table = start + _OGG_HEADER_BYTES
    if table > len(ogg):
        return table
    segments = ogg[table - 1]
    return table + segments + sum(ogg[table : table + segments])


def _end_of_last_element(matroska: bytes) -> int:
    """A live stream states no size for its segment or clusters, but does for each block."""
    # A cluster's id can also occur by chance. Its first child, a checksum or a time, tells.
    offset = len(matroska)
    for _ in range(_MAX_ELEMENTS):
        if (offset := matroska.rfind(_MATROSKA_CLUSTER, 0, offset)) < 0:
            return 0
        if matroska.startswith((b"\xbf\x84", b"\xe7"), _element(matroska, offset)[0]):
            break
    for _ in range(_MAX_ELEMENTS):
        # A browser ends each piece of a recording with the id of the next block, and no more.
        if offset + 1 >= len(matroska) or not matroska.startswith(_MATROSKA_MEDIA, offset):
            break
        content, size = _element(matroska, offset)
        offset = content + size
    return offset


def _element(matroska: bytes, offset: int) -> tuple[int, int]:
    """Where an element's content starts, and its size, which is 0 if it is not stated."""
    start = offset + 9 - matroska[offset].bit_length()
    if start >= len(matroska):
        return start + 1, 0
    width = 9 - matroska[start].bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(matroska[start : start + width], "big") & unknown
    return start + width, 0 if size == unknown else size
