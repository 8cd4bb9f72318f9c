"""The routes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from . import completions, metrics, responses
from .admission import is_authorized
from .catalog import Catalog
from .deployments import ListedModel
from .errors import ApiError, client_left, unavailable, unexpected
from .health import HealthMonitor
from .replies import Answer, CancellableResponse, Json, error_response, json_response
from .transcriptions import Upload, read_upload, transcribe

_Route = Callable[[Request], Awaitable[Response]]


def create_app(catalog: Catalog, keys: Sequence[str], cut_off: asyncio.Event) -> FastAPI:
    app = FastAPI(openapi_url=None)
    for kind in (ApiError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _in_openai_shape)
    monitor = HealthMonitor(catalog)
    started = int(time.time())

    def text_route(answer: Callable[[Catalog, bytes], Awaitable[Answer]]) -> _Route:
        async def route(request: Request) -> Response:
            return CancellableResponse(partial(answer, catalog, await request.body()), cut_off)

        return route

    def audio_route(task: str) -> _Route:
        async def answer(request: Request, upload: Upload) -> Answer:
            try:
                return await transcribe(catalog, upload, task)
            finally:
                await request.close()

        async def route(request: Request) -> Response:
            try:
                upload = await read_upload(request)
            except ApiError:
                await request.close()
                raise
            return CancellableResponse(partial(answer, request, upload), cut_off)

        return route

    app.post("/v1/chat/completions")(text_route(completions.chat))
    app.post("/v1/completions")(text_route(completions.complete))
    app.post("/v1/responses")(text_route(responses.respond))
    app.post("/v1/audio/transcriptions")(audio_route("transcribe"))
    app.post("/v1/audio/translations")(audio_route("translate"))

    @app.get("/v1/models")
    async def models() -> Response:
        await catalog.refresh()
        if not catalog.models:
            raise unavailable("; ".join(catalog.problems.values()))
        listed = [_listing(model, started) for model in catalog.models.values()]
        return json_response({"object": "list", "data": listed})

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        return json_response(_listing(await catalog.find(name), started))

    @app.get("/health")
    async def health(request: Request) -> Response:
        healthy, checks = await monitor.report()
        details = {"checks": checks} if is_authorized(request.headers, keys) else {}
        return json_response({"healthy": healthy, **details}, 200 if healthy else 503)

    @app.get("/health/live")
    async def live() -> Response:
        return json_response({"live": True})

    @app.get("/metrics")
    async def scrape() -> Response:
        text = await asyncio.to_thread(metrics.exposition)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    return app


def _listing(model: ListedModel, created: int) -> Json:
    """`root`, `parent` and `max_model_len` are the names that vLLM's clients know."""
    described = model.description
    listing = {"id": model.name, "object": "model", "created": created, "owned_by": "tritongen"}
    listing |= {"kind": described.kind, "root": described.served_model_name}
    listing["parent"] = described.served_model_name if model.adapter else None
    if described.kind == "text":
        listing["max_model_len"] = described.max_seq_len
    return listing


async def _in_openai_shape(request: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return error_response(error)
    if isinstance(error, HTTPException):
        path = request.url.path
        message = f"{request.method} {path:.200}: {error.detail}"
        if path.startswith(("/v1/responses/", "/v1/conversations")):
            message += ". The gateway stores no responses or conversations"
        elif error.status_code == 404 and not path.startswith("/v1/"):
            message += ". The base URL ends in /v1"
        response = error_response(ApiError(error.status_code, message))
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, ClientDisconnect):
        return error_response(client_left())
    return error_response(unexpected(error))
