"""Errors in OpenAI's shape, and which of them each of Triton's errors is."""

from typing import Any

from .. import error_codes

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_BY_TRITON_CODE = {
    error_codes.INVALID_REQUEST: (400, None),
    error_codes.PROMPT_TOO_LONG: (400, "context_length_exceeded"),
    error_codes.QUEUE_FULL: (429, "queue_full"),
    error_codes.INVALID_OUTPUT: (500, "invalid_output"),
    error_codes.INTERNAL_ERROR: (500, "internal_error"),
    error_codes.ENGINE_UNAVAILABLE: (503, "engine_unavailable"),
}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code
        self.type = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")

    def body(self) -> dict[str, Any]:
        error = {"message": str(self), "type": self.type, "param": self.param, "code": self.code}
        return {"error": error}


class TritonError(ApiError):
    def __init__(self, raw: str) -> None:
        text, code = error_codes.split(raw)
        code = code or error_codes.of_triton(text)
        status, name = _BY_TRITON_CODE.get(code or "", (500, "engine_error"))
        super().__init__(status, text, code=name)
        self.raw = raw
        """As Triton sent it, with the code of an entry model at its end."""


def unsupported(param: str, reason: str = "") -> ApiError:
    message = f"{param} is not supported" + (f": {reason}" if reason else "")
    return ApiError(400, message, param, "unsupported_parameter")


def unavailable(message: str) -> ApiError:
    return ApiError(503, message, code="engine_unavailable")


def client_left() -> ApiError:
    """Nobody receives it. The status is nginx's, for the log."""
    return ApiError(499, "the client left", code="client_disconnected")


def unexpected(failure: Exception) -> ApiError:
    message = f"the gateway failed with {type(failure).__name__}: see its log"
    return ApiError(500, message, code="internal_error")
