"""The edge to Triton's Python backend: requests to tensors, and tensors or errors to responses."""

import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import triton_python_backend_utils as pb_utils

from . import error_codes
from .inputs import (
    Cancelled,
    EngineError,
    EngineUnavailable,
    InvalidOutput,
    Overloaded,
    PromptTooLong,
    RequestError,
    Tensors,
)
from .metrics import Metric

_CANCELLATION_PERIOD_S = 0.1
_MOST_ASKED_AT_ONCE = 16
# Any other exception is a fault of ours, a ValueError too.
_CODES = {
    PromptTooLong: error_codes.PROMPT_TOO_LONG,
    RequestError: error_codes.INVALID_REQUEST,
    Overloaded: error_codes.QUEUE_FULL,
    EngineUnavailable: error_codes.ENGINE_UNAVAILABLE,
    InvalidOutput: error_codes.INVALID_OUTPUT,
}
_STATUSES = {
    error_codes.PROMPT_TOO_LONG: "INVALID_ARG",
    error_codes.INVALID_REQUEST: "INVALID_ARG",
    error_codes.QUEUE_FULL: "UNAVAILABLE",
    error_codes.ENGINE_UNAVAILABLE: "UNAVAILABLE",
}


def tensors_of(request: Any) -> Tensors:
    """Without BF16 LoRA weights, for which NumPy has no type."""
    tensors = {}
    for tensor in request.inputs():
        try:
            tensors[tensor.name()] = tensor.as_numpy()
        except pb_utils.TritonModelException as error:
            if "BF16" not in str(error):
                raise
    return tensors


def wrap(tensors: Tensors) -> list[Any]:
    return [pb_utils.Tensor(name, array) for name, array in tensors.items()]


def _code_of(error: Exception) -> str:
    if isinstance(error, EngineError) and not isinstance(error, EngineUnavailable):
        return error_codes.of_triton(str(error)) or error_codes.ENGINE_ERROR
    known = (code for kind, code in _CODES.items() if isinstance(error, kind))
    return next(known, error_codes.INTERNAL_ERROR)


def error_response(error: Exception, request_id: str, with_code: bool = False) -> Any:
    """Also logs the failure. A client's fault can quote its prompt, so only its code is logged."""
    kinds = pb_utils.TritonError
    if isinstance(error, Cancelled):
        return pb_utils.InferenceResponse([], kinds("the request was cancelled", kinds.CANCELLED))
    message, code = str(error) or type(error).__name__, _code_of(error)
    line = f"request {request_id!r:.130} ended with {code}"
    if code == error_codes.INTERNAL_ERROR:
        pb_utils.Logger.log_error(f"{line}\n{''.join(traceback.format_exception(error))}")
    elif request_id != error_codes.PING_ID:
        pb_utils.Logger.log_info(f"{line}: {message!r}" if isinstance(error, EngineError) else line)
    status = getattr(kinds, _STATUSES.get(code, "INTERNAL"))
    text = error_codes.join(message, code) if with_code else message
    return pb_utils.InferenceResponse([], kinds(text, status))


def answer_each(requests: list[Any], work: Callable[[Tensors], Tensors]) -> list[Any]:
    """One response for each request, so that a bad one fails alone."""
    responses = []
    for request in requests:
        try:
            responses.append(pb_utils.InferenceResponse(wrap(work(tensors_of(request)))))
        except Exception as error:
            responses.append(error_response(error, request.request_id()))
    return responses


class Reply:
    """The responses to one request, sent from any thread. It closes after its last part."""

    def __init__(self, request: Any) -> None:
        self._sender = request.get_response_sender()
        self._id = request.request_id()
        # Triton frees the sender with the final flag: nothing may touch it afterwards.
        self._lock = threading.Lock()
        self.parts = 1
        """How many sequences have yet to end."""
        self.closed = False
        self.error_code: str | None = None
        self._abandoned = False
        self._stops: list[Callable[[], None]] = []

    def send(self, tensors: Tensors, ends_part: bool = False) -> None:
        with self._lock:
            self.parts -= ends_part
            if not self.closed:
                self._send(pb_utils.InferenceResponse(wrap(tensors)), final=self.parts == 0)

    def fail(self, error: Exception, with_code: bool = False) -> None:
        with self._lock:
            if not self.closed:
                if not isinstance(error, Cancelled) and self._id != error_codes.PING_ID:
                    self.error_code = _code_of(error)
                self._send(error_response(error, self._id, with_code), final=True)
        self.abandon()

    @contextmanager
    def failing_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fail(error)

    def on_abandon(self, stop: Callable[[], None]) -> None:
        """`stop` is called once, at the latest soon after the reply has closed."""
        with self._lock:
            self._stops.append(stop)
        if self._abandoned:
            self.abandon()

    def abandon(self) -> None:
        """Stops the work for this reply, and any that begins later."""
        with self._lock:
            self._abandoned = True
            stops, self._stops = self._stops, []
        for stop in stops:
            stop()

    def cancelled(self) -> bool:
        with self._lock:
            return not self.closed and self._sender.is_cancelled()

    def _send(self, response: Any, final: bool) -> None:
        self.closed = final
        # Up to Triton 24.11, `send` frees the outputs that the client did not ask for without
        # holding the GIL, which corrupts the heap, unless something else still refers to them.
        kept = response.output_tensors()
        self._sender.send(response, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL if final else 0)
        del kept


class OpenReplies:
    """Closes the replies whose clients have gone, and stops their work.

    Asking Triton costs as much as sending a token, so one thread asks, about a few replies in turn.
    """

    def __init__(self, on_poll: Callable[[], None]) -> None:
        self._on_poll = on_poll
        self._replies: deque[Reply] = deque()
        # Triton counts a request as a success when `execute` returns, before it has an outcome.
        self._failures = Metric(
            "tritongen_request_failures_total",
            "Requests that ended with an error",
            Path(pb_utils.get_model_dir()).parent.name,
        )
        for code in error_codes.CODES:
            self._failures.add(0, code=code)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def open(self, request: Any) -> Reply:
        reply = Reply(request)
        self._replies.append(reply)
        return reply

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        while self._replies:
            self._replies.popleft().abandon()
        self._failures.close()

    def _poll(self) -> None:
        while not self._closing.wait(_CANCELLATION_PERIOD_S):
            self._on_poll()
            asked: list[Reply] = []
            for _ in range(len(self._replies)):
                reply = self._replies.popleft()
                if reply.closed:
                    self._forget(reply)
                elif len(asked) < _MOST_ASKED_AT_ONCE:
                    asked.append(reply)
                else:
                    self._replies.append(reply)
            self._replies += asked
            for reply in filter(Reply.cancelled, asked):
                # Closed before its work has stopped: a Triton that is shutting down crashes on a
                # chunk for a client that has left.
                reply.fail(Cancelled())

    def _forget(self, reply: Reply) -> None:
        # On this one thread: metrics that several threads update crash Triton.
        if reply.error_code:
            self._failures.add(1, code=reply.error_code)
        # The work refers back to its reply: this frees both without the collector.
        reply.abandon()
