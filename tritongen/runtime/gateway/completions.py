"""`/v1/chat/completions` and `/v1/completions`: events in OpenAI's shapes, whole or streamed."""

import codecs
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from .catalog import Catalog
from .errors import ApiError
from .events import Choice, End, Event, Events, Reasoning, Text, Token, ToolCall, fold, generate
from .record import current_request
from .replies import Answer, EventStream, Json, encode, json_response
from .sampling import chat_prompts, completion_prompts
from .schemas import ChatBody, CompletionBody, TextBody
from .validation import parse_json

# OpenAI's value for a token that has no chance. JSON has no infinity.
_LOWEST_LOG_PROB = -9999.0
_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class _ChatFormat:
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, body: ChatBody) -> None:
        self._body = body
        self._begun = False
        self._calls: Counter[int] = Counter()

    def whole(self, index: int, choice: Choice) -> Json:
        message: Json = {"role": "assistant", "content": choice.text, "refusal": None}
        if choice.reasoning:
            message |= _reasoning(choice.reasoning)
        if choice.calls:
            message |= {"content": choice.text or None, "tool_calls": [*map(_call, choice.calls)]}
        return _choice(index, self._log_probs(choice.tokens), choice.finish_reason, message=message)

    def chunks(self, event: Event) -> Iterator[Json]:
        if not self._begun:
            self._begun = True
            # The SDK's stream helper fails unless the choices begin in their order.
            for index in range(self._body.n):
                yield _choice(index, delta={"role": "assistant", "content": ""})
        index = event.choice
        match event:
            case Text():
                yield _choice(index, self._log_probs(event.tokens), delta={"content": event.text})
            case Reasoning():
                yield _choice(index, delta=_reasoning(event.text))
            case ToolCall():
                call = {"index": self._calls[index], **_call(event)}
                self._calls[index] += 1
                yield _choice(index, delta={"tool_calls": [call]})
            case End():
                yield _choice(index, None, event.reason, delta={})

    def _log_probs(self, tokens: Sequence[Token]) -> Json | None:
        if not self._body.logprobs:
            return None
        entries = [
            {"token": _token_text(token), "logprob": _log_prob(token), "bytes": token["bytes"]}
            for token in tokens
        ]
        top = self._body.top_logprobs
        return {"content": [{**e, "top_logprobs": [e] * top} for e in entries], "refusal": None}


class _CompletionFormat:
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, body: CompletionBody) -> None:
        self._body = body
        prompts = [prompt for prompt in body.prompt for _ in range(body.n)]
        self._echoes = dict(enumerate(prompts)) if body.echo else {}
        self._offsets = [len(prompt) for prompt in prompts]
        self._decoders: defaultdict[int, Any] = defaultdict(lambda: _Utf8Decoder("replace"))

    def whole(self, index: int, choice: Choice) -> Json:
        return self._next_part(index, choice.text, choice.tokens, choice.finish_reason)

    def chunks(self, event: Event) -> Iterator[Json]:
        """A raw prompt's reply is not split into reasoning and calls."""
        if isinstance(event, Text):
            yield self._next_part(event.choice, event.text, event.tokens, None)
        elif isinstance(event, End):
            yield self._next_part(event.choice, "", (), event.reason)

    def _next_part(
        self, index: int, text: str, tokens: Sequence[Token], reason: str | None
    ) -> Json:
        log_probs = None if self._body.logprobs is None else self._log_probs(index, tokens)
        return _choice(index, log_probs, reason, text=self._echoes.pop(index, "") + text)

    def _log_probs(self, index: int, tokens: Sequence[Token]) -> Json:
        offsets = []
        for token in tokens:
            offsets.append(self._offsets[index])
            self._offsets[index] += len(self._decoders[index].decode(bytes(token["bytes"])))
        top = [{_token_text(token): _log_prob(token)} for token in tokens]
        return {
            "tokens": [_token_text(token) for token in tokens],
            "token_logprobs": [_log_prob(token) for token in tokens],
            "top_logprobs": top if self._body.logprobs else None,
            "text_offset": offsets,
        }


_Format = _ChatFormat | _CompletionFormat


async def chat(catalog: Catalog, data: bytes) -> Answer:
    body = await parse_json(ChatBody, data)
    model = await catalog.choose(body.model, "text")
    events = generate(model, chat_prompts(body, model.description))
    return await _answer(body, events, _ChatFormat(body))


async def complete(catalog: Catalog, data: bytes) -> Answer:
    body = await parse_json(CompletionBody, data)
    model = await catalog.choose(body.model, "text")
    events = generate(model, completion_prompts(body, model.description))
    return await _answer(body, events, _CompletionFormat(body))


async def _answer(body: TextBody, events: Events, form: _Format) -> Answer:
    head = {
        "id": f"{form.id_prefix}-{uuid.uuid4().hex}",
        "object": form.chunk_object if body.stream else form.whole_object,
        "created": int(time.time()),
        "model": body.model,
    }
    if body.stream:
        chunks = _stream(head, events, form, body.stream_options.include_usage)
        return EventStream(chunks, _error_event)
    choices = [form.whole(*numbered) for numbered in enumerate(await fold(events))]
    return json_response({**head, "choices": choices, "usage": _usage()})


async def _stream(
    head: Json, events: Events, form: _Format, with_usage: bool
) -> AsyncGenerator[str, None]:
    # Every chunk begins the same, which is encoded once.
    opening = encode({**head, "usage": None} if with_usage else head).removesuffix("}")
    async with aclosing(events):
        async for group in events:
            choices = [encode(choice) for event in group for choice in form.chunks(event)]
            yield "".join([f'data: {opening},"choices":[{choice}]}}\n\n' for choice in choices])
    usage = f"data: {encode({**head, 'choices': [], 'usage': _usage()})}\n\n" if with_usage else ""
    yield f"{usage}data: [DONE]\n\n"


def _error_event(error: ApiError) -> str:
    return f"data: {encode(error.body())}\n\n"


def _usage() -> Json:
    record = current_request.get()
    return {
        "prompt_tokens": record.prompt_tokens,
        "completion_tokens": record.completion_tokens,
        "total_tokens": record.prompt_tokens + record.completion_tokens,
        "completion_tokens_details": {"reasoning_tokens": record.reasoning_tokens},
    }


def _choice(
    index: int, log_probs: Json | None = None, finish_reason: str | None = None, **content: Any
) -> Json:
    return {"index": index, **content, "logprobs": log_probs, "finish_reason": finish_reason}


def _reasoning(text: str) -> Json:
    """vLLM's clients read one name, and SGLang's and DeepSeek's the other."""
    return {"reasoning": text, "reasoning_content": text}


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _token_text(token: Token) -> str:
    return bytes(token["bytes"]).decode(errors="backslashreplace")


def _log_prob(token: Token) -> float:
    value: float = token["logprob"]
    return max(value, _LOWEST_LOG_PROB)
