"""The routes."""

import asyncio
import time
from functools import partial

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from . import completions
from .admission import Admission, is_authorized
from .catalog import Catalog
from .errors import ApiError, unavailable, unexpected
from .health import HealthMonitor
from .options import GatewayOptions
from .replies import CancellableResponse, Json, error_response, json_response
from .transcriptions import read_upload, transcribe


def create_app(
    catalog: Catalog, key: str | None, options: GatewayOptions, cut_off: asyncio.Event
) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(Admission, key=key, options=options)
    for kind in (ApiError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _in_openai_shape)
    monitor = HealthMonitor(catalog)
    started = int(time.time())

    def described(name: str) -> Json:
        standard = {"id": name, "object": "model", "created": started, "owned_by": "tritongen"}
        return {**standard, "kind": catalog.models[name][0].kind}

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        work = partial(completions.chat, catalog, await request.body())
        return CancellableResponse(work, cut_off)

    @app.post("/v1/completions")
    async def complete(request: Request) -> Response:
        work = partial(completions.complete, catalog, await request.body())
        return CancellableResponse(work, cut_off)

    @app.post("/v1/audio/transcriptions")
    async def transcription(request: Request) -> Response:
        work = partial(transcribe, catalog, await read_upload(request), "transcribe")
        return CancellableResponse(work, cut_off)

    @app.post("/v1/audio/translations")
    async def translation(request: Request) -> Response:
        work = partial(transcribe, catalog, await read_upload(request), "translate")
        return CancellableResponse(work, cut_off)

    @app.get("/v1/models")
    async def models() -> Response:
        await catalog.refresh()
        if not catalog.models:
            raise unavailable("; ".join(catalog.problems.values()))
        return json_response({"object": "list", "data": list(map(described, catalog.models))})

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        return json_response(described(await catalog.resolve(name)))

    @app.get("/health")
    async def health(request: Request) -> Response:
        checks = await monitor.report()
        healthy = all(check["healthy"] for check in checks)
        details = {"checks": checks} if is_authorized(request.headers, key) else {}
        return json_response({"healthy": healthy, **details}, 200 if healthy else 503)

    @app.get("/health/live")
    async def live() -> Response:
        return json_response({"live": True})

    return app


async def _in_openai_shape(request: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return error_response(error)
    if isinstance(error, HTTPException):
        message = f"{request.method} {request.url.path:.200}: {error.detail}"
        if error.status_code == 404 and not request.url.path.startswith("/v1/"):
            message += ". The base URL ends in /v1"
        response = error_response(ApiError(error.status_code, message))
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, ClientDisconnect):
        return error_response(ApiError(400, "the client left before it had sent the body"))
    return error_response(unexpected(error))
