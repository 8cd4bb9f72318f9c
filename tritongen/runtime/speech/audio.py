"""A request's audio, as 16 kHz mono samples."""

import base64
import binascii
import importlib
import io
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inputs import Array, RequestError, Tensors, scalar
from .features import SAMPLE_RATE

# Float audio can overshoot 1, but only integers that were not scaled get this far.
_MAX_AMPLITUDE = 32
_BLOCK_FRAMES = 2**16
_UNKNOWN_LENGTH = 2**62


@dataclass(frozen=True)
class DurationLimit:
    seconds: int
    advice: str

    def check(self, frames: int, rate: int) -> None:
        if frames > self.seconds * rate:
            raise RequestError(
                f"the audio is {frames / rate:.1f} s long, over the limit of {self.seconds} s: "
                f"{self.advice}"
            )


def read_clip(request: Tensors, row: int, limit: DurationLimit) -> Array:
    if ("WAV" in request) == ("audio" in request):
        raise RequestError("give either audio (a base64 file) or WAV (16 kHz float samples)")
    if "WAV" in request:
        samples: Array = request["WAV"][row]
        length = scalar(request, "WAV_LENS", row, len(samples))
        if not 0 <= length <= len(samples):
            raise RequestError(f"WAV_LENS is {length}, but WAV has {len(samples)} samples")
        samples = samples[:length]
        limit.check(length, SAMPLE_RATE)
    else:
        samples = _decode(_file_bytes(scalar(request, "audio", row)), limit)
    if not len(samples):
        raise RequestError("the audio is empty")
    if not np.isfinite(samples).all():
        raise RequestError("the audio holds NaN or infinite samples")
    if (peak := max(samples.max(), -samples.min())) > _MAX_AMPLITUDE:
        raise RequestError(
            f"the audio has a sample of {peak:g}: scale it to lie within -1 and 1, as by dividing "
            "16-bit samples by 32768"
        )
    return samples


def _file_bytes(value: bytes) -> bytes:
    if value.startswith(b"data:"):
        value = value.partition(b",")[2]
    if not value.strip():
        raise RequestError("the audio is empty")
    # gRPC can carry the file as it is.
    if not value.isascii():
        return value
    try:
        text = value.translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n=")
        return base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except binascii.Error:
        raise RequestError("audio is not base64: send the file's content, encoded") from None


def _package(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError):
        return None


def _missing(package: str, reason: str) -> RequestError:
    return RequestError(
        f"{reason} needs the {package} package, which this server lacks: install the model "
        "repository's requirements.txt, or send 16 kHz PCM WAV"
    )


def _decode(data: bytes, limit: DurationLimit) -> Array:
    soundfile = _package("soundfile")
    if soundfile is None:
        return _decode_pcm_wav(data, limit)
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            if file.frames < _UNKNOWN_LENGTH:
                limit.check(file.frames, file.samplerate)
            return _resample(_mono_blocks(file, limit), file.samplerate)
    except RuntimeError as error:
        reason = getattr(error, "error_string", error)
        raise RequestError(f"audio is not a readable WAV, FLAC, OGG or MP3: {reason}") from None


def _mono_blocks(file: Any, limit: DurationLimit) -> Iterator[Array]:
    frames = 0
    while len(block := file.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
        frames += len(block)
        # A header can understate the length.
        limit.check(frames, file.samplerate)
        yield block.mean(axis=1)


def _decode_pcm_wav(data: bytes, limit: DurationLimit) -> Array:
    try:
        with wave.open(io.BytesIO(data)) as file:
            rate, width, channels = file.getframerate(), file.getsampwidth(), file.getnchannels()
            raw = file.readframes(file.getnframes())
    except (wave.Error, EOFError, RuntimeError):
        rate = 0
    if rate <= 0 or width > 4:
        raise _missing("soundfile", "audio that is not PCM WAV")
    frames = len(raw) // (width * channels)
    limit.check(frames, rate)
    # Each sample goes into the high bytes of a 32-bit integer, whatever its width.
    wide = np.zeros((frames * channels, 4), np.uint8)
    wide[:, 4 - width :] = np.frombuffer(raw, np.uint8, len(wide) * width).reshape(-1, width)
    if width == 1:
        wide[:, 3] ^= 0x80  # 8-bit samples alone are unsigned.
    samples = wide.view("<i4").reshape(frames, channels).mean(axis=1, dtype=np.float32) / 2**31
    return _resample(iter([samples.astype(np.float32)]), rate)


def _resample(blocks: Iterator[Array], rate: int) -> Array:
    nothing = np.empty(0, np.float32)
    if rate == SAMPLE_RATE:
        return np.concatenate([nothing, *blocks])
    soxr = _package("soxr")
    if soxr is None:
        raise _missing("soxr", f"audio at {rate} Hz")
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    resampled = [stream.resample_chunk(block) for block in blocks]
    return np.concatenate([*resampled, stream.resample_chunk(nothing, last=True)])
