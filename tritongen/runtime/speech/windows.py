"""Cutting long audio where it is quiet, so that no word lies across a cut."""

from collections.abc import Iterator

import numpy as np

from ..inputs import Array
from .features import SAMPLE_RATE, WINDOW_SAMPLES

_FRAME = SAMPLE_RATE // 100
# Longer than the closure of a consonant, and as long as a pause between sentences.
_PAUSE_FRAMES = 25
_SILENCE = 1e-4


def is_silent(samples: Array) -> bool:
    """Whisper hallucinates on silence, so silent windows are not sent to it."""
    return float(np.abs(samples).max()) < _SILENCE


def windows(samples: Array) -> Iterator[Array]:
    """Consecutive views of `samples`, each of at most 30 s."""
    while len(samples) > WINDOW_SAMPLES:
        # At least a second is left: Whisper hallucinates on a shorter remainder.
        latest = min(WINDOW_SAMPLES, len(samples) - SAMPLE_RATE)
        cut = _quietest(samples, WINDOW_SAMPLES // 2, latest)
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def halves(samples: Array) -> tuple[Array, Array]:
    cut = _quietest(samples, len(samples) // 4, len(samples) * 3 // 4)
    return samples[:cut], samples[cut:]


def _quietest(samples: Array, start: int, end: int) -> int:
    frames = samples[start : end - (end - start) % _FRAME].reshape(-1, _FRAME).astype(np.float64)
    energy = np.convolve(np.square(frames).mean(axis=1), np.ones(_PAUSE_FRAMES), "valid")
    last_quietest = len(energy) - 1 - int(energy[::-1].argmin())
    return start + (last_quietest + _PAUSE_FRAMES // 2) * _FRAME
