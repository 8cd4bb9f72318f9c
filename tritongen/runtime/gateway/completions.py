"""`/v1/chat/completions` and `/v1/completions`: choices in OpenAI's shapes, whole or streamed."""

import codecs
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any

from .catalog import Catalog
from .choices import Choices, Delta
from .replies import Answer, Json, json_response
from .sampling import chat_requests, completion_requests
from .schemas import ChatBody, CompletionBody, TextBody, parse_json

# OpenAI's value for a token that has no chance. JSON has no infinity.
_LOWEST_LOG_PROB = -9999.0
_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class _ChatFormat:
    id_prefix, whole, chunk = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, body: ChatBody) -> None:
        self._body = body
        self._begun: set[int] = set()

    def choices(self, delta: Delta) -> Iterator[Json]:
        log_probs = self._log_probs(delta) if self._body.logprobs else None
        if not self._body.stream:
            message = {"role": "assistant", "content": delta.text, "refusal": None}
            yield _choice(delta.index, log_probs, delta.finish_reason, message=message)
            return
        if delta.index not in self._begun:
            self._begun.add(delta.index)
            yield _choice(delta.index, None, None, delta={"role": "assistant", "content": ""})
        if delta.text or delta.tokens:
            yield _choice(delta.index, log_probs, None, delta={"content": delta.text})
        if delta.finish_reason:
            yield _choice(delta.index, None, delta.finish_reason, delta={})

    def _log_probs(self, delta: Delta) -> Json:
        entries = [
            {"token": _spelling(token), "logprob": _log_prob(token), "bytes": token["bytes"]}
            for token in delta.tokens
        ]
        top = self._body.top_logprobs
        return {"content": [{**e, "top_logprobs": [e] * top} for e in entries], "refusal": None}


class _CompletionFormat:
    id_prefix, whole, chunk = "cmpl", "text_completion", "text_completion"

    def __init__(self, body: CompletionBody) -> None:
        self._body = body
        prompts = [prompt for prompt in body.prompt for _ in range(body.n)]
        self._echoes = dict(enumerate(prompts)) if body.echo else {}
        self._offsets = [len(prompt) for prompt in prompts]
        self._decoders: defaultdict[int, Any] = defaultdict(lambda: _Utf8Decoder("replace"))

    def choices(self, delta: Delta) -> Iterator[Json]:
        log_probs = None if self._body.logprobs is None else self._log_probs(delta)
        text = self._echoes.pop(delta.index, "") + delta.text
        yield _choice(delta.index, log_probs, delta.finish_reason, text=text)

    def _log_probs(self, delta: Delta) -> Json:
        offsets = []
        for token in delta.tokens:
            offsets.append(self._offsets[delta.index])
            text = self._decoders[delta.index].decode(bytes(token["bytes"]))
            self._offsets[delta.index] += len(text)
        top = [{_spelling(token): _log_prob(token)} for token in delta.tokens]
        return {
            "tokens": [_spelling(token) for token in delta.tokens],
            "token_logprobs": [_log_prob(token) for token in delta.tokens],
            "top_logprobs": top if self._body.logprobs else None,
            "text_offset": offsets,
        }


async def chat(catalog: Catalog, data: bytes) -> Answer:
    body = parse_json(ChatBody, data)
    deployment = await catalog.choose(body.model, "text")
    choices = Choices(deployment, chat_requests(body, deployment))
    return await _answer(body, choices, _ChatFormat(body))


async def complete(catalog: Catalog, data: bytes) -> Answer:
    body = parse_json(CompletionBody, data)
    deployment = await catalog.choose(body.model, "text")
    choices = Choices(deployment, completion_requests(body, deployment))
    return await _answer(body, choices, _CompletionFormat(body))


async def _answer(
    body: TextBody, choices: Choices, form: _ChatFormat | _CompletionFormat
) -> Answer:
    head = {
        "id": f"{form.id_prefix}-{uuid.uuid4().hex}",
        "object": form.chunk if body.stream else form.whole,
        "created": int(time.time()),
        "model": body.model,
    }

    def usage() -> Json:
        prompt = sum(choices.prompt_tokens[:: body.n])
        return {
            "prompt_tokens": prompt,
            "completion_tokens": choices.completion_tokens,
            "total_tokens": prompt + choices.completion_tokens,
        }

    async def events() -> AsyncGenerator[list[Json], None]:
        counts = body.stream_options.include_usage
        chunk = {**head, "usage": None} if counts else head
        async with aclosing(choices.deltas()) as arrivals:
            async for deltas in arrivals:
                yield [{**chunk, "choices": [c]} for delta in deltas for c in form.choices(delta)]
        if counts:
            yield [{**head, "choices": [], "usage": usage()}]

    if body.stream:
        return events()
    # Without `stream`, each choice is one response.
    whole = [delta async for deltas in choices.deltas() for delta in deltas]
    listed = [c for delta in sorted(whole, key=lambda d: d.index) for c in form.choices(delta)]
    return json_response({**head, "choices": listed, "usage": usage()})


def _choice(index: int, log_probs: Json | None, finish_reason: str | None, **content: Any) -> Json:
    return {"index": index, **content, "logprobs": log_probs, "finish_reason": finish_reason}


def _spelling(token: Json) -> str:
    return bytes(token["bytes"]).decode(errors="backslashreplace")


def _log_prob(token: Json) -> float:
    value: float = token["logprob"]
    return max(value, _LOWEST_LOG_PROB)
