"""What the orchestrating (BLS) models share: worker threads, and stoppable engine calls."""

import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

from .inputs import Tensors, column
from .settings import EngineLink
from .triton import OpenReplies, Reply, tensors_of, wrap

# A generation holds a thread while it waits for the engine. Threads start only when needed.
_MAX_GENERATIONS = 4096


class EngineError(ValueError):
    """The engine's own error, passed on to the client."""


class Call:
    """One request to the engine."""

    def __init__(self, link: EngineLink, tensors: Tensors, outputs: list[str]) -> None:
        self._link = link
        self._tensors = tensors
        self._outputs = ["output_ids", "sequence_length", *outputs]
        # The client's own id may be empty, or shared with another client.
        self._id = uuid.uuid4().hex
        self._running = False

    def responses(self) -> Iterator[Tensors]:
        self._running = True
        try:
            for response in self._execute(self._tensors):
                if response.has_error():
                    raise EngineError(response.error().message())
                if tensors := {t.name(): t.as_numpy() for t in response.output_tensors()}:
                    yield tensors
        finally:
            self._running = False

    def stop(self) -> None:
        """A response iterator cannot be cancelled: the backend takes a `stop` request instead."""
        if self._running:
            required = ("input_ids", "input_lengths", "request_output_len")
            tensors = {name: column([1]) for name in required}
            for _ in self._execute({**tensors, "stop": column([True], np.bool_)}):
                pass

    def _execute(self, tensors: Tensors) -> Any:
        request = pb_utils.InferenceRequest(
            request_id=self._id,
            model_name=self._link.model,
            inputs=wrap(tensors),
            requested_output_names=self._outputs,
            preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_CPU, 0),
        )
        return request.exec(decoupled=True) if self._link.decoupled else [request.exec()]


class Exchange:
    """A client's request, with the engine calls made for it."""

    def __init__(self, link: EngineLink, reply: Reply, pool: ThreadPoolExecutor) -> None:
        self.reply = reply
        self.pool = pool
        self.abandoned = False
        self._link = link
        self._calls: list[Call] = []
        reply.abandon = self._abandon

    def call(self, tensors: Tensors, outputs: list[str]) -> Call:
        if self.abandoned:
            raise EngineError("the request was cancelled")
        self._calls.append(call := Call(self._link, tensors, outputs))
        return call

    def start(self, work: Callable[..., None], *args: Any) -> None:
        """Runs `work` on a thread of its own. Its failure is the reply's."""
        self.pool.submit(self._guarded, work, *args)

    def _guarded(self, work: Callable[..., None], *args: Any) -> None:
        try:
            work(*args)
        except Exception as error:
            self.reply.fail(error)

    def _abandon(self) -> None:
        self.abandoned = True
        for call in self._calls:
            call.stop()


class Orchestrator:
    """A Triton model that answers from worker threads, so that no request waits for another."""

    def __init__(self, link: EngineLink, answer: Callable[[Exchange, Tensors], None]) -> None:
        self._link = link
        self._answer = answer
        self._pool = ThreadPoolExecutor(_MAX_GENERATIONS)
        self._replies = OpenReplies()

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            exchange = Exchange(self._link, self._replies.open(request), self._pool)
            # The arrays are views of memory that Triton reuses once `execute` returns.
            tensors = {name: array.copy() for name, array in tensors_of(request).items()}
            exchange.start(self._answer, exchange, tensors)

    def close(self) -> None:
        self._replies.close()
        self._pool.shutdown(wait=False, cancel_futures=True)
