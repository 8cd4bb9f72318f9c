"""Sending an answer, whole or as server-sent events, for as long as its client is there."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .errors import ApiError, unavailable, unexpected

Json = dict[str, Any]
Answer = Response | AsyncGenerator[list[Json], None]
"""A whole response, or events in the groups that are ready together."""

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
# ASCII only: some clients split events at every Unicode line separator.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode

log = logging.getLogger(__name__)


def json_response(content: Json, status: int = 200) -> Response:
    return Response(_encode(content), status, media_type="application/json")


def error_response(error: ApiError) -> Response:
    return json_response(error.body(), error.status)


class CancellableResponse(Response):
    """Does the work while it is being sent, so that a client that leaves cancels it.

    Starlette's own responses would notice that only in a stream, and only at the next chunk.
    """

    def __init__(self, work: Callable[[], Awaitable[Answer]], cut_off: asyncio.Event) -> None:
        """The request's body must have been read. `cut_off` ends the reply with an error."""
        super().__init__()
        self._work = work
        self._cut_off = cut_off
        self._streaming = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.create_task(self._answer(scope, receive, send))
        leaving = asyncio.ensure_future(receive())
        stopping = asyncio.create_task(self._cut_off.wait())
        tasks: list[asyncio.Future[Any]] = [answering, leaving, stopping]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
            elif not leaving.done():
                answering.cancel()
                raise unavailable("the gateway stopped before the reply was complete")
        except Exception as failure:
            error = _as_api_error(failure)
            if self._streaming:
                await _send_events(send, [_encode(error.body())], more=False)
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
        async with aclosing(answer):
            async for events in answer:
                # Not before the first event, so that a refusal has its own status.
                if not self._streaming:
                    start = {"type": "http.response.start", "status": 200}
                    await send({**start, "headers": _STREAM_HEADERS})
                    self._streaming = True
                await _send_events(send, list(map(_encode, events)), more=True)
        await _send_events(send, ["[DONE]"], more=False)


async def _send_events(send: Send, events: list[str], more: bool) -> None:
    body = "".join(f"data: {event}\n\n" for event in events).encode()
    await send({"type": "http.response.body", "body": body, "more_body": more})


def _as_api_error(failure: Exception) -> ApiError:
    if isinstance(failure, ApiError):
        return failure
    log.error("a request failed", exc_info=failure)
    return unexpected(failure)
