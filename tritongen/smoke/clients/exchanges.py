"""What passes between smoke and a server, whichever protocol carries it."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from tritongen.runtime import health
from tritongen.smoke.models import ServedModel

MAX_REPLY_BYTES = 8 * 2**20
MAX_RESPONSES = 20_000

Response = dict[str, list[Any]]
"""One response of a model: each output, flattened."""
T = TypeVar("T")


class RequestFailure(Exception):
    """Why there is no whole reply. Only `refused` means that the model itself said no."""

    def __init__(
        self,
        kind: Literal["refused", "unreachable", "dropped", "hung", "garbled", "busy", "gateway"],
        text: str,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(text)
        self.kind = kind
        self.text = text
        self.status = status
        self.retry_after = retry_after

    @property
    def is_unreachable(self) -> bool:
        """Whether asking for something else would only fail in the same way."""
        return self.kind in ("unreachable", "hung", "busy")


def of_status(status: int | None, text: str, retry_after: float | None = None) -> RequestFailure:
    """An error reply. A full queue and a gateway's own error are not the model's refusal."""
    if status in (429, 503) or health.is_overload(text):
        return RequestFailure("busy", text, status, retry_after)
    return RequestFailure("gateway" if status in (502, 504) else "refused", text, status)


def hung(timeout: float) -> RequestFailure:
    return RequestFailure("hung", f"no complete reply within {timeout:g} s")


def endless() -> RequestFailure:
    limits = f"{MAX_REPLY_BYTES // 2**20} MiB or {MAX_RESPONSES:,} responses"
    return RequestFailure("garbled", f"the reply is endless or huge: it went past {limits}")


@dataclass(frozen=True)
class ModelRequest:
    model: ServedModel
    inputs: Mapping[str, Any]
    streamed: bool = False


@dataclass(frozen=True)
class Exchange:
    request: ModelRequest
    responses: tuple[Response, ...]
    """Those that arrived, even if `failure` followed."""
    failure: RequestFailure | None = None
    retries: int = 0
    """How often the request was turned away, and sent again."""

    def values(self, output: str) -> list[Any]:
        """An output of the last response that has it."""
        return next((r[output] for r in reversed(self.responses) if output in r), [])

    def value(self, output: str) -> Any:
        return next(iter(self.values(output)), None)


def in_background(work: Callable[[], T]) -> Future[T]:
    """On a daemon thread: an executor would keep the process alive for a request that hangs."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
