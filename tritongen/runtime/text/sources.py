"""Where a request's prompts come from: `text_input`, or `messages` through the chat template."""

from functools import cached_property
from pathlib import Path
from typing import Any

from ..inputs import PromptTooLong, RequestError, Tensors, scalar, string
from ..vocabulary import Vocabulary
from .chat import TEMPLATE_FILE, parse_messages, plain_message
from .chat_encoder import ChatEncoder
from .settings import TextSettings

MAX_MESSAGES = 4096
_TEXTS = ("text_input", "messages", "decoder_text_input")

Source = str | list[int]
"""Text that is still to be tokenised, or a chat's finished ids."""


class PromptSources:
    def __init__(self, vocabulary: Vocabulary, settings: TextSettings, folder: Path) -> None:
        self._vocabulary = vocabulary
        self._settings = settings
        self._template = folder / TEMPLATE_FILE
        # It bounds the time that tokenising takes. Real text has about 4 bytes for each token.
        self._most_bytes = max(2**19, 8 * settings.longest_prompt)

    def read(self, request: Tensors) -> list[Source]:
        if ("text_input" in request) == ("messages" in request):
            raise RequestError("give either text_input or messages")
        self._check_size(request)
        rows = range(len(request["max_tokens"]))
        if "messages" in request:
            chats = [parse_messages(string(request, "messages", row)) for row in rows]
            if (count := sum(map(len, chats))) > MAX_MESSAGES:
                raise RequestError(f"a request takes at most {MAX_MESSAGES} messages, not {count}")
            return [self._chat_ids(chat) for chat in chats]
        return [self._text(request, row) for row in rows]

    def tokenize(self, sources: list[Source]) -> list[list[int]]:
        """In one call, which `tokenizers` can spread over its threads."""
        texts = iter(self._vocabulary.encode_batch([s for s in sources if isinstance(s, str)]))
        prefix, suffix = self._settings.prefix_ids, self._settings.suffix_ids
        return [framed(next(texts), prefix, suffix) if isinstance(s, str) else s for s in sources]

    def _check_size(self, request: Tensors) -> None:
        size = sum(len(text) for name in _TEXTS if name in request for text in request[name].flat)
        if size <= self._most_bytes:
            return
        limit = f"A request takes at most {self._most_bytes} bytes of text."
        if len(request["max_tokens"]) > 1:
            raise RequestError(f"{limit} This batch has {size}: send it in parts.")
        raise PromptTooLong.of(f"{size} bytes", self._settings.longest_prompt, limit)

    def _text(self, request: Tensors, row: int) -> Source:
        text = string(request, "text_input", row)
        if text and self._settings.wraps_text_input and not scalar(request, "raw_text", row):
            return self._chat_ids([{"role": "user", "content": text}])
        return text

    def _chat_ids(self, chat: list[Any]) -> list[int]:
        encoder = self._chat
        ids = encoder.encode([plain_message(m, f"messages[{at}]") for at, m in enumerate(chat)])
        if not ids:
            raise RequestError("The chat template makes an empty prompt of these messages")
        return ids

    @cached_property
    def _chat(self) -> ChatEncoder:
        if not self._template.is_file():
            raise RequestError(
                "This model has no chat template, so it cannot take messages. Send text_input, or "
                "render again with --chat-template FILE."
            )
        source = self._template.read_text(encoding="utf-8")
        return ChatEncoder(self._vocabulary, source, self._settings.special_tokens)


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
