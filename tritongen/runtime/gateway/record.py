"""What is known of the request in hand, for its log line and the metrics."""

import time
from contextvars import ContextVar
from dataclasses import dataclass, field

from .errors import ApiError


@dataclass
class RequestRecord:
    id: str
    began: float = field(default_factory=time.monotonic)
    model: str = ""
    """A listed name, and so never a client's own text."""
    error: ApiError | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0
    first_token_s: float | None = None
    """Known only for a stream."""
    finish_reasons: list[str] = field(default_factory=list)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.began


current_request: ContextVar[RequestRecord] = ContextVar("current_request")
