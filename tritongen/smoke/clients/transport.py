"""What `requests` and `httpx` both lack: a deadline for a whole reply, a bound on its size, and
server-sent events that show their faults of framing."""

import json
import re
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.request import getproxies, proxy_bypass

import requests

from tritongen.smoke.clients import exchanges
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import RequestFailure

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
DONE = "[DONE]"


@dataclass(frozen=True)
class HttpMessage:
    """The body of a reply, or one of its server-sent events."""

    document: Any
    is_event: bool = False
    is_closed: bool = True


Receiver = Callable[[HttpMessage], None]


class _Connection(requests.Session):
    """For one request. A server may close a kept-alive connection just as it is used again."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self.trust_env = False  # Otherwise a .netrc would replace the user's Authorization header.
        if endpoint.host not in _LOOPBACK and not proxy_bypass(endpoint.address):
            self.proxies.update(getproxies())
        self.verify = str(endpoint.cacert) if endpoint.cacert else True
        self.headers.update({"Accept-Encoding": "identity", **dict(endpoint.headers)})

    def get_redirect_target(self, resp: requests.Response) -> None:
        """A redirect would carry the user's headers to another host.

        With only `allow_redirects=False`, `requests` still reads its body, however long.
        """


@dataclass(frozen=True)
class Transport:
    endpoint: Endpoint
    api: str

    def document(self, path: str, timeout: float, **body: Any) -> Any:
        documents: list[Any] = []

        def receive(message: HttpMessage) -> None:
            if documents:
                raise RequestFailure("garbled", "the reply is an endless or huge stream")
            documents.append(message.document)

        self.call(path, receive, timeout, **body)
        return documents[0] if documents else None

    def call(self, path: str, receive: Receiver, timeout: float, **body: Any) -> None:
        """`body` is as `requests` takes it."""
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
        return RequestFailure("garbled", f"the reply is not {self.api}'s: {text or 'it is empty'}")

    def _fetch(self, path: str, body: dict[str, Any], receive: Receiver, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        method, url = "POST" if body else "GET", self.endpoint.url + path
        timeouts = (0.9 * timeout, timeout + 1)
        with (
            _Connection(self.endpoint) as connection,
            connection.request(method, url, stream=True, timeout=timeouts, **body) as reply,
        ):
            chunks = _bounded(reply, deadline, timeout)
            if reply.status_code == 200 and "event-stream" in reply.headers.get("Content-Type", ""):
                for data, is_closed in _events(chunks):
                    receive(HttpMessage(self._parse(data, reply), True, is_closed))
            else:
                receive(HttpMessage(self._parse(b"".join(chunks), reply)))

    def _parse(self, data: bytes, reply: requests.Response) -> Any:
        text, status = data.decode(errors="replace").strip(), reply.status_code
        try:
            document = DONE if text == DONE else json.loads(text)
        except (ValueError, RecursionError):
            if status == 200:
                raise self.foreign(text) from None
            document = None
        # A stream's errors come among its events, and Triton sends some others under HTTP 200.
        error = document.get("error") if isinstance(document, dict) else None
        if isinstance(error, dict) and error.get("message"):
            error = (
                f"{error['message']} ({error['code']})" if error.get("code") else error["message"]
            )
        if error or status != 200:
            said = str(error or text.removeprefix("data: ") or "no body")
            raise exchanges.of_status(status, said, _retry_after(reply))
        return document


def _retry_after(reply: requests.Response) -> float | None:
    """The header holds seconds or a date."""
    value = reply.headers.get("Retry-After", "").strip()
    try:
        if re.fullmatch(r"[\d.]+", value):
            return float(value)
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (OverflowError, ValueError):
        return None


def _bounded(reply: requests.Response, deadline: float, timeout: float) -> Iterator[bytes]:
    size = 0
    for chunk in reply.iter_content(2**16):
        size += len(chunk)
        if size > exchanges.MAX_REPLY_BYTES:
            raise exchanges.endless()
        if time.monotonic() > deadline:
            raise exchanges.hung(timeout)
        yield chunk


def _events(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each `data:` line, and whether a blank line closes it."""
    pending, data = bytearray(), None
    for chunk in chunks:
        pending += chunk
        if b"\n" not in chunk:
            continue
        *lines, pending = pending.split(b"\n")
        for line in lines:
            if data is not None and (line.startswith(b"data:") or not line.strip()):
                yield data, not line.strip()
                data = None
            if line.startswith(b"data:"):
                data = bytes(line[5:])
    if data is not None:
        yield data, False
    if pending.strip():
        yield bytes(pending).removeprefix(b"data:"), False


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
