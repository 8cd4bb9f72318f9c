"""An orchestrating model's requests to its engine."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

from ..inputs import Cancelled, EngineError, EngineUnavailable, Tensors, column
from ..triton import wrap
from .engine_processes import EngineProcesses
from .poller import Poller
from .response_iterator import ResponseQueue, confirm_layout
from .settings import EngineLink

# Until its first response, a call occupies one of the 32 threads that Triton also needs to deliver
# this model's own responses and its `stop` requests.
_MOST_WAITING = 24
_KEEP_FINISHED_S = 1.0
# Each `stop` request leaks in the backend, so a call first gets a moment to end by itself. The
# request is repeated because, with several instances of the engine, it can reach the wrong one.
_STOP_AFTER_S = 0.05
_REPEAT_STOP_S = 0.5


class EngineClient:
    """Calls the engine model, avoiding the deadlocks and crashes of Triton's Python backend."""

    def __init__(self, link: EngineLink) -> None:
        self.link = link
        self.waiting = 0
        """Roughly how many calls have had no response yet."""
        self.running: set[Call] = set()
        self._processes = EngineProcesses(link.model)
        self._dead = False
        self._unfinished: list[Any] = []
        self._slots = threading.Semaphore(_MOST_WAITING)
        self._finished: deque[tuple[float, Any]] = deque()
        self.poller = Poller(link.longest_pause_ms / 1000)
        if link.decoupled:
            confirm_layout()

    @property
    def is_crowded(self) -> bool:
        return self.waiting >= _MOST_WAITING * 3 // 4

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Holds a slot of the BLS thread pool, which a call needs until its first response."""
        self._processes.find()
        if self._dead:
            raise self._death()
        self.waiting += 1
        try:
            with self._slots:
                yield
        finally:
            self.waiting -= 1

    def bursts(self, responses: Any) -> Iterator[list[Any]]:
        """What `exec` returned, grouped as it arrives."""
        if not self.link.decoupled:
            yield [responses]
            return
        queue = ResponseQueue(responses)
        yield queue.take()
        while not queue.finished:
            if not self.has_news(queue):
                self.poller.wait_for(lambda: self.has_news(queue))
            if self._dead and not queue.has_any():
                # Freeing an unfinished iterator would wait for its last response.
                self._unfinished.append(responses)
                raise self._death()
            yield queue.take()
        self._keep_finished(responses)

    def has_news(self, queue: ResponseQueue) -> bool:
        """Whether `bursts` would go on without waiting."""
        return queue.has_any() or queue.finished or self._dead

    def _death(self) -> EngineUnavailable:
        return EngineUnavailable(
            f"The engine model {self.link.model} is not healthy: its process has died."
        )

    def _keep_finished(self, responses: Any) -> None:
        """Keeps a finished iterator until Triton's clean-up thread has let go of it.

        If that thread frees it, it does so without the GIL and crashes (to Triton 24.11), or waits
        for the GIL under a lock and can deadlock (from 24.12).
        """
        self._finished.append((time.monotonic() + _KEEP_FINISHED_S, responses))

    def poll(self) -> None:
        """Frees finished iterators, sends `stop` requests and notices a dead engine."""
        self.free_finished()
        if self.running or self._dead:
            self._dead = not self._processes.are_alive()
        for call in self.running.copy():
            if self._dead:
                # From here, since the call's thread may wait for good, in `exec` or for a slot.
                self.running.discard(call)
                call.fail(self._death())
            else:
                call.send_stop_if_due()

    def free_finished(self, everything: bool = False) -> None:
        while self._finished and (everything or self._finished[0][0] < time.monotonic()):
            self._finished.popleft()


class Call:
    """One request to the engine."""

    def __init__(
        self,
        engine: EngineClient,
        inputs: Sequence[Any],
        outputs: list[str],
        fail: Callable[[Exception], None],
    ) -> None:
        """`inputs` are Triton's tensors. `fail` is told if the engine dies."""
        self.fail = fail
        self._engine = engine
        self._inputs = inputs
        # The backend fails a request that does not ask for both of these.
        self._outputs = ["output_ids", "sequence_length", *outputs]
        # The client's own id may be empty, or shared with another client.
        self._id = uuid.uuid4().hex
        self._queue: ResponseQueue | None = None
        self._sent = False
        self._stop_at: float | None = None

    def responses(self) -> Iterator[list[Tensors]]:
        """Each response's outputs, with those that arrived together in one list."""
        for burst in self._bursts():
            outputs = ({t.name(): t.as_numpy() for t in r.output_tensors()} for r in burst)
            yield list(filter(None, outputs))

    def tokens(self) -> Iterator[list[int]]:
        """Only the tokens of one beam, as they arrive."""
        for burst in self._bursts():
            tensors = (pb_utils.get_output_tensor_by_name(r, "output_ids") for r in burst)
            yield [token for t in tensors if t is not None for token in t.as_numpy().tolist()[0][0]]

    def relay(self, step: Callable[[], bool]) -> None:
        """Calls `step`, which reads one burst and never waits, until it returns False or no more
        will come. All but the first run on the poller's thread, which saves waking one for each.
        """
        if not step() or not (queue := self._queue):
            return
        outcome: Future[None] = Future()

        def has_ended() -> bool:
            try:
                if self._engine.has_news(queue) and (not step() or queue.finished):
                    outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)
            return outcome.done()

        self._engine.poller.wait_for(has_ended)
        outcome.result()

    def _bursts(self) -> Iterator[list[Any]]:
        error = None
        try:
            self._engine.running.add(self)
            with self._engine.slot():
                if self._stop_at is not None:
                    raise Cancelled
                self._sent = True
                responses = self._execute(self._inputs)
            if self._engine.link.decoupled:
                self._queue = ResponseQueue(responses)
            bursts = self._engine.bursts(responses)
            self._inputs = ()
            # To the end, even after an error: Triton holds the responses until they are read.
            for burst in bursts:
                for failure in [response for response in burst if response.has_error()]:
                    error = failure.error().message()
                    burst.remove(failure)
                yield burst
        except GeneratorExit:
            self.stop()
            deque(bursts, maxlen=0)
            raise
        except pb_utils.TritonModelException as refusal:
            error = str(refusal)
        finally:
            self._engine.running.discard(self)
        if error is not None:
            raise EngineError(error)

    def stop(self) -> None:
        if self._stop_at is None:
            self._stop_at = time.monotonic() + _STOP_AFTER_S

    def send_stop_if_due(self) -> None:
        """A response iterator cannot be cancelled: the backend takes a `stop` request instead."""
        is_due = self._stop_at is not None and self._stop_at < time.monotonic()
        if is_due and self._sent and self in self._engine.running:
            required = ("input_ids", "input_lengths", "request_output_len")
            tensors = {name: column([1]) for name in required} | {"stop": column([True], np.bool_)}
            # It cannot be sent while Triton shuts down, and must not end the thread that polls.
            with suppress(pb_utils.TritonModelException):
                deque(self._engine.bursts(self._execute(wrap(tensors))), maxlen=0)
            self._stop_at = time.monotonic() + _REPEAT_STOP_S

    def _execute(self, inputs: Sequence[Any]) -> Any:
        link = self._engine.link
        request = pb_utils.InferenceRequest(
            request_id=self._id,
            model_name=link.model,
            inputs=inputs,
            requested_output_names=self._outputs,
            preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_CPU, 0),
        )
        return request.exec(decoupled=link.decoupled)
