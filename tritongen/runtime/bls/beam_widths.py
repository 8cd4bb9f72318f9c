"""Keeps requests of different beam widths apart. Older executors end them all when they meet."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class BeamWidths:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._idle = threading.Condition()
        self._width = self._running = 0

    @contextmanager
    def running(self, width: int) -> Iterator[None]:
        """Waits until no other width runs. Later requests wait behind this one meanwhile."""
        with self._turn, self._idle:
            self._idle.wait_for(lambda: width == self._width or not self._running)
            self._width, self._running = width, self._running + 1
        try:
            yield
        finally:
            with self._idle:
                self._running -= 1
                self._idle.notify()
