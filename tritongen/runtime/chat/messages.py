"""OpenAI's messages, in the shape that a model's chat template expects."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..inputs import RequestError
from .formats import FORMATS, NO_CALLS, ToolFormat
from .json_values import parse

Message = dict[str, Any]
_REASONING = ("reasoning_content", "reasoning", "thinking")
# Mistral's templates take no other ids.
_SHORT_ID = re.compile("[A-Za-z0-9]{9}")


@dataclass(frozen=True)
class Dialect:
    """How a model writes calls and thoughts, and takes them back. `render` finds it out."""

    tool_format: str = "none"
    reasoning_format: str = "none"
    arguments_as_text: bool = False
    """Whether the template wants a call's arguments as a JSON string, not as a mapping."""
    null_content: bool = False
    """Whether it wants None, not an empty text, as the content beside calls."""

    @property
    def form(self) -> ToolFormat:
        """Harmony's thoughts need its reader, even where tools are off."""
        name = "harmony" if self.reasoning_format == "harmony" else self.tool_format
        return FORMATS.get(name, NO_CALLS)


def parse_messages(text: str) -> list[Any]:
    messages = parse(text, "messages")
    if not isinstance(messages, list) or not messages:
        raise RequestError("messages must be a JSON list of at least one message")
    return messages


def plain_message(
    message: Any, place: str, dialect: Dialect, preprocess: Callable[[str], str] = str
) -> Message:
    """The message with its parts joined. Fields that are null or empty lists are left out."""
    if not isinstance(message, dict):
        raise RequestError(f"{place} must be an object with a role and a content")
    fields = {key: value for key, value in message.items() if value not in (None, [])}
    calls = fields.pop("tool_calls", None)
    if isinstance(parts := fields.get("content"), list):
        fields["content"] = "".join(_text_of(part, f"{place}.content") for part in parts)
    for key, value in fields.items():
        if not isinstance(value, str):
            raise RequestError(f"{place}.{key:.40} is not supported, unless it is a string")
    thought = next(filter(None, map(fields.get, _REASONING)), None)
    if not fields.get("role") or not ("content" in fields or calls or thought):
        raise RequestError(f"{place} needs a role and a content")

    content = fields.get("content", "")
    fields["content"] = preprocess(content) if content else ""
    if thought:
        fields |= dict.fromkeys(_REASONING, preprocess(thought))
    if "tool_call_id" in fields:
        fields["tool_call_id"] = _call_id(fields["tool_call_id"], dialect)
    if calls:
        if fields["role"] != "assistant" or not isinstance(calls, list):
            raise RequestError(f"{place}.tool_calls must be a list, in an assistant's message")
        fields["tool_calls"] = [
            _call(call, f"{place}.tool_calls[{at}]", dialect) for at, call in enumerate(calls)
        ]
        if dialect.null_content and not content:
            fields["content"] = None
    return fields


def _text_of(part: Any, place: str) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind not in (None, "text"):
        raise RequestError(f"{place}: parts of type {kind!s:.40} are not supported, only text")
    if not kind or not isinstance(text := part.get("text"), str):
        raise RequestError(f'{place}: each part must be {{"type": "text", "text": "..."}}')
    return text


def _call(call: Any, place: str, dialect: Dialect) -> dict[str, Any]:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise RequestError(f"{place} needs a function with a name")
    text = function.get("arguments") or "{}"
    if not isinstance(text, str):
        raise RequestError(f"{place}.function.arguments must be a string that holds JSON")
    if not isinstance(arguments := parse(text, f"{place}.function.arguments"), dict):
        raise RequestError(f"{place}.function.arguments must hold a JSON object")
    named = {
        "name": function["name"],
        "arguments": text if dialect.arguments_as_text else arguments,
    }
    known = {"id": _call_id(str(call["id"]), dialect)} if call.get("id") else {}
    return {**known, "type": "function", "function": named}


def _call_id(given: str, dialect: Dialect) -> str:
    if dialect.tool_format != "mistral" or _SHORT_ID.fullmatch(given):
        return given
    return hashlib.sha256(given.encode()).hexdigest()[:9]
