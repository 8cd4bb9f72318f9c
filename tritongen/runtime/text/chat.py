"""OpenAI messages, turned into a prompt by the model's chat template as `transformers` does it."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from ..inputs import RequestError

TEMPLATE_FILE = "chat_template.jinja"
Message = dict[str, str]


def parse_messages(text: str) -> list[Any]:
    try:
        messages = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"messages is not valid JSON: {error}") from None
    if not isinstance(messages, list) or not messages:
        raise RequestError("messages must be a JSON list of at least one message")
    return messages


def plain_message(message: Any, place: str) -> Message:
    """The message with text for every value. Fields that are null or empty lists are left out."""
    if not isinstance(message, dict):
        raise RequestError(f"{place} must be an object with a role and a content")
    fields = {key: value for key, value in message.items() if value not in (None, [])}
    if isinstance(parts := fields.get("content"), list):
        fields["content"] = "".join(_text_of(part, f"{place}.content") for part in parts)
    for key, value in fields.items():
        if not isinstance(value, str):
            raise RequestError(f"{place}.{key:.40} is not supported, unless it is a string")
    if not fields.get("role") or "content" not in fields:
        raise RequestError(f"{place} needs a role and a content")
    try:
        "".join([*fields, *fields.values()]).encode()
    except UnicodeEncodeError:
        raise RequestError(f"{place} holds half of a surrogate pair") from None
    return fields


def _text_of(part: Any, place: str) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind not in (None, "text"):
        raise RequestError(f"{place}: parts of type {kind!s:.40} are not supported, only text")
    if not kind or not isinstance(text := part.get("text"), str):
        raise RequestError(f'{place}: each part must be {{"type": "text", "text": "..."}}')
    return text


class ChatTemplate:
    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        """Raises Jinja's `TemplateSyntaxError`. The variables are the special tokens."""
        # Imported here, so that a model that never gets a chat does not pay for Jinja.
        from jinja2.ext import Extension
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        class GenerationTag(Extension):
            """`{% generation %}` marks the assistant's text for training, and changes no text."""

            tags = {"generation"}  # noqa: RUF012

            def parse(self, parser: Any) -> Any:
                next(parser.stream)
                return parser.parse_statements(("name:endgeneration",), drop_needle=True)

        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", GenerationTag],
        )
        environment.filters["tojson"] = _to_json
        functions = {"raise_exception": _refuse, "strftime_now": _now}
        self._template = environment.from_string(source, {**variables, **functions})

    def render(self, messages: list[Message]) -> str:
        try:
            return self._template.render(
                messages=messages, add_generation_prompt=True, tools=None, documents=None
            )
        except RequestError:
            raise
        except Exception as error:  # A template is a program, and can raise anything.
            raise RequestError(f"The chat template failed on these messages: {error}") from None


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter sorts keys and escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _refuse(message: str) -> NoReturn:
    raise RequestError(f"The chat template refuses these messages: {message!s:.500}")


def _now(layout: str) -> str:
    return datetime.now().strftime(layout)
