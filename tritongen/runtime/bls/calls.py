"""An orchestrating model's requests to its engine."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

from ..inputs import Cancelled, EngineError, Tensors, column
from ..triton import wrap
from .poller import Poller
from .response_iterator import ResponseQueue, confirmed_type
from .settings import EngineLink

# Until its first response, a call occupies one of the 32 threads that Triton also needs to deliver
# this model's own responses and its `stop` requests.
_MOST_WAITING = 24
_KEEP_FINISHED_S = 1.0


class EngineClient:
    """Calls the engine model, avoiding the deadlocks and crashes of Triton's Python backend."""

    def __init__(self, link: EngineLink) -> None:
        self.link = link
        self.waiting = 0
        """Roughly how many calls have had no response yet."""
        self.running: set[Call] = set()
        self._slots = threading.Semaphore(_MOST_WAITING)
        self._finished: deque[tuple[float, Any]] = deque()
        self._poller = Poller(link.longest_pause_ms / 1000)
        self._readable_type = confirmed_type() if link.decoupled else None

    @property
    def is_crowded(self) -> bool:
        return self.waiting >= _MOST_WAITING * 3 // 4

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Holds a slot of the BLS thread pool, which a call needs until its first response."""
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
        if type(responses) is self._readable_type:
            queue = ResponseQueue(responses)
            yield queue.take()
            while not queue.finished:
                self._poller.wait_for(queue.has_any)
                yield queue.take()
        else:
            yield from ([response] for response in responses)
        self._keep_finished(responses)

    def _keep_finished(self, responses: Any) -> None:
        """Keeps a finished iterator until Triton's clean-up thread has let go of it.

        If that thread frees it, it does so without the GIL and crashes (to Triton 24.11), or waits
        for the GIL under a lock and can deadlock (from 24.12).
        """
        self._finished.append((time.monotonic() + _KEEP_FINISHED_S, responses))

    def poll(self) -> None:
        """Frees finished iterators and repeats `stop` requests. Call it periodically."""
        self.free_finished()
        # With several instances of the engine, a `stop` can reach one that does not know the call.
        for call in self.running.copy():
            if call.stopped:
                call.send_stop()

    def free_finished(self, everything: bool = False) -> None:
        while self._finished and (everything or self._finished[0][0] < time.monotonic()):
            self._finished.popleft()


class Call:
    """One request to the engine."""

    def __init__(self, engine: EngineClient, tensors: Tensors, outputs: list[str]) -> None:
        self._engine = engine
        self._tensors = tensors
        # The backend fails a request that does not ask for both of these.
        self._outputs = ["output_ids", "sequence_length", *outputs]
        # The client's own id may be empty, or shared with another client.
        self._id = uuid.uuid4().hex
        self.stopped = False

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

    def _bursts(self) -> Iterator[list[Any]]:
        error = None
        try:
            with self._engine.slot():
                self._engine.running.add(self)
                if self.stopped:
                    raise Cancelled
                bursts = self._execute(self._tensors)
            self._tensors = {}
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
        finally:
            self._engine.running.discard(self)
        if error is not None:
            raise EngineError(error)

    def stop(self) -> None:
        if not self.stopped:
            self.stopped = True
            self.send_stop()

    def send_stop(self) -> None:
        """A response iterator cannot be cancelled: the backend takes a `stop` request instead."""
        if self in self._engine.running:
            required = ("input_ids", "input_lengths", "request_output_len")
            tensors = {name: column([1]) for name in required}
            # It cannot be sent while Triton shuts down, and must not end the thread that polls.
            with suppress(pb_utils.TritonModelException):
                deque(self._execute({**tensors, "stop": column([True], np.bool_)}), maxlen=0)

    def _execute(self, tensors: Tensors) -> Iterator[list[Any]]:
        link = self._engine.link
        request = pb_utils.InferenceRequest(
            request_id=self._id,
            model_name=link.model,
            inputs=wrap(tensors),
            requested_output_names=self._outputs,
            preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_CPU, 0),
        )
        return self._engine.bursts(request.exec(decoupled=link.decoupled))
