"""A bound on the memory that the audio of all open requests may take together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..inputs import Overloaded, Tensors
from .features import SAMPLE_RATE, WINDOW_SECONDS

_MIB = 2**20
_CAPACITY = 1024 * _MIB
# A second's samples as floats, and their levelled copy.
_BYTES_PER_SECOND = 2 * 4 * SAMPLE_RATE
# Those of a window, however short it is.
_FEATURE_BYTES = _MIB


class MemoryBudget:
    def __init__(self, capacity: int = _CAPACITY) -> None:
        self._capacity = capacity
        self._held = 0
        self._lock = threading.Lock()

    @contextmanager
    def hold(self, size: int) -> Iterator[None]:
        """Refuses instead of waiting, since a request that waits keeps its audio in memory."""
        # So that a file of any size can be served, and leaves room for short clips.
        size = min(size, self._capacity * 3 // 4)
        with self._lock:
            if self._held + size > self._capacity:
                raise Overloaded(
                    f"other requests fill the {self._capacity // _MIB} MiB that this model keeps "
                    "for audio: try again shortly"
                )
            self._held += size
        try:
            yield
        finally:
            with self._lock:
                self._held -= size


def request_bytes(request: Tensors) -> int:
    return sum(
        sum(map(len, array.flat)) if array.dtype == object else array.nbytes
        for array in request.values()
    )


def window_bytes(seconds: float, concurrency: int) -> int:
    """What the decoded windows of one clip take: those that are running, and the next."""
    held = min(seconds, (concurrency + 1) * WINDOW_SECONDS)
    return int(held * _BYTES_PER_SECOND + (held // WINDOW_SECONDS + 1) * _FEATURE_BYTES)
