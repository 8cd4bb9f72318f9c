"""Decoding on a server without PyAV: with `soundfile` and `soxr`, or with neither."""

import importlib
import io
import re
import wave
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..inputs import Array, RequestError
from .containers import DecodeError
from .features import SAMPLE_RATE

_UNKNOWN_LENGTH = 2**62
# What may follow an MP3's last frame: tags, then padding.
_MP3_TAIL = re.compile(rb"(APETAGEX.*APETAGEX.{24})?(TAG.{125})?[\0\s]{0,65536}", re.DOTALL)


def seconds(file: bytes, enough: float) -> float:
    """The length that the header states, or 0. This decoder never reads past it."""
    if (soundfile := optional_package("soundfile")) is None:
        with _open_wav(file) as wav:
            return wav.getnframes() / wav.getframerate()
    with _open(soundfile, io.BytesIO(file)) as sound:
        return float(sound.frames / sound.samplerate) if sound.frames < _UNKNOWN_LENGTH else 0


def blocks(file: bytes) -> Iterator[Array]:
    """About a second at a time, as [samples, channels] at 16 kHz."""
    if (soundfile := optional_package("soundfile")) is None:
        with _open_wav(file) as wav:
            yield from _resample(_wav_blocks(wav), wav.getframerate(), wav.getnchannels())
        return
    source = io.BytesIO(file)
    with _open(soundfile, source) as sound:
        yield from _resample(_sound_blocks(sound), sound.samplerate, sound.channels)
        # libsndfile stops at an MP3's estimated length, which can be a quarter of the true one.
        if sound.format == "MP3" and not _MP3_TAIL.fullmatch(file, source.tell()):
            raise DecodeError(_needs("av", "the rest of this MP3 file"))


def optional_package(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError):
        return None


def _needs(package: str, subject: str) -> str:
    return (
        f"{subject} needs the {package} package, which this server lacks: install the model "
        "repository's requirements.txt, or send 16 kHz PCM WAV"
    )


def _open(soundfile: Any, source: io.BytesIO) -> Any:
    try:
        return soundfile.SoundFile(source)
    except soundfile.LibsndfileError as error:
        raise RequestError(
            f"audio is not a readable WAV, FLAC, OGG or MP3 file: {error.error_string} "
            + _needs("av", "Any other format")
        ) from None


def _sound_blocks(sound: Any) -> Iterator[Array]:
    frames = 0
    try:
        while len(block := sound.read(sound.samplerate, dtype="float32", always_2d=True)):
            frames += len(block)
            yield block
    except RuntimeError as error:
        raise DecodeError(f"{error} {_needs('av', 'Such a file')}") from None
    if sound.format == "OGG" and frames < sound.frames < _UNKNOWN_LENGTH:
        raise DecodeError("the file is damaged, and a part of it is lost")


def _open_wav(file: bytes) -> wave.Wave_read:
    try:
        wav = wave.Wave_read(io.BytesIO(file))
        if wav.getframerate() > 0 and wav.getsampwidth() <= 4:
            return wav
    except (wave.Error, EOFError, RuntimeError):
        pass
    raise RequestError(_needs("av", "audio that is not PCM WAV"))


def _wav_blocks(wav: wave.Wave_read) -> Iterator[Array]:
    width, channels = wav.getsampwidth(), wav.getnchannels()
    while frames := len(raw := wav.readframes(wav.getframerate())) // (width * channels):
        # Each sample goes into the high bytes of a 32-bit integer, whatever its width.
        wide = np.zeros((frames * channels, 4), np.uint8)
        wide[:, 4 - width :] = np.frombuffer(raw, np.uint8, len(wide) * width).reshape(-1, width)
        if width == 1:
            wide[:, 3] ^= 0x80  # 8-bit samples alone are unsigned.
        yield (wide.view("<i4").reshape(frames, channels) / 2**31).astype(np.float32)


def _resample(blocks: Iterator[Array], rate: int, channels: int) -> Iterator[Array]:
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    if (soxr := optional_package("soxr")) is None:
        raise RequestError(_needs("av", f"audio at {rate} Hz"))
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, channels)
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.empty((0, channels), np.float32), last=True)
