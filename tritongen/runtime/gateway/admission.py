"""What a request must pass before its body is read: the API key, and a limit on its size."""

import hmac

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import ApiError
from .options import GatewayOptions
from .replies import error_response

# A supervisor's probes carry no key.
_OPEN_ROUTES = ("/health", "/health/live")


class Admission:
    def __init__(self, app: ASGIApp, key: str | None, options: GatewayOptions) -> None:
        self._app = app
        self._key = key
        self._options = options

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, path = Headers(scope=scope), scope["path"]
        if path.startswith("/v1/audio/"):
            flag, mebibytes = "--max-audio-mib", self._options.max_audio_mib
        else:
            flag, mebibytes = "--max-body-mib", self._options.max_body_mib
        room = mebibytes * 2**20

        def too_large() -> ApiError:
            message = f"the body is over the limit of {mebibytes} MiB (the gateway's {flag})"
            return ApiError(413, message, code="request_too_large")

        async def limited() -> Message:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise too_large()
            return message

        if path not in _OPEN_ROUTES and not is_authorized(headers, self._key):
            message = "the API key is missing or wrong: send it as `Authorization: Bearer KEY`"
            response = error_response(ApiError(401, message, code="invalid_api_key"))
            response.headers["WWW-Authenticate"] = "Bearer"
            await response(scope, receive, send)
        elif int(headers.get("content-length", 0)) > room:
            await error_response(too_large())(scope, receive, send)
        else:
            await self._app(scope, limited, send)


def is_authorized(headers: Headers, key: str | None) -> bool:
    if key is None:
        return True
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())
