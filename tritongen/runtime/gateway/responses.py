"""`/v1/responses`, without stored state: a chat's events as OpenAI's items and their events."""

import asyncio
import itertools
import time
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from .catalog import Catalog
from .errors import ApiError
from .events import End, Event, Events, Reasoning, Text, ToolCall, generate
from .record import current_request
from .replies import Answer, EventStream, Json, encode, json_response
from .responses_request import ResponsesBody, as_chat
from .sampling import chat_prompts
from .validation import parse_json


@dataclass(frozen=True)
class _TextKind:
    """A kind of item that holds a stream of text, and the constant fields of its shapes."""

    id_prefix: str
    item: Json
    part: Json
    text_events: Json


_MESSAGE = _TextKind(
    "msg",
    item={"type": "message", "role": "assistant"},
    part={"type": "output_text", "annotations": [], "logprobs": []},
    text_events={"logprobs": []},
)
_REASONING = _TextKind(
    "rs", item={"type": "reasoning", "summary": []}, part={"type": "reasoning_text"}, text_events={}
)


@dataclass
class _OpenItem:
    kind: _TextKind
    item: Json
    place: Json
    texts: list[str] = field(default_factory=list)


class _Builder:
    """Builds the response from a chat's events, and yields the events that tell of each step."""

    def __init__(self, body: ResponsesBody) -> None:
        self._numbers = itertools.count()
        self._output: list[Json] = []
        self._open: _OpenItem | None = None
        self._begun = False
        self.response: Json = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            **_settings(body),
        }

    def take(self, event: Event) -> Iterator[Json]:
        if not self._begun:
            self._begun = True
            yield self._event("created", response=self.response)
            yield self._event("in_progress", response=self.response)
        match event:
            case Text():
                yield from self._text(_MESSAGE, event.text)
            case Reasoning():
                yield from self._text(_REASONING, event.text)
            case ToolCall():
                yield from self._close("completed")
                yield from self._call(event)
            case End():
                yield from self._end(event.reason)

    def error_event(self, error: ApiError) -> str:
        """The SDKs raise only on an event that also has the field `error`."""
        fields = {"code": error.code, "message": str(error), "param": error.param, **error.body()}
        return _framed({"type": "error", "sequence_number": next(self._numbers), **fields})

    def _event(self, name: str, /, **fields: Any) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}

    def _text(self, kind: _TextKind, text: str) -> Iterator[Json]:
        if not self._open or self._open.kind is not kind:
            yield from self._close("completed")
            item = {"id": _new_id(kind.id_prefix), **kind.item}
            place = {"item_id": item["id"], "output_index": len(self._output), "content_index": 0}
            self._open = _OpenItem(kind, item, place)
            yield self._added({**item, "content": []})
            yield self._event("content_part.added", **place, part={**kind.part, "text": ""})
        if text:
            self._open.texts.append(text)
            name = f"{kind.part['type']}.delta"
            yield self._event(name, **self._open.place, delta=text, **kind.text_events)

    def _close(self, status: str) -> Iterator[Json]:
        if not (closed := self._open):
            return
        self._open, kind, text = None, closed.kind, "".join(closed.texts)
        part = {**kind.part, "text": text}
        yield self._event(f"{part['type']}.done", **closed.place, text=text, **kind.text_events)
        yield self._event("content_part.done", **closed.place, part=part)
        yield self._done({**closed.item, "content": [part], "status": status})

    def _call(self, call: ToolCall) -> Iterator[Json]:
        item = {"id": _new_id("fc"), "type": "function_call", "call_id": call.id, "name": call.name}
        place = {"item_id": item["id"], "output_index": len(self._output)}
        arguments = call.arguments
        yield self._added({**item, "arguments": ""})
        yield self._event("function_call_arguments.delta", **place, delta=arguments)
        yield self._event(
            "function_call_arguments.done", **place, name=call.name, arguments=arguments
        )
        yield self._done({**item, "arguments": arguments, "status": "completed"})

    def _added(self, item: Json) -> Json:
        item = {**item, "status": "in_progress"}
        return self._event("output_item.added", output_index=len(self._output), item=item)

    def _done(self, item: Json) -> Json:
        self._output.append(item)
        return self._event("output_item.done", output_index=len(self._output) - 1, item=item)

    def _end(self, reason: str) -> Iterator[Json]:
        status = "incomplete" if reason == "length" else "completed"
        if status == "completed" and reason != "tool_calls":
            # An empty answer is still an answer.
            yield from self._text(_MESSAGE, "")
        yield from self._close(status)
        self.response = {
            **self.response,
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if reason == "length" else None,
            "output": self._output,
            "usage": _usage(),
        }
        yield self._event(status, response=self.response)


async def respond(catalog: Catalog, data: bytes) -> Answer:
    body = await parse_json(ResponsesBody, data)
    chat = await asyncio.to_thread(as_chat, body)
    model = await catalog.choose(body.model, "text")
    events, builder = generate(model, chat_prompts(chat, model.description)), _Builder(body)
    if body.stream:
        return EventStream(_stream(events, builder), builder.error_event)
    async for _ in _stream(events, builder):
        pass
    return json_response(builder.response)


async def _stream(events: Events, builder: _Builder) -> AsyncGenerator[str, None]:
    async with aclosing(events):
        async for group in events:
            yield "".join([_framed(told) for event in group for told in builder.take(event)])


def _framed(event: Json) -> str:
    return f"event: {event['type']}\ndata: {encode(event)}\n\n"


def _settings(body: ResponsesBody) -> Json:
    """A response repeats what was asked for."""
    as_given = {"model", "instructions", "max_output_tokens", "temperature", "top_p", "metadata"}
    return {
        **body.model_dump(include=as_given | {"tools", "parallel_tool_calls", "reasoning"}),
        "tool_choice": body.tool_choice,
        "text": body.text.model_dump(by_alias=True, exclude_none=True),
        "truncation": "disabled",
    }


def _usage() -> Json:
    record = current_request.get()
    return {
        "input_tokens": record.prompt_tokens,
        # The schema requires these, and the engine does not report its reuse of the KV cache.
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": record.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": record.reasoning_tokens},
        "total_tokens": record.prompt_tokens + record.completion_tokens,
    }


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
