"""Every request gets an id, one line in the log and its place in the metrics."""

import json
import logging
import re
import uuid
from collections.abc import Collection
from datetime import datetime, timezone

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import metrics
from .record import RequestRecord, current_request

_SANE_ID = re.compile(r"[A-Za-z0-9_.:/+=-]{1,128}")
# Supervisors and scrapers would fill the log.
_QUIET_ROUTES = ("/health", "/health/live", "/metrics")
# Other errors' messages can quote a prompt or a reply.
_CODES_WITH_LOGGED_MESSAGE = ("engine_unavailable",)

log = logging.getLogger(__name__)


class Monitoring:
    def __init__(self, app: ASGIApp, routes: Collection[str]) -> None:
        self._app = app
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("x-request-id", "")
        record = RequestRecord(given if _SANE_ID.fullmatch(given) else uuid.uuid4().hex)
        current_request.set(record)
        status = 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", record.id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            route = scope["path"] if scope["path"] in self._routes else "other"
            if route not in _QUIET_ROUTES or status != 200:
                _report(record, route, status)


def _report(record: RequestRecord, route: str, status: int) -> None:
    """A stream that failed after it began is reported with its error's status, and not as 200."""
    error = record.error
    status, code = (error.status, error.code or error.type) if error else (status, "")
    metrics.count(record, route, status, code)
    line = {
        "time": datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
        "id": record.id,
        "route": route,
        "model": record.model or None,
        "status": status,
        "code": code or None,
        "prompt_tokens": record.prompt_tokens,
        "completion_tokens": record.completion_tokens,
        "first_token_s": record.first_token_s and round(record.first_token_s, 4),
        "duration_s": round(record.elapsed_s, 4),
    }
    if code in _CODES_WITH_LOGGED_MESSAGE:
        line["message"] = str(error)
    log.info("%s", json.dumps(line))
