"""The edge to Triton's Python backend: requests to tensors, and tensors or errors to responses."""

import threading
import traceback
from collections.abc import Callable
from typing import Any

import triton_python_backend_utils as pb_utils

from . import error_codes
from .inputs import Cancelled, EngineError, EngineUnavailable, PromptTooLong, Tensors

_CANCELLATION_PERIOD_S = 0.1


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


def response_for(outcome: Tensors | Exception, with_code: bool = False) -> Any:
    if not isinstance(outcome, Exception):
        return pb_utils.InferenceResponse(wrap(outcome))
    kinds = pb_utils.TritonError
    message, status = str(outcome) or type(outcome).__name__, kinds.INTERNAL
    if isinstance(outcome, Cancelled):
        return pb_utils.InferenceResponse([], kinds("the request was cancelled", kinds.CANCELLED))
    if isinstance(outcome, PromptTooLong):
        status, code = kinds.INVALID_ARG, error_codes.PROMPT_TOO_LONG
    elif isinstance(outcome, ValueError):
        status, code = kinds.INVALID_ARG, error_codes.INVALID_REQUEST
    elif isinstance(outcome, EngineUnavailable):
        status, code = kinds.UNAVAILABLE, error_codes.ENGINE_UNAVAILABLE
    elif isinstance(outcome, EngineError):
        code = error_codes.of_triton(message) or error_codes.ENGINE_ERROR
    else:
        # The traceback is for the operator; the client gets one line.
        pb_utils.Logger.log_error("".join(traceback.format_exception(outcome)))
        code = error_codes.INTERNAL_ERROR
    text = error_codes.join(message, code) if with_code else message
    return pb_utils.InferenceResponse([], kinds(text, status))


def answer_each(requests: list[Any], answer: Callable[[Tensors], Tensors]) -> list[Any]:
    """One response for each request, so that a bad one fails alone."""
    responses = []
    for request in requests:
        try:
            responses.append(response_for(answer(tensors_of(request))))
        except Exception as error:
            responses.append(response_for(error))
    return responses


class Reply:
    """The responses to one request, sent from any thread. It closes after its last part."""

    def __init__(self, request: Any) -> None:
        self._sender = request.get_response_sender()
        # Triton frees the sender with the final flag: nothing may touch it afterwards.
        self._lock = threading.Lock()
        self.parts = 1
        """How many sequences have yet to end."""
        self.closed = False
        self._abandoned = False
        self._stops: list[Callable[[], None]] = []

    def send(self, tensors: Tensors, ends_part: bool = False) -> None:
        with self._lock:
            self.parts -= ends_part
            self._send(tensors, final=self.parts == 0)

    def fail(self, error: Exception, with_code: bool = False) -> None:
        with self._lock:
            self._send(error, final=True, with_code=with_code)
        self.abandon()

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

    def _send(self, outcome: Tensors | Exception, final: bool, with_code: bool = False) -> None:
        if not self.closed:
            flags = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL if final else 0
            response = response_for(outcome, with_code)
            self.closed = final
            # Up to Triton 24.11, `send` frees the outputs that the client did not ask for without
            # holding the GIL, which corrupts the heap, unless something else still refers to them.
            kept = response.output_tensors()
            self._sender.send(response, flags)
            del kept


class OpenReplies:
    """Closes the replies whose clients have gone, and stops their work.

    Asking Triton costs a round trip, so one thread polls, instead of every token.
    """

    def __init__(self, on_poll: Callable[[], None]) -> None:
        self._on_poll = on_poll
        self._replies: set[Reply] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def open(self, request: Any) -> Reply:
        reply = Reply(request)
        self._replies.add(reply)
        return reply

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        for reply in self._replies:
            reply.abandon()
        self._replies.clear()

    def _poll(self) -> None:
        while not self._closing.wait(_CANCELLATION_PERIOD_S):
            self._on_poll()
            for reply in self._replies.copy():
                if reply.closed:
                    self._replies.discard(reply)
                    # The work refers back to its reply: this frees both without the collector.
                    reply.abandon()
                elif reply.cancelled():
                    # Closed before its work has stopped: a Triton that is shutting down crashes on
                    # a chunk for a client that has left.
                    reply.fail(Cancelled())
