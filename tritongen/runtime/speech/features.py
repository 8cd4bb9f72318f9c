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
# Slaney's mel scale: linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000, 15, np.log(6.4) / 27


@cache
def _mel_filters(n_mels: int) -> Array:
    """Triangles of equal area, as [frequency bins, mels]."""
    top = _KNEE_MEL + np.log(SAMPLE_RATE / 2 / _KNEE_HZ) / _LOG_STEP
    mels = np.linspace(0, top, n_mels + 2)
    edges = _KNEE_HZ * np.where(
        mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) * _LOG_STEP)
    )
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE)[:, np.newaxis]
    slopes = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    filters: Array = np.maximum(slopes, 0) * 2 / (high - low)
    return filters


def log_mel(samples: Array, n_mels: int) -> Array:
    """Features [frames, mels] of up to 30 s. The audio is padded with silence, not the features."""
    audio = np.zeros(WINDOW_SAMPLES)
    audio[: len(samples)] = samples
    frames = sliding_window_view(np.pad(audio, _FFT // 2, "reflect"), _FFT)[::_HOP]
    # Frames past the clip's end are silent, and most clips are short.
    filled = min(FRAMES, (len(samples) + _FFT) // _HOP + 1)
    spectrum = np.fft.rfft(frames[:filled] * np.hanning(_FFT + 1)[:-1])
    power = np.zeros((FRAMES, n_mels))
    power[:filled] = (spectrum.real**2 + spectrum.imag**2) @ _mel_filters(n_mels)
    level = np.log10(np.maximum(power, 1e-10))
    features: Array = (np.maximum(level, level.max() - 8) + 4) / 4
    return features.astype(np.float32)
