"""A model's chat template, from wherever `transformers` would find it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import TemplateSyntaxError

from tritongen.documents import read_text
from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.render.tokenizer import token_text
from tritongen.runtime.chat.template import ChatTemplate

_FOLDER = "additional_chat_templates"
_CONFIGS = ("tokenizer_config.json", "chat_template.json")


@dataclass(frozen=True)
class Chat:
    template: str | None
    origin: str
    """Where the template is from, or why there is none."""
    tool_template: str | None = None
    """The one for requests with tools, where the model has a second."""


def find_chat(model: HubModel, given: Path | None) -> Chat:
    """A fault in the model's own template only turns chat off, since `text_input` still works."""
    if given:
        template = read_text(given)
        if fault := _fault(template):
            raise InputError(
                f"{given}{fault}", "give a Jinja chat template, as the hub holds them."
            )
        return Chat(template, str(given))
    name, template = _find(model, "default", (f"{_FOLDER}/default.jinja", "chat_template.jinja"))
    if not template:
        return Chat(None, "the model has no chat template")
    if fault := _fault(template):
        return Chat(None, f"{name}{fault}")
    _, for_tools = _find(model, "tool_use", (f"{_FOLDER}/tool_use.jinja",))
    return Chat(template, name, for_tools if for_tools and not _fault(for_tools) else None)


def _find(model: HubModel, variant: str, files: tuple[str, ...]) -> tuple[str, str]:
    """The file that holds a template, and its text. Both are empty if there is none."""
    for name in files:
        if (path := model.folder / name).is_file() and (text := read_text(path)):
            return name, text
    for name in _CONFIGS:
        if text := _variant(model.json(name).get("chat_template"), variant):
            return name, text
    return "", ""


def _variant(value: Any, variant: str) -> str:
    """A config holds one template, or several by name."""
    if isinstance(value, list):
        value = {str(t.get("name")): t.get("template") for t in value if isinstance(t, dict)}
    text = (value if isinstance(value, dict) else {"default": value}).get(variant)
    return text if isinstance(text, str) else ""


def _fault(template: str) -> str:
    try:
        template.encode()
        ChatTemplate(template, {})
    except TemplateSyntaxError as error:
        return f":{error.lineno}: the chat template is not valid Jinja: {error.message}"
    except (UnicodeEncodeError, RecursionError, SyntaxError) as error:
        return f": the chat template cannot be compiled: {error}"
    return "" if "messages" in template else ": the chat template never reads `messages`"


def special_tokens(model: HubModel) -> dict[str, Any]:
    """The variables that `transformers` gives a template, such as `bos_token`."""
    config = model.json("tokenizer_config.json")
    older = model.json("special_tokens_map.json")
    # Only a config from before `added_tokens_decoder` gives way to the separate file.
    merged = {**older, **config} if "added_tokens_decoder" in config else {**config, **older}
    tokens = {key: token_text(value) for key, value in merged.items() if key.endswith("_token")}
    variables: dict[str, Any] = {key: text for key, text in tokens.items() if isinstance(text, str)}
    if isinstance(others := merged.get("additional_special_tokens"), list):
        variables["additional_special_tokens"] = list(map(token_text, others))
    return variables
