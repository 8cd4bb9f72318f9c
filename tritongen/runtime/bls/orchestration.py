"""What the orchestrating (BLS) models share: a thread for each request, and its engine calls."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..inputs import Tensors
from ..triton import OpenReplies, Reply, tensors_of, wrap
from .calls import Call, EngineClient
from .settings import EngineLink

# A generation holds a thread while it waits for the engine. Threads start only when needed.
_MAX_GENERATIONS = 4096


class OpenRequest:
    """A client's request, with the engine calls made for it."""

    def __init__(self, engine: EngineClient, reply: Reply, pool: ThreadPoolExecutor) -> None:
        self.reply = reply
        self.pool = pool
        self.engine = engine
        self.outputs: Collection[str] = ()
        """Those that the client asked for."""
        self.bfloat16_inputs: list[Any] = []
        """NumPy cannot read these, so every call passes them on as they came."""

    def call(self, tensors: Tensors, outputs: list[str]) -> Call:
        call = Call(self.engine, wrap(tensors) + self.bfloat16_inputs, outputs, self.fail)
        self.reply.on_abandon(call.stop)
        return call

    def fail(self, error: Exception) -> None:
        self.reply.fail(error, with_code=True)

    def start(self, work: Callable[..., None], *args: Any) -> None:
        """Runs `work` on a thread of its own. If it raises, the reply fails."""
        self.pool.submit(self._guarded, work, *args)

    def _guarded(self, work: Callable[..., None], *args: Any) -> None:
        try:
            work(*args)
        except Exception as error:
            self.fail(error)


class Orchestrator:
    """A Triton model that answers from worker threads, so that no request waits for another."""

    def __init__(self, link: EngineLink, answer: Callable[[OpenRequest, Tensors], None]) -> None:
        self._engine = EngineClient(link)
        self._answer = answer
        self._pool = ThreadPoolExecutor(_MAX_GENERATIONS)
        self._replies = OpenReplies(on_poll=self._engine.poll)

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            client = OpenRequest(self._engine, self._replies.open(request), self._pool)
            # The arrays are views of memory that Triton reuses once `execute` returns.
            tensors = {name: array.copy() for name, array in tensors_of(request).items()}
            client.bfloat16_inputs = [t for t in request.inputs() if t.name() not in tensors]
            client.outputs = request.requested_output_names()
            client.start(self._answer, client, tensors)

    def close(self) -> None:
        self._replies.close()
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._engine.free_finished(everything=True)
