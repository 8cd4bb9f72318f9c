"""Errors in OpenAI's shape, and which of them each of Triton's errors is."""

import re
from typing import Any

from .. import error_codes

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_BY_TRITON_CODE = {
    error_codes.INVALID_REQUEST: (400, None),
    error_codes.PROMPT_TOO_LONG: (400, "context_length_exceeded"),
    error_codes.QUEUE_FULL: (429, "queue_full"),
    error_codes.ENGINE_UNAVAILABLE: (503, "engine_unavailable"),
}
# The errors of repositories that tritongen 0.1.0 rendered have no code.
_UNCODED = {
    error_codes.PROMPT_TOO_LONG: re.compile(r"Prompt length \("),
    error_codes.INVALID_REQUEST: re.compile(
        "^(text_input|stop_words|TEXT_PREFIX|a TEXT_PREFIX|(the )?audio|unknown language) "
        "|English-only"
    ),
}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(
            self.status, "invalid_request_error" if self.status < 500 else "server_error"
        )
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return {"error": error}


def unsupported(param: str, reason: str = "") -> ApiError:
    message = f"{param} is not supported" + (f": {reason}" if reason else "")
    return ApiError(400, message, param, "unsupported_parameter")


def outdated(param: str, model: str, value: str = "") -> ApiError:
    """`value` is what is not supported, where other values of the field are."""
    message = (
        f"{value or param} is not supported by {model}, whose repository an earlier tritongen "
        "rendered: render it again"
    )
    return ApiError(400, message, param, "unsupported_parameter")


def unavailable(message: str) -> ApiError:
    return ApiError(503, message, code="engine_unavailable")


def unexpected(failure: Exception) -> ApiError:
    return ApiError(500, f"the gateway failed with {type(failure).__name__}: see its log")


def from_triton(message: str) -> ApiError:
    text, code = error_codes.split(message)
    uncoded = (code for code, pattern in _UNCODED.items() if pattern.search(text))
    code = code or error_codes.of_triton(text) or next(uncoded, "")
    status, name = _BY_TRITON_CODE.get(code, (500, "engine_error"))
    return ApiError(status, text, code=name)
