"""Sending an answer, whole or as server-sent events, for as long as its client is there."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .errors import ApiError, client_left, unavailable, unexpected
from .record import current_request

Json = dict[str, Any]

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
_ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}}
# ASCII only: some clients split events at every Unicode line separator.
encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EventStream:
    events: AsyncGenerator[str, None]
    """Server-sent events, joined where they are ready together."""
    error_event: Callable[[ApiError], str]


Answer = Response | EventStream


def json_response(content: Json, status: int = 200) -> Response:
    return Response(encode(content), status, media_type="application/json")


def error_response(error: ApiError) -> Response:
    current_request.get().error = error
    response = json_response(error.body(), error.status)
    response.headers.update(_ERROR_HEADERS.get(error.status, {}))
    return response


class CancellableResponse(Response):
    """Does the work while it is being sent, so that a client that leaves cancels it.

    Starlette's own responses would notice that only in a stream, and only at the next chunk.
    """

    def __init__(self, work: Callable[[], Awaitable[Answer]], cut_off: asyncio.Event) -> None:
        """The request's body must have been read. `cut_off` ends the reply with an error."""
        super().__init__()
        self._work = work
        self._cut_off = cut_off
        self._stream: EventStream | None = None
        """The stream, once it has begun."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.create_task(self._answer(scope, receive, send))
        leaving = asyncio.ensure_future(receive())
        stopping = asyncio.create_task(self._cut_off.wait())
        tasks: list[asyncio.Future[Any]] = [answering, leaving, stopping]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
            elif leaving.done():
                current_request.get().error = client_left()
            else:
                answering.cancel()
                raise unavailable("the gateway stopped before the reply was complete")
        except Exception as failure:
            error = current_request.get().error = _as_api_error(failure)
            if self._stream:
                await send(_body(self._stream.error_event(error), more=False))
            else:
                await error_response(error)(scope, receive, send)
        finally:
            for task in tasks:
                task.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = await self._work()
        if isinstance(answer, Response):
            await answer(scope, receive, send)
            return
        async with aclosing(answer.events) as events:
            async for text in events:
                # Not before the first event, so that a refusal has its own status.
                if not self._stream:
                    start = {"type": "http.response.start", "status": 200}
                    await send({**start, "headers": _STREAM_HEADERS})
                    self._stream = answer
                await send(_body(text, more=True))
        await send(_body("", more=False))


def _body(text: str, more: bool) -> Json:
    return {"type": "http.response.body", "body": text.encode(), "more_body": more}


def _as_api_error(failure: Exception) -> ApiError:
    if isinstance(failure, ApiError):
        return failure
    log.error("request %s failed", current_request.get().id, exc_info=failure)
    return unexpected(failure)
