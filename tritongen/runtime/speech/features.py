"""Whisper's log-mel spectrogram, in NumPy alone."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..inputs import Array

SAMPLE_RATE = 16_000
WINDOW_SECONDS = 30
WINDOW_SAMPLES = WINDOW_SECONDS * SAMPLE_RATE
_FFT, _HOP = 400, 160
FRAMES = WINDOW_SAMPLES // _HOP
# The spectrum of a whole window would take 30 MB in each thread.
_FRAMES_AT_ONCE = 100
# Slaney's mel scale: linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000, 15, np.log(6.4) / 27


@cache
def _mel_filters(n_mels: int) -> tuple[Array, Array, Array]:
    """Triangles of equal area: their frequency bins and weights end to end, and each one's start.

    Nearly all of the full matrix would be zeros.
    """
    top = _KNEE_MEL + np.log(SAMPLE_RATE / 2 / _KNEE_HZ) / _LOG_STEP
    mels = np.linspace(0, top, n_mels + 2)
    edges = _KNEE_HZ * np.where(
        mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_STEP)
    )
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE)[:, np.newaxis]
    slopes = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    filters = (np.maximum(slopes, 0) * 2 / (high - low)).T
    owners, bins = np.nonzero(filters)
    return bins, filters[owners, bins], np.searchsorted(owners, np.arange(n_mels))


def log_mel(samples: Array, n_mels: int) -> Array:
    """Features [frames, mels] of up to 30 s. The audio is padded with silence, not the features."""
    audio = np.zeros(WINDOW_SAMPLES, np.float32)
    audio[: len(samples)] = samples
    frames = sliding_window_view(np.pad(audio, _FFT // 2, "reflect"), _FFT)[::_HOP]
    # Frames past the clip's end are silent, and most clips are short.
    filled = min(FRAMES, (len(samples) + _FFT) // _HOP + 1)
    power, hann = np.zeros((FRAMES, n_mels), np.float32), np.hanning(_FFT + 1)[:-1]
    bins, weights, starts = _mel_filters(n_mels)
    for start in range(0, filled, _FRAMES_AT_ONCE):
        part = slice(start, start + _FRAMES_AT_ONCE)
        spectrum = np.fft.rfft(frames[part] * hann)
        weighted = (spectrum.real**2 + spectrum.imag**2)[:, bins] * weights
        power[part] = np.add.reduceat(weighted, starts, axis=1)
    level = np.log10(np.maximum(power, 1e-10))
    features: Array = (np.maximum(level, level.max() - 8) + 4) / 4
    return features.astype(np.float32)
