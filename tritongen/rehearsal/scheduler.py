"""In-flight scheduling without a GPU: the running sequences take turns, one token each."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from queue import SimpleQueue

from tritongen.rehearsal.decoding import sample, search
from tritongen.rehearsal.network import Network
from tritongen.runtime.engine.producer import Beam, Cancel, Job, Listener, Progress
from tritongen.runtime.inputs import RequestError


@dataclass
class _Running:
    job: Job
    listen: Listener
    steps: Iterator[Progress]
    cancelled: threading.Event
    last: Progress


class Scheduler:
    def __init__(self, network: Network, max_batch_size: int, normalize_log_probs: bool) -> None:
        self._network = network
        self._max_batch_size = max_batch_size
        self._normalize = normalize_log_probs
        self._arrivals: SimpleQueue[_Running | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def start(self, job: Job, listen: Listener) -> Cancel:
        cancelled = threading.Event()
        for sequence in range(job.responders):
            nothing = Progress([Beam()], done=False, sequence=sequence)
            self._arrivals.put(
                _Running(job, listen, self._steps(job, sequence), cancelled, nothing)
            )
        return cancelled.set

    def close(self) -> None:
        self._arrivals.put(None)
        self._thread.join()

    def _steps(self, job: Job, sequence: int) -> Iterator[Progress]:
        context = self._network.context(job)
        if job.beam_width > 1:
            yield from search(job, context)
        else:
            yield from sample(job, context, sequence, self._normalize)

    def _run(self) -> None:
        batch: deque[_Running] = deque()
        while True:
            while not batch or (len(batch) < self._max_batch_size and not self._arrivals.empty()):
                arrival = self._arrivals.get()
                if arrival is None:
                    return
                if batch and arrival.job.beam_width != batch[0].job.beam_width:
                    arrival.listen(RequestError("All active requests must have same beam width"))
                else:
                    batch.append(arrival)
            if self._advance(running := batch.popleft()):
                batch.append(running)

    @staticmethod
    def _advance(running: _Running) -> bool:
        """Whether the sequence goes on after this turn."""
        try:
            if running.cancelled.is_set():
                running.last = replace(running.last, done=True)
            else:
                running.last = next(running.steps)
            running.listen(running.last)
        except Exception as error:
            running.listen(error)
            return False
        return not running.last.done
