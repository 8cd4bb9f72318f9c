"""A gateway's life: its port is reserved, worker processes serve on it, and they drain."""

import ipaddress
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from .options import KEY_VARIABLE, GatewayOptions, SetupError, api_keys
from .shared_state import SharedState, WorkerState

POLL_S = 0.1
# gRPC's threads do not survive a fork.
_PROCESSES = multiprocessing.get_context("spawn")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerSetup:
    options: GatewayOptions
    keys: tuple[str, ...]
    listener: socket.socket
    shared: SharedState
    urls: Sequence[str]
    metrics_folder: str


class Gateway:
    def __init__(
        self, options: GatewayOptions, keys: tuple[str, ...], listener: socket.socket
    ) -> None:
        self._options = options
        self._keys = keys
        self._listener = listener
        self._shared: SharedState = _PROCESSES.RawValue(SharedState)

    def cut_off(self) -> None:
        """Ends the draining early."""
        self._shared.cut_off = True

    @contextmanager
    def serving(self, *urls: str) -> Iterator[str]:
        """The base URL of a gateway in front of Triton's gRPC `urls`. Leaving drains it."""
        host, port = self._listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        shared = self._shared
        with (
            tempfile.TemporaryDirectory(prefix="tritongen-metrics-") as folder,
            ThreadPoolExecutor(1) as thread,
        ):
            setup = WorkerSetup(self._options, self._keys, self._listener, shared, urls, folder)
            supervisor = thread.submit(self._supervise, setup)
            try:
                while not all(worker.started for worker in shared.workers[: self._worker_count()]):
                    if supervisor.done():
                        supervisor.result()
                    time.sleep(POLL_S / 10)
                yield f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
            finally:
                shared.draining = True
            supervisor.result()

    def _worker_count(self) -> int:
        wanted: int = self._shared.workers[0].workers_wanted
        return self._options.workers or max(min(wanted, os.cpu_count() or 1), 1)

    def _supervise(self, setup: WorkerSetup) -> None:
        workers: list[BaseProcess] = []
        has_served = False
        try:
            while not self._shared.draining:
                while len(workers) < self._worker_count():
                    workers.append(_start(setup, len(workers)))
                has_served |= all(state.started for state in self._shared.workers[: len(workers)])
                for index, worker in enumerate(workers):
                    if not worker.is_alive() and not self._shared.draining:
                        ended = f"a worker ended with status {worker.exitcode}"
                        if not has_served:
                            raise SetupError(f"{ended} as it started")
                        log.warning("%s, and is started again", ended)
                        _forget(setup, index, worker)
                        workers[index] = _start(setup, index)
                time.sleep(POLL_S)
        finally:
            self._shared.draining = True
            self._listener.close()
            for worker in workers:
                worker.join()


def _start(setup: WorkerSetup, index: int) -> BaseProcess:
    worker = _PROCESSES.Process(target=_work, args=(setup, index))
    worker.start()
    return worker


def _forget(setup: WorkerSetup, index: int, dead: BaseProcess) -> None:
    """Its requests no longer count as running, nor their bodies as held."""
    from prometheus_client.multiprocess import mark_process_dead

    mark_process_dead(dead.pid, setup.metrics_folder)  # type: ignore[no-untyped-call]
    setup.shared.workers[index] = WorkerState()


def _work(setup: WorkerSetup, index: int) -> None:
    # Ctrl-C reaches the whole group of processes, and is the supervisor's to act on.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # prometheus_client reads this when it is imported.
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = setup.metrics_folder
    from .worker import run

    run(setup, index)


@contextmanager
def reserved(options: GatewayOptions) -> Iterator[Gateway]:
    """Fails at once on a bad key or a busy port. Until it serves, connections are refused."""
    keys = api_keys()
    with closing(_bound(options.host, options.port)) as listener:
        is_local = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        if not (keys or is_local or options.open_access):
            raise SetupError(
                f"anyone who can reach {options.host} could use the models: set {KEY_VARIABLE}, "
                "or give --open to serve without a key"
            )
        yield Gateway(options, keys, listener)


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
