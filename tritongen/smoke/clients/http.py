"""Triton's `generate` and `generate_stream` routes."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any
from urllib.request import getproxies, proxy_bypass

import requests

from tritongen.smoke.clients import exchanges
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import ModelRequest, RequestFailure, Response

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_MOST_IN_FLIGHT = 32


class HttpClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session = session = requests.Session()
        # Otherwise a .netrc would replace the user's Authorization header.
        session.trust_env = False
        if endpoint.host not in _LOOPBACK and not proxy_bypass(endpoint.address):
            session.proxies.update(getproxies())
        session.verify = str(endpoint.cacert) if endpoint.cacert else True
        session.headers.update({"Accept-Encoding": "identity", **dict(endpoint.headers)})
        session.mount(endpoint.url, requests.adapters.HTTPAdapter(pool_maxsize=_MOST_IN_FLIGHT))

    def index(self, timeout: float) -> list[dict[str, Any]]:
        index = self._document(f"{self._endpoint.url}/v2/repository/index", {}, timeout)
        if not isinstance(index, list) or not all(isinstance(entry, dict) for entry in index):
            raise _not_triton(json.dumps(index))
        return index

    def config(self, model: str, timeout: float) -> dict[str, Any]:
        config = self._document(self._endpoint.model_url(model, "config"), None, timeout)
        if not isinstance(config, dict):
            raise _not_triton(json.dumps(config))
        return config

    def send(
        self, request: ModelRequest, receive: Callable[[Response], None], timeout: float
    ) -> None:
        def flatten(document: Any) -> None:
            if not isinstance(document, dict) or not document.keys() & {
                "model_name",
                *request.model.outputs,
            }:
                raise _not_triton(json.dumps(document))
            receive({k: v if isinstance(v, list) else [v] for k, v in document.items()})

        url = self._endpoint.model_url(request.model.name, request.route)
        self._call(url, dict(request.inputs), flatten, timeout)

    def close(self) -> None:
        self._session.close()

    def _document(self, url: str, body: Any, timeout: float) -> Any:
        documents: list[Any] = []

        def receive(document: Any) -> None:
            if documents:
                raise RequestFailure(
                    "garbled", "the reply is an endless or huge stream, not a document"
                )
            documents.append(document)

        self._call(url, body, receive, timeout)
        return documents[0] if documents else None

    def _call(self, url: str, body: Any, receive: Callable[[Any], None], timeout: float) -> None:
        # The timeout of `requests` is for each read, so a reply that drips would never meet it.
        call = exchanges.in_background(lambda: self._fetch(url, body, receive, timeout))
        try:
            call.result(timeout)
        except (futures.TimeoutError, requests.ReadTimeout):
            raise exchanges.hung(timeout) from None
        except OSError as error:
            raise _connection_failure(error) from error

    def _fetch(self, url: str, body: Any, receive: Callable[[Any], None], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        with self._session.request(
            "GET" if body is None else "POST",
            url,
            json=body,
            stream=True,
            timeout=(0.9 * timeout, timeout + 1),
            # A redirect would carry the user's headers to another host.
            allow_redirects=False,
        ) as reply:
            chunks = _bounded(reply, deadline, timeout)
            if reply.status_code == 200 and "event-stream" in reply.headers.get("Content-Type", ""):
                bodies: Iterator[bytes] = _events(chunks)
            else:
                bodies = iter([b"".join(chunks)])
            for data in bodies:
                receive(_parse(data, reply.status_code))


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


def _parse(data: bytes, status: int) -> Any:
    text = data.decode(errors="replace").strip()
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        if status == 200:
            raise _not_triton(text) from None
        document = None
    if isinstance(document, dict) and document.get("error"):
        # Triton sends a streamed request's errors among its events, and some under HTTP 200.
        raise RequestFailure("refused", str(document["error"]), status)
    if status != 200:
        raise RequestFailure("refused", text.removeprefix("data: ") or "no body", status)
    return document


def _not_triton(body: str) -> RequestFailure:
    return RequestFailure("garbled", f"the reply is not Triton's: {body or 'it is empty'}")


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
