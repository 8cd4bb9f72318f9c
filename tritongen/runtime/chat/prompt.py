"""A chat's prompt. Whatever the template would leave out of it is refused."""

import re
import secrets
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..inputs import RequestError
from ..vocabulary import Vocabulary
from .encoder import ChatEncoder
from .formats import HARMONY_ANSWER, THOUGHTS
from .messages import Dialect, Message
from .template import TEMPLATE_FILE, TOOL_TEMPLATE_FILE, ChatTemplate
from .tools import Tools

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
# Qwen's and DeepSeek's names for the variable that turns thinking on and off.
_SWITCHES = ("enable_thinking", "thinking")
_TRACER = str(10**24 + secrets.randbelow(10**24))


@dataclass(frozen=True)
class Conversation:
    messages: list[Message]
    tools: Tools
    variables: Mapping[str, Any]
    effort: str = ""
    guided: bool = False
    """A guide applies from the reply's first token, so the model cannot think first."""


@dataclass(frozen=True)
class ChatPrompt:
    ids: list[int]
    tools: Tools
    opens_thought: bool


class Chat:
    def __init__(
        self, vocabulary: Vocabulary, folder: Path, dialect: Dialect, tokens: Mapping[str, Any]
    ) -> None:
        @cache
        def encoder(name: str) -> ChatEncoder | None:
            if not (path := folder / name).is_file():
                return None
            return ChatEncoder(vocabulary, ChatTemplate(path.read_text(encoding="utf-8"), tokens))

        self._encoder = encoder
        self._dialect = dialect

    def prompt(self, chat: Conversation) -> ChatPrompt:
        tools = chat.tools.listed
        if tools and self._dialect.tool_format == "none":
            raise RequestError(
                "tools are not supported: this model's chat template has no known format for "
                "calls. Render with --chat-template FILE. If the template does show the tools, "
                "name their format with --set tool_format=FORMAT."
            )
        encoder = (self._encoder(TOOL_TEMPLATE_FILE) if tools else None) or self._encoder(
            TEMPLATE_FILE
        )
        if not encoder:
            raise RequestError(
                "This model has no chat template, so it cannot take messages. Send text_input, or "
                "render again with --chat-template FILE."
            )
        template = encoder.template
        messages = chat.messages
        if not template.reads("developer"):
            messages = [
                {**m, "role": "system"} if m["role"] == "developer" else m for m in messages
            ]
        variables = {
            **self._variables(chat, template),
            "messages": messages,
            "tools": tools or None,
        }
        text = encoder.render(variables)
        _refuse_losses(template, variables)
        text += self._without_thinking(chat, template, text)
        if not (ids := encoder.encode(text)):
            raise RequestError("The chat template makes an empty prompt of these messages")
        opener = THOUGHTS.get(self._dialect.reasoning_format, ("",))[0]
        return ChatPrompt(ids, chat.tools, bool(opener) and text.rstrip().endswith(opener))

    def _variables(self, chat: Conversation, template: ChatTemplate) -> dict[str, Any]:
        variables, thinks = dict(chat.variables), self._dialect.reasoning_format != "none"
        for name, value in variables.items():
            if name in template.reserved or name.endswith(("_token", "_tokens")):
                raise RequestError(f"chat_template_kwargs may not set {name:.80}")
            if not (template.reads(name) or (name in _SWITCHES and (thinks or not value))):
                raise RequestError(f"chat_template_kwargs: the template never reads {name:.80}")
        if chat.guided and thinks and any(map(variables.get, _SWITCHES)):
            raise RequestError("thinking cannot be on with a forced tool call or a response format")
        if chat.effort and chat.effort not in _EFFORTS:
            raise RequestError(f"reasoning_effort must be one of {', '.join(_EFFORTS)}")
        if chat.effort not in ("", "none"):
            if not (thinks or template.reads("reasoning_effort")):
                raise RequestError("reasoning_effort is not supported: this model does not reason")
            variables.setdefault("reasoning_effort", chat.effort)
        if thinks and (chat.effort or _forbids_thinking(chat)):
            on = not _forbids_thinking(chat)
            variables = dict.fromkeys(_SWITCHES, on) | variables
        return variables

    def _without_thinking(self, chat: Conversation, template: ChatTemplate, text: str) -> str:
        """What to add to the prompt where the template itself has not turned thinking off."""
        name = self._dialect.reasoning_format
        if name == "none" or not _forbids_thinking(chat):
            return ""
        if name == "harmony":
            # Without a guide, a call needs a header of the model's own.
            return "" if chat.tools.listed and not chat.guided else HARMONY_ANSWER
        opener, closer = THOUGHTS[name]
        if text.rstrip().endswith(opener):
            return f"\n{closer}\n\n"
        is_off = chat.guided or text.rstrip().endswith(closer) or template.reads(_SWITCHES[0])
        return "" if is_off else f"{opener}\n\n{closer}\n\n"


def _forbids_thinking(chat: Conversation) -> bool:
    switched_off = any(not chat.variables.get(name, True) for name in _SWITCHES)
    return chat.guided or chat.effort == "none" or switched_off


def _refuse_losses(template: ChatTemplate, variables: Mapping[str, Any]) -> None:
    """Renders the chat again with a tracer on each part, and looks for all of them."""
    traced = deepcopy({key: variables[key] for key in ("messages", "tools")})
    places: list[str] = []
    for place, holder, key in _parts(traced["messages"], traced["tools"] or []):
        holder[key] += f"{_TRACER}{len(places)}x"
        places.append(place)
    found = set(re.findall(rf"{_TRACER}(\d+)x", template.render({**variables, **traced})))
    for number, place in enumerate(places):
        if str(number) not in found:
            raise RequestError(
                f"This model's chat template would leave {place} out of the prompt. Leave it out, "
                "or render with another template: --chat-template FILE."
            )


def _parts(messages: list[Message], tools: list[Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Not the model's own thoughts and its words beside calls, which templates drop by design."""
    for at, tool in enumerate(tools):
        yield f"tools[{at}]", tool["function"], "name"
    for at, message in enumerate(messages):
        for number, call in enumerate(message.get("tool_calls", ())):
            yield f"messages[{at}].tool_calls[{number}]", call["function"], "name"
        if message["content"] and "tool_calls" not in message:
            yield f"messages[{at}], of role {message['role']:.40},", message, "content"
