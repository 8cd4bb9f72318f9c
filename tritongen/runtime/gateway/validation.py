"""Reading a body. A field that would change the reply is honoured or refused, never ignored."""

import asyncio
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from .errors import ApiError, unsupported

# The work on a body grows with its values, and not with the length of its strings.
_MOST_VALUES = 2**16
_MOST_KEYS = 2**14
_LARGEST_INLINE_BODY = 2**14
# These label a request for billing or caching, and have no bearing on the reply.
_LABELS = ("user", "metadata", "safety_identifier", "prompt_cache_key", "prompt_cache_retention")

_Item = TypeVar("_Item")
BoundedList = Annotated[list[_Item], Field(max_length=8192, fail_fast=True)]


def few_keys(given: Any) -> Any:
    """For before an object is validated, since pydantic makes an error for each wrong key."""
    if isinstance(given, dict) and len(given) > _MOST_KEYS:
        raise ValueError(f"it has {len(given)} keys, and may have {_MOST_KEYS}")
    return given


class StrictObject(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)
    neutral: ClassVar[dict[str, tuple[Any, ...]]] = {}
    """For a field that is not supported, the values that ask for nothing."""
    unused: ClassVar[tuple[str, ...]] = ()
    """Fields that have no bearing on the reply, such as those that clients add to their history."""

    @model_validator(mode="before")
    @classmethod
    def _drop_noop_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        unused = (*_LABELS, *cls.unused)
        return {
            key: value
            for key, value in few_keys(given).items()
            if value is not None
            and (key not in unused or key in cls.model_fields)
            and value not in cls.neutral.get(key, ())
        }


Body = TypeVar("Body", bound=StrictObject)


async def parse_json(kind: type[Body], data: bytes) -> Body:
    """A large body is read in a thread, so that other clients' streams go on."""
    if len(data) <= _LARGEST_INLINE_BODY:
        return _parse(kind, data)
    return await asyncio.to_thread(_parse, kind, data)


def _parse(kind: type[Body], data: bytes) -> Body:
    if _has_too_many_values(data):
        message = f"the body has over {_MOST_VALUES} JSON values: send fewer and longer parts"
        raise ApiError(413, message, code="request_too_large")
    try:
        fields = from_json(data, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise ApiError(400, f"the body is not valid JSON: {error}") from None
    return validated(kind, fields)


def _has_too_many_values(data: bytes) -> bool:
    """Counted before parsing, which alone takes seconds and gigabytes on a body of `[{},{}...]`."""
    if len(data) <= _MOST_VALUES:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A value and its key have at most four quotes.
    if unescaped.count(b'"') > 4 * _MOST_VALUES:
        return True
    outside_strings = b"".join(unescaped.split(b'"')[::2])
    return sum(map(outside_strings.count, b",[{")) > _MOST_VALUES


def validated(kind: type[Body], fields: Any, place: str = "") -> Body:
    """`place` is where the fields are in the body."""
    try:
        return kind.model_validate(fields)
    except ValidationError as failure:
        # A feature that is not supported explains the other errors, such as a missing content.
        errors = failure.errors(include_url=False)
        error = min(errors, key=lambda error: error["type"] != "extra_forbidden")
    steps = (f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in error["loc"])
    param = (place + "".join(steps)).removeprefix(".")
    if error["type"] == "extra_forbidden":
        raise unsupported(param)
    if error["type"] == "missing":
        raise ApiError(400, f"{param} is required", param, "missing_required_parameter")
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"])
    else:
        expected = "Input should be an object" if error["type"] == "model_type" else error["msg"]
        reason = f"{expected} (got {error['input']!r:.60})"
    raise ApiError(400, f"{param or 'the body'}: {reason}", param or None, "invalid_value")
