"""In-flight batching: each iteration admits what fits, and gives every active sequence a token."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tritongen.rehearsal.decoding import BeamSearch, Decoding, Sampling
from tritongen.rehearsal.executor import ExecutorLimits
from tritongen.rehearsal.guides import Constraint, Guides
from tritongen.rehearsal.network import BatchingNetwork, Network
from tritongen.runtime.engine.producer import Beam, Cancel, Job, Listener, Progress
from tritongen.runtime.inputs import Array, RequestError


@dataclass(frozen=True, eq=False)
class _Submitted:
    job: Job
    listen: Listener
    cancelled: threading.Event


@dataclass
class _Active:
    request: _Submitted
    decoding: Decoding
    last: Progress

    def end(self, error: Exception | None = None) -> None:
        self.last = replace(self.last, done=True, cancelled=error is None)
        self.request.listen(error or self.last)

    def attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self.end(error)

    def advance(self, logits: Array | None) -> None:
        decoding = self.decoding
        self.last = decoding.advance(decoding.feed.run_alone() if logits is None else logits)
        self.request.listen(self.last)


class Scheduler:
    def __init__(
        self,
        network: Network,
        limits: ExecutorLimits,
        normalize_log_probs: bool = False,
        guides: Guides | None = None,
    ) -> None:
        self._network = network
        self._run_together = network.run_together if isinstance(network, BatchingNetwork) else None
        self._limits = limits
        self._normalize = normalize_log_probs
        self._guides = guides
        self._queue: deque[_Submitted] = deque()
        self._active: list[_Active] = []
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def start(self, job: Job, listen: Listener) -> Cancel:
        request = _Submitted(job, listen, threading.Event())
        try:
            self._limits.check_request(request.job)
        except Exception as error:
            listen(error)
        else:
            with self._changed:
                self._queue.append(request)
                self._changed.notify()
        return request.cancelled.set

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._active or self._closing)
            if self._closing:
                return
            if self._limits.on_pytorch:
                self._drop_cancelled()
            self._admit()
            for sequence in self._active:
                if sequence.request.cancelled.is_set():
                    sequence.attempt(sequence.end)
            try:
                self._iterate()
            except Exception as error:
                for sequence in self._unfinished():
                    sequence.end(error)
            self._active = self._unfinished()

    def _unfinished(self) -> list[_Active]:
        return [sequence for sequence in self._active if not sequence.last.done]

    def _drop_cancelled(self) -> None:
        """An engine ends a cancelled request only when its turn has come."""
        with self._changed:
            dropped = [request for request in self._queue if request.cancelled.is_set()]
            for request in dropped:
                self._queue.remove(request)
        for request in dropped:
            for index in range(request.job.responders):
                request.listen(Progress([Beam()], True, index, cancelled=True))

    def _admit(self) -> None:
        """In order of arrival, and all the sequences of a request together."""
        queue, size = self._queue, self._limits.max_batch_size
        while queue and len(self._active) + queue[0].job.responders <= size:
            request = queue.popleft()
            try:
                self._active += [self._begin(request, i) for i in range(request.job.responders)]
            except Exception as error:
                request.listen(error)

    def _begin(self, request: _Submitted, index: int) -> _Active:
        job, constraint = request.job, None
        if job.guide:
            if self._guides is None:
                raise RequestError("guided decoding is not set up for this model")
            constraint = Constraint(self._guides, job.guide, self._limits.on_pytorch)
        context = self._network.context(job)
        decoding = (
            BeamSearch(job, context)
            if job.beam_width > 1
            else Sampling(job, context, index, self._normalize, constraint)
        )
        return _Active(request, decoding, Progress([Beam()], done=False, sequence=index))

    def _iterate(self) -> None:
        """An exception from here is the whole batch's, as it is in the executor."""
        batch = self._unfinished()
        tokens = sum(len(s.decoding.feed.tokens or s.request.job.prompt) for s in batch)
        self._limits.check_batch([sequence.request.job for sequence in batch], tokens)
        for sequence in batch:
            sequence.attempt(partial(self._limits.check_prompt, sequence.request.job))
        batch = self._unfinished()
        for sequence in batch:
            sequence.decoding.prepare()
        feeds = [sequence.decoding.feed for sequence in batch]
        logits = self._run_together(feeds) if self._run_together else [None] * len(batch)
        for sequence, each in zip(batch, logits, strict=True):
            sequence.attempt(partial(sequence.advance, each))
