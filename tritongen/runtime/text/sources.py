"""Where a request's prompts come from: `text_input`, or `messages` through the chat template."""

import json
from pathlib import Path
from typing import Any

from ..chat.json_values import parse
from ..chat.messages import Dialect, parse_messages, plain_message
from ..chat.prompt import Chat, ChatPrompt, Conversation
from ..chat.tools import Tools, read_tools
from ..guides.guide import guide_of
from ..hooks import Hooks
from ..inputs import PromptTooLong, RequestError, Tensors, scalar, string
from ..vocabulary import Vocabulary
from .settings import TextSettings

MAX_MESSAGES = 4096
_CHAT_OPTIONS = ("tools", "chat_template_kwargs", "reasoning_effort")
_TEXTS = ("text_input", "messages", "decoder_text_input", *_CHAT_OPTIONS)

Source = str | ChatPrompt
"""Text that is still to be tokenised, or a chat with its finished ids."""


def text_size(request: Tensors) -> int:
    return sum(len(text) for name in _TEXTS if name in request for text in request[name].flat)


class PromptSources:
    def __init__(self, vocabulary: Vocabulary, settings: TextSettings, folder: Path) -> None:
        self._vocabulary = vocabulary
        self._settings = settings
        self.hooks = Hooks(folder)
        self._dialect = Dialect(**settings.dialect)
        self._chat = Chat(vocabulary, folder, self._dialect, settings.special_tokens)
        # It bounds the time that tokenising takes. Real text has about 4 bytes for each token.
        self._most_bytes = max(2**19, 8 * settings.longest_prompt)

    def read(self, request: Tensors) -> list[Source]:
        """Also passes `decoder_text_input` through the hook, in place."""
        if ("text_input" in request) == ("messages" in request):
            raise RequestError("give either text_input or messages")
        self._check_size(request)
        rows = range(len(request["max_tokens"]))
        for row in rows:
            if text := string(request, "decoder_text_input", row):
                request["decoder_text_input"][row] = self.hooks.preprocess(text).encode()
        if "messages" in request:
            chats = [parse_messages(string(request, "messages", row)) for row in rows]
            if (count := sum(map(len, chats))) > MAX_MESSAGES:
                raise RequestError(f"a request takes at most {MAX_MESSAGES} messages, not {count}")
            return [self._chat_prompt(chats[row], request, row) for row in rows]
        return [self._text(request, row) for row in rows]

    def tokenize(self, sources: list[Source]) -> list[list[int]]:
        """In one call, which `tokenizers` can spread over its threads."""
        texts = iter(self._vocabulary.encode_batch([s for s in sources if isinstance(s, str)]))
        prefix, suffix = self._settings.prefix_ids, self._settings.suffix_ids
        return [
            framed(next(texts), prefix, suffix) if isinstance(s, str) else s.ids for s in sources
        ]

    def _check_size(self, request: Tensors) -> None:
        if (size := text_size(request)) <= self._most_bytes:
            return
        limit = f"A request takes at most {self._most_bytes} bytes of text."
        if len(request["max_tokens"]) > 1:
            raise RequestError(f"{limit} This batch has {size}: send it in parts.")
        raise PromptTooLong.of(f"{size} bytes", self._settings.longest_prompt, limit)

    def _text(self, request: Tensors, row: int) -> Source:
        text = string(request, "text_input", row)
        if text and self._settings.wraps_text_input and not scalar(request, "raw_text", row):
            return self._chat_prompt([{"role": "user", "content": text}], request, row)
        for name in (*_CHAT_OPTIONS, "tool_choice"):
            if name in request and string(request, name, row) not in ("", "auto", "none"):
                raise RequestError(f"{name} needs messages, as text_input has no chat template")
        return self.hooks.preprocess(text) if text else text

    def _chat_prompt(self, chat: list[Any], request: Tensors, row: int) -> ChatPrompt:
        messages = [
            plain_message(message, f"messages[{at}]", self._dialect, self.hooks.preprocess)
            for at, message in enumerate(chat)
        ]
        tools = read_tools(
            string(request, "tools", row),
            string(request, "tool_choice", row),
            bool(scalar(request, "parallel_tool_calls", row, True)),
        )
        variables = parse(
            string(request, "chat_template_kwargs", row) or "{}", "chat_template_kwargs"
        )
        if not isinstance(variables, dict):
            raise RequestError("chat_template_kwargs must be a JSON object")
        if "preprocess" in self.hooks:
            self._show_to_hook(tools, variables, messages)
        effort, guided = string(request, "reasoning_effort", row), guide_of(request, row)
        return self._chat.prompt(
            Conversation(messages, tools, variables, effort, tools.forced or bool(guided))
        )

    def _show_to_hook(self, tools: Tools, variables: Any, messages: list[Any]) -> None:
        """A filter must see all that reaches the prompt. A rewrite would break these, so it can
        only refuse them."""
        others = [{key: m[key] for key in m.keys() & {"name", "tool_calls"}} for m in messages]
        for part in (tools.listed, variables, list(filter(None, others))):
            if part:
                self.hooks.preprocess(json.dumps(part, ensure_ascii=False))


def framed(ids: list[int], prefix: list[int], suffix: list[int]) -> list[int]:
    """`ids` between exactly one prefix and suffix, though the client may have written them."""
    if not ids:
        return ids
    start, end = 0, len(ids)
    while prefix and ids[start : start + len(prefix)] == prefix:
        start += len(prefix)
    if suffix and ids[-len(suffix) :] == suffix:
        end -= len(suffix)
    return prefix + ids[start:end] + suffix if prefix or suffix else ids
