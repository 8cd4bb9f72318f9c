"""A supervised Triton: started, awaited, and stopped without leaving anything behind."""

import errno
import http.client
import os
import secrets
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from tritongen.errors import InputError
from tritongen.runtime.health_check import TritonApi
from tritongen.runtime.health_metrics import drain
from tritongen.runtime.settings import REHEARSAL_VARIABLE
from tritongen.serve.launch import Launch, ascii_path, started
from tritongen.serve.log import Follower, failure
from tritongen.serve.process import Process, dead_children, supervised
from tritongen.serve.production import production_command
from tritongen.serve.rehearsal import rehearsal_command

__all__ = ["Launch", "RunningServer", "running"]

_POLL_S = 0.05
# A little over the time that Triton itself gives to running requests.
_GRACE_S, _REHEARSAL_GRACE_S = 35, 8
_DRAIN_S = 30
# Triton notices most Python models that fail within this time. For the others it waits for ever.
_DEAD_MODEL_TIMEOUT_S = 5


@dataclass(frozen=True)
class RunningServer:
    http: str
    grpc: str
    metrics: str
    log: Path
    process: Process
    follower: Follower

    def wait(self) -> NoReturn:
        """Triton does not end of its own accord unless it has failed."""
        while self.process.poll() is None:
            self.follower.catch_up()
            time.sleep(4 * _POLL_S)
        raise failure(f"Triton ended with status {self.process.returncode}", self.log)

    def drain(self) -> None:
        """Waits for running requests to end. A second signal kills Triton, which ends the wait."""
        host, _, port = self.metrics.rpartition(":")
        drain(TritonApi(host.strip("[]"), 0, int(port)).metrics, _DRAIN_S)


@contextmanager
def running(
    launch: Launch,
    progress: Callable[[str], None] = lambda line: None,
    verbose: bool = False,
    timeout: float | None = None,
) -> Iterator[RunningServer]:
    """A ready server. Inside, SIGTERM and SIGHUP raise KeyboardInterrupt, as Ctrl-C does."""
    if not any(launch.repository.glob("*/config.pbtxt")):
        exists = launch.repository.exists()
        reason = "no folder in it has a config.pbtxt" if exists else "it does not exist"
        raise InputError(
            f"{launch.repository} is not a model repository: {reason}",
            "give the folder that `tritongen render` wrote.",
        )
    launch = replace(launch, repository=launch.repository.resolve())
    shm_prefix = f"tritongen_{secrets.token_hex(6)}_"
    with ExitStack() as stack:
        launch = _reserve_ports(launch, stack)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tritongen-")))
        launch = replace(launch, repository=ascii_path(launch.repository, scratch))
        if launch.rehearse:
            command = rehearsal_command(launch, scratch, shm_prefix, progress)
            progress("starting Triton with the rehearsal backend, which is not TensorRT-LLM")
        else:
            command = production_command(launch, shm_prefix, progress)
            progress("starting Triton")
        inherited = {key: value for key, value in os.environ.items() if key != REHEARSAL_VARIABLE}
        log = scratch / "triton.log"
        process = stack.enter_context(
            supervised(
                started(command),
                inherited | command.environment,
                # Paths in the configs may be relative to the repository.
                launch.repository,
                log,
                _REHEARSAL_GRACE_S if launch.rehearse else _GRACE_S,
                # Triton leaves its regions behind when a model's process has died.
                leftovers=[scratch, Path("/dev/shm", shm_prefix)],
            )
        )
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(launch.host, launch.host)
        host = f"[{host}]" if ":" in host else host
        addresses = [
            f"{host}:{p}" for p in (launch.http_port, launch.grpc_port, launch.metrics_port)
        ]
        follower = Follower(stack.enter_context(log.open("rb")), progress, verbose)
        server = RunningServer(addresses[0], addresses[1], addresses[2], log, process, follower)
        _await_readiness(server, timeout)
        yield server


def _reserve_ports(launch: Launch, stack: ExitStack) -> Launch:
    """Binds without listening. Triton can still bind the ports, but no other socket draws them."""
    chosen: dict[str, Any] = {}
    family = socket.AF_INET6 if ":" in launch.host else socket.AF_INET
    for name in ("http_port", "grpc_port", "metrics_port"):
        port = getattr(launch, name)
        try:
            if port in chosen.values():
                raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
            holder = stack.enter_context(socket.socket(family))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind((launch.host, port))
        except OSError as error:
            raise InputError(
                f"cannot listen on {launch.host} port {port}: {error.strerror}",
                f"stop what is using it, or choose another --{name.replace('_', '-')} or --host.",
            ) from error
        chosen[name] = holder.getsockname()[1]
    return replace(launch, **chosen)


def _await_readiness(server: RunningServer, timeout: float | None) -> None:
    began = time.monotonic()
    died_at: dict[str, float] = {}
    while not _is_ready(server.http):
        server.follower.catch_up()
        if server.process.poll() is not None:
            raise failure("Triton did not start", server.log)
        if timeout is not None and time.monotonic() - began > timeout:
            raise failure(f"Triton was not ready after {timeout:g} s", server.log)
        now = time.monotonic()
        for pid in dead_children(server.process):
            if now - died_at.setdefault(pid, now) > _DEAD_MODEL_TIMEOUT_S:
                raise failure("A model's process ended or was killed while it loaded", server.log)
        time.sleep(_POLL_S)
    server.follower.catch_up()


def _is_ready(address: str) -> bool:
    # Not `requests`, which would send this through the user's proxy.
    connection = http.client.HTTPConnection(address, timeout=2)
    try:
        connection.request("GET", "/v2/health/ready")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
