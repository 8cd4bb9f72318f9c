"""What a request must pass as its body is read: the API key, and the limits on size."""

import asyncio
import hmac
from collections.abc import Sequence
from functools import partial

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import ApiError
from .options import GatewayOptions
from .replies import error_response
from .shared_state import SharedState, WorkerState

# A supervisor's probes carry no key.
_OPEN_ROUTES = ("/health", "/health/live")
# A body that has stopped coming must not keep its share of the total.
_BODY_TIMEOUT_S = 60


class _BodyLimits:
    """For one body, and for all that the workers hold. Audio and JSON have a total each."""

    def __init__(
        self, options: GatewayOptions, shared: SharedState, own: WorkerState, path: str
    ) -> None:
        if path.startswith("/v1/audio/"):
            self._flag, self._mib = "--max-audio-mib", options.max_audio_mib
            self._counter = "audio_bytes"
        else:
            self._flag, self._mib = "--max-body-mib", options.max_body_mib
            self._counter = "json_bytes"
        self._total_mib = max(options.max_total_mib, self._mib)
        self._workers, self._own = shared.workers, own
        self._held = 0

    def check(self, expected: int = 0) -> None:
        """Raises unless what is held, and `expected` more bytes, are within the limits."""
        if self._held + expected > self._mib * 2**20:
            message = f"the body is over the limit of {self._mib} MiB (the gateway's {self._flag})"
            raise ApiError(413, message, code="request_too_large")
        total = sum(getattr(worker, self._counter) for worker in self._workers)
        if total + expected > self._total_mib * 2**20:
            message = (
                f"the running requests' bodies would be over {self._total_mib} MiB together (the "
                "gateway's --max-total-mib): try again when some have ended"
            )
            raise ApiError(429, message, code="too_many_uploads")

    def hold(self, size: int) -> None:
        self._held += size
        setattr(self._own, self._counter, getattr(self._own, self._counter) + size)

    def release(self) -> None:
        self.hold(-self._held)


class Admission:
    def __init__(
        self,
        app: ASGIApp,
        keys: Sequence[str],
        options: GatewayOptions,
        shared: SharedState,
        own: WorkerState,
    ) -> None:
        self._app = app
        self._keys = keys
        self._limits_for = partial(_BodyLimits, options, shared, own)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, limits = Headers(scope=scope), self._limits_for(scope["path"])
        has_more = True

        async def receive_within_limits() -> Message:
            nonlocal has_more
            if not has_more:
                return await receive()
            try:
                message = await asyncio.wait_for(receive(), _BODY_TIMEOUT_S)
            except asyncio.TimeoutError:
                stalled = f"no more of the body came for {_BODY_TIMEOUT_S} s"
                raise ApiError(408, stalled, code="request_timeout") from None
            has_more = message.get("more_body", False)
            # Held first, so that two workers cannot both find room for the last bytes.
            limits.hold(len(message.get("body", b"")))
            limits.check()
            return message

        try:
            if scope["path"] not in _OPEN_ROUTES and not is_authorized(headers, self._keys):
                message = "the API key is missing or wrong: send it as `Authorization: Bearer KEY`"
                raise ApiError(401, message, code="invalid_api_key")
            if declared := int(headers.get("content-length", 0)):
                limits.check(declared)
        except ApiError as error:
            await error_response(error)(scope, receive, send)
            return
        try:
            await self._app(scope, receive_within_limits, send)
        finally:
            limits.release()


def is_authorized(headers: Headers, keys: Sequence[str]) -> bool:
    if not keys:
        return True
    scheme, _, given = headers.get("authorization", "").partition(" ")
    matches = [hmac.compare_digest(given.strip().encode(), key.encode()) for key in keys]
    return scheme.lower() == "bearer" and any(matches)
