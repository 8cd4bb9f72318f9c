"""A model's chat template, from wherever `transformers` would find it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import TemplateSyntaxError

from tritongen.documents import read_text
from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.render.tokenizer import token_text
from tritongen.runtime.text.chat import ChatTemplate

_FILES = ("additional_chat_templates/default.jinja", "chat_template.jinja")
_CONFIGS = ("tokenizer_config.json", "chat_template.json")


@dataclass(frozen=True)
class Chat:
    template: str | None
    origin: str
    """Where the template is from, or why there is none."""


def find_chat(model: HubModel, given: Path | None) -> Chat:
    """A fault in the model's own template only turns chat off, since `text_input` still works."""
    if given:
        template = read_text(given)
        if fault := _fault(template):
            raise InputError(
                f"{given}{fault}", "give a Jinja chat template, as the hub holds them."
            )
        return Chat(template, str(given))
    for name in (*_FILES, *_CONFIGS):
        if name in _CONFIGS:
            found = _default(model.json(name).get("chat_template"))
        else:
            found = read_text(path) if (path := model.folder / name).is_file() else None
        if found:
            fault = _fault(found)
            return Chat(None, f"{name}{fault}") if fault else Chat(found, name)
    return Chat(None, "the model has no chat template")


def _default(value: Any) -> str | None:
    """A config holds one template, or several by name."""
    if isinstance(value, list):
        value = {str(t.get("name")): t.get("template") for t in value if isinstance(t, dict)}
    if isinstance(value, dict):
        value = value.get("default")
    return value if isinstance(value, str) else None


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
