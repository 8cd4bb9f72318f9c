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

from .inputs import EngineError, Tensors, column
from .settings import EngineLink
from .triton import wrap

# Until its first response, a call occupies one of the 32 threads that Triton also needs to deliver
# this model's own responses and its `stop` requests.
_MOST_WAITING = 24
_RETIREMENT_S = 1.0
_BETWEEN_STOPS_S = 0.05


class Engine:
    """The engine model, reached around two faults of Triton's Python backend."""

    def __init__(self, link: EngineLink) -> None:
        self.link = link
        self.waiting = 0
        """Roughly how many calls have had no response yet."""
        self._turns = threading.Semaphore(_MOST_WAITING)
        self._finished: deque[tuple[float, Any]] = deque()

    @property
    def is_crowded(self) -> bool:
        return self.waiting >= _MOST_WAITING * 3 // 4

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.waiting += 1
        try:
            with self._turns:
                yield
        finally:
            self.waiting -= 1

    def retire(self, responses: Any) -> None:
        """Keeps a finished iterator until Triton's clean-up thread has let go of it.

        If that thread frees it, it does so without the GIL and crashes (to Triton 24.11), or waits
        for the GIL under a lock and can deadlock (from 24.12).
        """
        self._finished.append((time.monotonic() + _RETIREMENT_S, responses))

    def free_retired(self, everything: bool = False) -> None:
        while self._finished and (everything or self._finished[0][0] < time.monotonic()):
            self._finished.popleft()


class Call:
    """One request to the engine."""

    def __init__(self, engine: Engine, tensors: Tensors, outputs: list[str]) -> None:
        self._engine = engine
        self._tensors = tensors
        self._outputs = ["output_ids", "sequence_length", *outputs]
        # The client's own id may be empty, or shared with another client.
        self._id = uuid.uuid4().hex
        self._running = self._stopped = False
        self._next_stop = 0.0

    def responses(self) -> Iterator[Tensors]:
        with self._engine.turn():
            if self._stopped:
                raise EngineError("the request was cancelled")
            self._running = True
            responses = self._execute(self._tensors)
        self._tensors = {}
        error = None
        try:
            # To the end, even after an error: Triton holds the responses until they are read.
            for response in responses:
                if response.has_error():
                    error = response.error().message()
                elif tensors := {t.name(): t.as_numpy() for t in response.output_tensors()}:
                    yield tensors
        except GeneratorExit:
            self.stop()
            deque(responses, maxlen=0)
            raise
        finally:
            self._running = False
            self._engine.retire(responses)
        if error is not None:
            raise EngineError(error)

    def stop(self) -> None:
        """A response iterator cannot be cancelled: the backend takes a `stop` request instead."""
        self._stopped = True
        # It is asked again for as long as the call runs: with several instances of the engine, a
        # request can reach one that does not know this call.
        if self._running and time.monotonic() >= self._next_stop:
            self._next_stop = time.monotonic() + _BETWEEN_STOPS_S
            required = ("input_ids", "input_lengths", "request_output_len")
            tensors = {name: column([1]) for name in required}
            # It cannot be sent while Triton shuts down, and must not end the thread that polls.
            with suppress(pb_utils.TritonModelException):
                responses = self._execute({**tensors, "stop": column([True], np.bool_)})
                deque(responses, maxlen=0)
                self._engine.retire(responses)

    def _execute(self, tensors: Tensors) -> Any:
        link = self._engine.link
        request = pb_utils.InferenceRequest(
            request_id=self._id,
            model_name=link.model,
            inputs=wrap(tensors),
            requested_output_names=self._outputs,
            preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_CPU, 0),
        )
        return request.exec(decoupled=True) if link.decoupled else iter([request.exec()])
