"""One thread that polls for the engine's responses, and wakes the threads that wait for them."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

_SHORTEST_PAUSE_S = 0.001
# Sending a chunk costs more than receiving its token. While the process works less than a quarter
# of the time, pauses shrink to the shortest. Above that they grow, and tokens come to share chunks.
_PAUSE_PER_WORK = 4

_Waiter = tuple[Callable[[], bool], threading.Lock]


def pause_after(work_s: float, longest_s: float) -> float:
    return max(_SHORTEST_PAUSE_S, min(work_s * _PAUSE_PER_WORK, longest_s))


class Poller:
    def __init__(self, longest_pause_s: float) -> None:
        self._longest_pause_s = longest_pause_s
        self._new_waiters: SimpleQueue[_Waiter] = SimpleQueue()
        threading.Thread(target=self._poll, daemon=True).start()

    def wait_for(self, ready: Callable[[], bool]) -> None:
        """Blocks until a poll finds `ready` true."""
        gate = threading.Lock()
        gate.acquire()
        self._new_waiters.put((ready, gate))
        gate.acquire()

    def _poll(self) -> None:
        waiters: list[_Waiter] = []
        worked = time.process_time()
        while True:
            # With nobody waiting, this sleeps in `get`.
            while not waiters or not self._new_waiters.empty():
                waiters.append(self._new_waiters.get())
            waiters = [waiter for waiter in waiters if not _wakes(*waiter)]
            before, worked = worked, time.process_time()
            time.sleep(pause_after(worked - before, self._longest_pause_s))


def _wakes(ready: Callable[[], bool], gate: threading.Lock) -> bool:
    if is_ready := ready():
        gate.release()
    return is_ready
