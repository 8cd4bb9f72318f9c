"""The codes that end the error messages of the orchestrating models.

A gRPC stream carries only an error's text, so the text has to say whose fault it is.
"""

import re

INVALID_REQUEST = "invalid_request"
PROMPT_TOO_LONG = "prompt_too_long"
QUEUE_FULL = "queue_full"
ENGINE_UNAVAILABLE = "engine_unavailable"
ENGINE_ERROR = "engine_error"
INVALID_OUTPUT = "invalid_output"
INTERNAL_ERROR = "internal_error"

PING_ID = "health-ping"
"""The id of a health check's invalid request. Its refusal is neither logged nor counted."""

CODES = (
    INVALID_REQUEST,
    PROMPT_TOO_LONG,
    QUEUE_FULL,
    ENGINE_UNAVAILABLE,
    ENGINE_ERROR,
    INVALID_OUTPUT,
    INTERNAL_ERROR,
)
_TRITON_MESSAGES = {
    QUEUE_FULL: re.compile("Exceeds maximum queue size|Maximum queue size of"),
    ENGINE_UNAVAILABLE: re.compile(
        "is not healthy|is not ready|Request for unknown model|Server not ready|Server is stopping"
    ),
}


def join(message: str, code: str) -> str:
    return f"{message} [{code}]"


def split(message: str) -> tuple[str, str | None]:
    for code in CODES:
        if message.endswith(suffix := join("", code)):
            return message.removesuffix(suffix), code
    return message, None


def of_triton(message: str) -> str | None:
    """The code for an error that Triton or the backend wrote, if it is a known one."""
    return next((code for code, text in _TRITON_MESSAGES.items() if text.search(message)), None)
