"""A gateway's life: its port is reserved, it serves from a thread, and it drains."""

import asyncio
import ipaddress
import logging
import socket
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import uvicorn

from .app import create_app
from .catalog import Catalog
from .options import KEY_VARIABLE, GatewayOptions, SetupError, api_key

# For replies that were cut off to send their errors.
_LAST_WORDS_S = 2
# Longer than clients and load balancers keep an idle connection, so that they close it first.
_KEEP_ALIVE_S = 95

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, options: GatewayOptions, key: str | None, listener: socket.socket) -> None:
        self._options = options
        self._key = key
        self._listener = listener
        self._server: uvicorn.Server | None = None
        self._stopping = False
        self.cut_off = False
        """Set it to end the draining early."""

    @contextmanager
    def serving(self, *addresses: str) -> Iterator[str]:
        """The base URL of a gateway in front of the gRPC `addresses`. Leaving drains it."""
        host, port = self._listener.getsockname()[:2]
        if self._key is None and not ipaddress.ip_address(host).is_loopback:
            log.warning("anyone who can reach %s can use the models: set %s", host, KEY_VARIABLE)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        with ThreadPoolExecutor(1) as thread:
            ended = thread.submit(asyncio.run, self._serve(addresses))
            try:
                while not (self._server and self._server.started):
                    if ended.done():
                        ended.result()
                    time.sleep(0.01)
                yield f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
            finally:
                self._stopping = True
            ended.result()

    async def _serve(self, addresses: Sequence[str]) -> None:
        catalog, cut_off = Catalog(addresses), asyncio.Event()
        await catalog.refresh()
        config = uvicorn.Config(
            create_app(catalog, self._key, self._options, cut_off),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=self._options.drain_seconds + _LAST_WORDS_S,
        )
        self._server = server = uvicorn.Server(config)
        background = [
            asyncio.create_task(catalog.keep_fresh()),
            asyncio.create_task(self._drain(server, cut_off)),
        ]
        try:
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            await server.serve([self._listener])
        finally:
            for task in background:
                task.cancel()
            await catalog.close()

    async def _drain(self, server: uvicorn.Server, cut_off: asyncio.Event) -> None:
        while not self._stopping:
            await asyncio.sleep(0.1)
        server.should_exit = True
        deadline = time.monotonic() + self._options.drain_seconds
        while time.monotonic() < deadline and not self.cut_off:
            await asyncio.sleep(0.1)
        cut_off.set()


@contextmanager
def reserved(options: GatewayOptions) -> Iterator[Gateway]:
    """Fails at once on a bad key or a busy port. Until it serves, connections are refused."""
    key = api_key()
    with closing(_bound(options.host, options.port)) as listener:
        yield Gateway(options, key, listener)


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns Nagle's algorithm off only where the protocol is named.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        # On while binding, for a quick restart. Off until listening, or others could bind too.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        listener.bind((host, port))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
    except (OSError, TypeError) as error:
        listener.close()
        reason = getattr(error, "strerror", error)
        raise SetupError(f"cannot listen on {host} port {port}: {reason}") from None
    return listener
