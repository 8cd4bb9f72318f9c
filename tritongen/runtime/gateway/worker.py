"""One of a gateway's processes. It serves until its supervisor says to drain, or has gone."""

import asyncio
import logging
import multiprocessing
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from socket import socket

import uvicorn

from .admission import Admission
from .app import create_app
from .catalog import Catalog
from .monitoring import Monitoring
from .server import POLL_S, WorkerSetup

# For replies that were cut off to send their errors.
_ERROR_GRACE_S = 2
# Longer than clients and load balancers keep an idle connection, so that they close it first.
_KEEP_ALIVE_S = 95


class _Worker(uvicorn.Server):
    def __init__(self, setup: WorkerSetup, index: int) -> None:
        self._setup = setup
        self._state = setup.shared.workers[index]
        self._catalog = Catalog(setup.urls, logs_changes=index == 0)
        self._cut_off = asyncio.Event()
        app = create_app(self._catalog, setup.keys, self._cut_off)
        admitted = Admission(app, setup.keys, setup.options, setup.shared, self._state)
        config = uvicorn.Config(
            Monitoring(admitted, routes={route.path for route in app.routes}),  # type: ignore[attr-defined]
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=setup.options.drain_seconds + _ERROR_GRACE_S,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the supervisor's."""
        yield

    async def serve(self, sockets: list[socket] | None = None) -> None:
        await self._catalog.refresh()
        background = [
            asyncio.create_task(self._catalog.keep_fresh()),
            asyncio.create_task(self._follow_supervisor()),
        ]
        try:
            await super().serve(sockets)
        finally:
            for task in background:
                task.cancel()
            await self._catalog.close()

    async def _follow_supervisor(self) -> None:
        shared = self._setup.shared
        while not shared.draining and _has_supervisor():
            self._state.workers_wanted = self._catalog.workers_wanted
            self._state.started = self.started
            await asyncio.sleep(POLL_S)
        self.should_exit = True
        deadline = time.monotonic() + self._setup.options.drain_seconds
        while time.monotonic() < deadline and not shared.cut_off and _has_supervisor():
            await asyncio.sleep(POLL_S)
        self._cut_off.set()


def _has_supervisor() -> bool:
    parent = multiprocessing.parent_process()
    return parent is not None and parent.is_alive()


def run(setup: WorkerSetup, index: int) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    _Worker(setup, index).run([setup.listener])
    if not _has_supervisor():
        shutil.rmtree(setup.metrics_folder, ignore_errors=True)
