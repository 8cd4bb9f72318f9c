"""Finding the pauses in audio: to cut it into windows, and to see where speech begins and ends."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..inputs import Array
from .features import SAMPLE_RATE, WINDOW_SAMPLES

_FRAMES_PER_SECOND = 100
_FRAME = SAMPLE_RATE // _FRAMES_PER_SECOND
# Longer than the closure of a consonant, and as long as a pause between sentences.
_PAUSE_FRAMES = 25
_SILENCE = 1e-4
_TENTH = SAMPLE_RATE // 10
_MIN_STEADY_TENTHS = 30
# By chance, the loudest tenth of white noise has up to twice the median's power in a band.
_STEADY_RATIO = 2.5
# A passage is quiet if it stays 10 dB below the loudest for 0.6 s, and 10 dB above the background.
_QUIET_RATIO = 10
_MIN_QUIET_FRAMES = 60
# The level of speech is held across gaps up to this long, which lie between its words.
_HOLD_FRAMES = 61
# Above the pauses of a passage, and below its few loudest sounds.
_TYPICAL_PERCENTILE = 80


@dataclass(frozen=True, eq=False)
class Window:
    offset: int
    """How many samples of the audio come before it."""
    samples: Array

    @property
    def start(self) -> float:
        return self.offset / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def is_silent(self) -> bool:
        return float(np.abs(self.samples).max()) < _SILENCE

    @property
    def is_steady(self) -> bool:
        """Whether no tenth of a second stands out in any band of speech, as in hiss or hum."""
        tenths = self.samples[: len(self.samples) // _TENTH * _TENTH].reshape(-1, _TENTH)
        if len(tenths) < _MIN_STEADY_TENTHS:
            return False
        # A bin is 10 Hz wide, so these are six bands of 600 Hz from 200 Hz up.
        bins = np.abs(np.fft.rfft(tenths * np.hanning(_TENTH))[:, 20:380]) ** 2
        bands = bins.reshape(len(tenths), 6, -1).sum(axis=2)
        return bool((bands.max(axis=0) < _STEADY_RATIO * np.median(bands, axis=0)).all())

    def levelled(self) -> "Window":
        """With quiet passages raised towards the loudest, or this very window if it has none.

        Whisper hears a faint voice on its own, but takes it for background beside a loud one.
        """
        if len(self._smoothed_power) < _HOLD_FRAMES:
            return self
        level = _bridge_gaps(self._smoothed_power)
        background = max(float(np.percentile(self._smoothed_power, 5)), _SILENCE**2)
        quiet = (_QUIET_RATIO * background < level) & (level < level.max() / _QUIET_RATIO)
        edges = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
        passages = [(start, end) for start, end in edges if end - start >= _MIN_QUIET_FRAMES]
        if not passages:
            return self
        samples = self.samples.copy()
        target = np.percentile(level[level >= level.max() / _QUIET_RATIO], _TYPICAL_PERCENTILE)
        for start, end in passages:
            typical = np.percentile(level[start:end], _TYPICAL_PERCENTILE)
            # The fading ends of the loud passages on either side stay as they are.
            first, last = start + np.flatnonzero(level[start:end] <= typical)[[0, -1]]
            samples[first * _FRAME : last * _FRAME] *= np.sqrt(target / typical)
        return Window(self.offset, samples)

    def after(self, time: float) -> "Window":
        at = round(time * SAMPLE_RATE)
        return Window(self.offset + at, self.samples[at:])

    def halves(self) -> tuple["Window", "Window"]:
        return self.cut(len(self.samples) // 4, len(self.samples) * 3 // 4)

    def cut(self, earliest: int, latest: int) -> tuple["Window", "Window"]:
        """At the quietest moment between two samples, so that no word lies across the cut."""
        energy = np.convolve(_power(self.samples[earliest:latest]), np.ones(_PAUSE_FRAMES), "valid")
        last_quietest = len(energy) - 1 - int(energy[::-1].argmin())
        at = earliest + (last_quietest + _PAUSE_FRAMES // 2) * _FRAME
        return Window(self.offset, self.samples[:at]), Window(self.offset + at, self.samples[at:])

    def without_pauses(self, start: float, end: float) -> tuple[float, float]:
        """A span of seconds within this window, narrowed to the sound in it."""
        loud = self._loud[(start <= self._loud) & (self._loud < end)]
        if not len(loud):
            return start, end
        return max(start, float(loud[0]) - 0.1), min(end, float(loud[-1]) + 0.2)

    def seconds_of_sound_after(self, time: float) -> float:
        return int((self._loud > time).sum()) / _FRAMES_PER_SECOND

    @cached_property
    def _loud(self) -> Array:
        """The times of the frames that stand out from the background."""
        if not len(power := self._smoothed_power):
            return np.empty(0)
        threshold = max(3 * np.percentile(power, 5), power.max() / 3000)
        return np.flatnonzero(power > threshold) / _FRAMES_PER_SECOND

    @cached_property
    def _smoothed_power(self) -> Array:
        """Of each frame. It is empty for a window that is too short to hold a pause."""
        if len(power := _power(self.samples)) < _PAUSE_FRAMES:
            return np.empty(0)
        return np.convolve(power, np.full(5, 0.2), "same")


def windows(blocks: Iterable[Array]) -> Iterator[Window]:
    """Consecutive windows of at most 30 s. Little more than one is held at a time."""
    # At least a second is left after a cut: Whisper hallucinates on a shorter remainder.
    enough = WINDOW_SAMPLES + SAMPLE_RATE
    offset, held, length = 0, [], 0
    for block in blocks:
        held.append(block)
        length += len(block)
        while length >= enough:
            window, rest = Window(offset, np.concatenate(held)).cut(
                WINDOW_SAMPLES // 2, WINDOW_SAMPLES
            )
            yield window
            offset, held, length = rest.offset, [rest.samples], len(rest.samples)
    last = Window(offset, np.concatenate(held))
    if length > WINDOW_SAMPLES:
        yield from last.cut(WINDOW_SAMPLES // 2, length - SAMPLE_RATE)
    else:
        yield last


def _bridge_gaps(power: Array) -> Array:
    """A morphological closing: short dips are filled, and steps in the level stay in place."""
    padded = np.pad(power, _HOLD_FRAMES - 1)
    peaks = sliding_window_view(padded, _HOLD_FRAMES).max(axis=1)
    level: Array = sliding_window_view(peaks, _HOLD_FRAMES).min(axis=1)
    return level


def _power(samples: Array) -> Array:
    frames = samples[: len(samples) - len(samples) % _FRAME].reshape(-1, _FRAME)
    power: Array = np.square(frames).mean(axis=1, dtype=np.float64)
    return power
