"""HTTP requests that end in time, and whose replies are bounded."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any
from urllib.request import getproxies, proxy_bypass

import requests

from tritongen.smoke.clients import exchanges
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import RequestFailure

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_MOST_IN_FLIGHT = 64


class Transport:
    def __init__(self, endpoint: Endpoint, api: str) -> None:
        self._url, self._api = endpoint.url, api
        self._session = session = requests.Session()
        # Otherwise a .netrc would replace the user's Authorization header.
        session.trust_env = False
        if endpoint.host not in _LOOPBACK and not proxy_bypass(endpoint.address):
            session.proxies.update(getproxies())
        session.verify = str(endpoint.cacert) if endpoint.cacert else True
        session.headers.update({"Accept-Encoding": "identity", **dict(endpoint.headers)})
        session.mount(endpoint.url, requests.adapters.HTTPAdapter(pool_maxsize=_MOST_IN_FLIGHT))

    def close(self) -> None:
        self._session.close()

    def document(self, path: str, timeout: float, **body: Any) -> Any:
        documents: list[Any] = []

        def receive(document: Any) -> None:
            if documents:
                raise RequestFailure("garbled", "the reply is an endless or huge stream")
            documents.append(document)

        self.call(path, receive, timeout, **body)
        return documents[0] if documents else None

    def call(self, path: str, receive: Callable[[Any], None], timeout: float, **body: Any) -> None:
        """Hands each JSON document of the reply to `receive`. `body` is as `requests` takes it."""
        # The timeout of `requests` is for each read, so a reply that drips would never meet it.
        call = exchanges.in_background(lambda: self._fetch(path, body, receive, timeout))
        try:
            call.result(timeout)
        except (futures.TimeoutError, requests.ReadTimeout):
            raise exchanges.hung(timeout) from None
        except OSError as error:
            raise _connection_failure(error) from error

    def foreign(self, body: Any) -> RequestFailure:
        text = body if isinstance(body, str) else json.dumps(body)
        return RequestFailure("garbled", f"the reply is not {self._api}'s: {text or 'it is empty'}")

    def _fetch(
        self, path: str, body: dict[str, Any], receive: Callable[[Any], None], timeout: float
    ) -> None:
        deadline = time.monotonic() + timeout
        with self._session.request(
            "POST" if body else "GET",
            self._url + path,
            stream=True,
            timeout=(0.9 * timeout, timeout + 1),
            # A redirect would carry the user's headers to another host.
            allow_redirects=False,
            **body,
        ) as reply:
            chunks = _bounded(reply, deadline, timeout)
            if reply.status_code == 200 and "event-stream" in reply.headers.get("Content-Type", ""):
                bodies: Iterator[bytes] = _events(chunks)
            else:
                bodies = iter([b"".join(chunks)])
            for data in bodies:
                receive(self._parse(data, reply.status_code))

    def _parse(self, data: bytes, status: int) -> Any:
        text = data.decode(errors="replace").strip()
        try:
            document = json.loads(text)
        except (ValueError, RecursionError):
            if status == 200:
                raise self.foreign(text) from None
            document = None
        if isinstance(document, dict) and document.get("error"):
            # Triton sends a streamed request's errors among its events, and some under HTTP 200.
            raise RequestFailure("refused", str(document["error"]), status)
        if status != 200:
            raise RequestFailure("refused", text.removeprefix("data: ") or "no body", status)
        return document


def _bounded(reply: requests.Response, deadline: float, timeout: float) -> Iterator[bytes]:
    size = 0
    for chunk in reply.iter_content(2**16):
        size += len(chunk)
        if size > exchanges.MAX_REPLY_BYTES:
            raise exchanges.endless()
        if time.monotonic() > deadline:
            raise exchanges.hung(timeout)
        yield chunk


def _events(chunks: Iterator[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield from (bytes(line[5:]) for line in lines if line.startswith(b"data:"))
    if pending.strip():
        yield bytes(pending).removeprefix(b"data:")


def _connection_failure(error: BaseException) -> RequestFailure:
    # `requests` wraps the reason in several layers that only repeat the URL.
    layers = [error]
    while inner := layers[-1].__cause__ or layers[-1].__context__:
        layers.append(inner)
    reason = getattr(layers[-1], "strerror", None) or str(layers[-1]) or type(layers[-1]).__name__
    if any(type(layer).__name__ == "MaxRetryError" for layer in layers):
        return RequestFailure("unreachable", f"cannot connect: {reason}")
    if type(layers[-1]).__name__ == "BadStatusLine":
        return RequestFailure(
            "garbled", "the reply is not HTTP. For a gRPC port, use --protocol grpc"
        )
    return RequestFailure("dropped", f"the connection dropped: {reason}")
