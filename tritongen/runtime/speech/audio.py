"""A request's audio, as blocks of 16 kHz mono samples that are decoded when they are needed."""

import base64
import binascii
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..inputs import Array, RequestError, Tensors, positive, scalar
from . import ffmpeg
from .containers import split_files
from .features import SAMPLE_RATE

# Float audio can overshoot 1, but only integers that were not scaled get this far.
_MAX_AMPLITUDE = 32
# The share of their power below which channels count as cancelling each other.
_CANCELLED = 0.1


@dataclass(frozen=True)
class DurationLimit:
    seconds: int
    advice: str

    def check(self, seconds: float) -> None:
        if seconds > self.seconds:
            raise RequestError(
                f"the audio is at least {seconds:.1f} s long, over the limit of {self.seconds} s: "
                f"{self.advice}"
            )


@dataclass(frozen=True)
class Audio:
    blocks: Iterator[Array]
    seconds: float
    """An estimate, made without decoding."""


def read_audio(request: Tensors, row: int, limit: DurationLimit) -> Audio:
    """What can be refused without decoding is refused at once, and the rest while iterating."""
    if ("WAV" in request) == ("audio" in request):
        raise RequestError("give either audio (a base64 file) or WAV (16 kHz float samples)")
    track = positive(request, "audio_track", row)
    if "audio" in request:
        return _read_file(_file_bytes(scalar(request, "audio", row)), limit, track)
    if track not in (None, 1):
        raise RequestError(f"audio_track is {track}, but WAV is a single track")
    samples: Array = request["WAV"][row]
    length = scalar(request, "WAV_LENS", row, len(samples))
    if not 0 <= length <= len(samples):
        raise RequestError(f"WAV_LENS is {length}, but WAV has {len(samples)} samples")
    limit.check(length / SAMPLE_RATE)
    blocks = np.split(samples[:length], range(SAMPLE_RATE, length, SAMPLE_RATE))
    return Audio(_checked(blocks, limit), length / SAMPLE_RATE)


def decode_file(data: bytes, limit: DurationLimit) -> Array:
    """All the samples of a sound or video file."""
    return np.concatenate(list(_read_file(data, limit, None).blocks))


def _file_bytes(value: bytes) -> bytes:
    if value.startswith(b"data:"):
        value = value.partition(b",")[2]
    # gRPC can carry the file as it is. A silent WAV can be all ASCII, but has zeros in its header.
    if b"\0" in value or not value.isascii():
        return value
    # Plain base64 first, since mending any other kind copies the text twice.
    with suppress(binascii.Error):
        return base64.b64decode(value, validate=True)
    try:
        text = value.translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n=")
        return base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except binascii.Error:
        raise RequestError(
            "audio is not a readable sound file, and not base64: send the file's content, not its "
            "name or a playlist"
        ) from None


def _read_file(data: bytes, limit: DurationLimit, track: int | None) -> Audio:
    if not data:
        raise RequestError("the audio is empty")
    seconds = 0.0
    # Packets include the encoder's padding, so the decoded samples decide a close case.
    enough = limit.seconds + 1
    for file in split_files(data):
        seconds += ffmpeg.seconds(file, track, enough - seconds)
        if seconds >= enough:
            limit.check(seconds)
    blocks = (block for file in split_files(data) for block in ffmpeg.blocks(file, track))
    return Audio(_checked((_mono(block) for block in blocks if len(block)), limit), seconds)


def _checked(blocks: Iterable[Array], limit: DurationLimit) -> Iterator[Array]:
    samples = 0
    try:
        for block in blocks:
            samples += len(block)
            limit.check(samples / SAMPLE_RATE)
            peak = np.abs(block).max(initial=0)
            if not np.isfinite(peak):
                raise RequestError("the audio holds NaN or infinite samples")
            if peak > _MAX_AMPLITUDE:
                raise RequestError(
                    f"the audio has a sample of {peak:g}: scale it to lie within -1 and 1, as by "
                    "dividing 16-bit samples by 32768"
                )
            yield block
    except ffmpeg.DecodeError as error:
        raise RequestError(
            f"decoding the audio stopped at {samples / SAMPLE_RATE:.1f} s: {error}"
        ) from None
    if not samples:
        raise RequestError("the audio is empty")


def _mono(block: Array) -> Array:
    """The mean of the channels, or the loudest one where they are in opposite phase."""
    channels = np.ascontiguousarray(block.T)
    if len(channels) == 1:
        return channels.ravel()
    total: Array = channels.sum(axis=0)
    power = np.square(channels).sum(axis=1)
    if np.square(total).sum() < _CANCELLED * power.sum():
        return block[:, int(power.argmax())]
    total /= len(channels)
    return total
