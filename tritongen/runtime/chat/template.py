"""A model's chat template, run as `transformers` runs it."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from ..inputs import RequestError

TEMPLATE_FILE = "chat_template.jinja"
TOOL_TEMPLATE_FILE = "tool_use.jinja"
"""A second template, which some models have for requests with tools."""
_OWN_VARIABLES = {"messages": None, "tools": None, "add_generation_prompt": True}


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
        self.source = source
        self.reserved = {*environment.globals, *variables, *functions, *_OWN_VARIABLES}
        """The names that a request may not set."""

    def reads(self, name: str) -> bool:
        return bool(re.search(rf"\b{re.escape(name)}\b", self.source))

    def render(self, variables: Mapping[str, Any]) -> str:
        try:
            return self._template.render({**_OWN_VARIABLES, "documents": None, **variables})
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
