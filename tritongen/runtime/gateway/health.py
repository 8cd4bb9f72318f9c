"""The evidence for `/health`, which the policy of `runtime/health.py` judges."""

import asyncio
import time
from dataclasses import dataclass

from .. import health
from .catalog import Catalog, Server
from .errors import ApiError, TritonError
from .replicas import Replica
from .replies import Json

_WAIT_S = 10
_REUSE_S = 1


@dataclass(frozen=True)
class _Probe:
    replica: Replica
    started: float
    error: "asyncio.Task[str | None]"

    @property
    def is_stale(self) -> bool:
        return self.error.done() and time.monotonic() - self.started > _REUSE_S


class HealthMonitor:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._probes: list[_Probe] = []

    async def report(self) -> tuple[bool, list[Json]]:
        """Whether each URL has a server on which every deployment generates, and the checks."""
        await self._catalog.refresh()
        urls = await asyncio.gather(*map(self._check_url, self._catalog.servers))
        healthy = all(any(all(c["healthy"] for c in server) for server in url) for url in urls)
        return healthy, [check for url in urls for server in url for check in server]

    async def _check_url(self, url: str) -> list[list[Json]]:
        if not (servers := self._catalog.servers[url]):
            return [[_check(url, None, False, self._catalog.problems[url])]]
        return await asyncio.gather(*map(self._check_server, servers.values()))

    async def _check_server(self, server: Server) -> list[Json]:
        if problem := server.connection.problem:
            return [_check(server.connection.address, None, False, problem)]
        return await asyncio.gather(*map(self._check_replica, server.replicas))

    async def _check_replica(self, replica: Replica) -> Json:
        verdict = health.judge(await self._evidence(replica))
        name = replica.description.served_model_name
        return _check(replica.connection.address, name, verdict.healthy, verdict.detail)

    async def _evidence(self, replica: Replica) -> health.Evidence:
        since_progress = time.monotonic() - replica.last_response
        is_streaming = bool(replica.calls) and since_progress < _REUSE_S and not replica.is_suspect
        if not health.should_probe(is_streaming, waited=0):
            return health.Evidence(since_progress=since_progress)
        probe = self._probe(replica)
        # One that waits behind other requests is left to run, for the next check to find.
        done, _ = await asyncio.wait([probe.error], timeout=_WAIT_S)
        error, now = probe.error.result() if done else None, time.monotonic()
        return health.Evidence(
            bool(done) and error is None, error, now - probe.started, now - replica.last_response
        )

    def _probe(self, replica: Replica) -> _Probe:
        self._probes = [probe for probe in self._probes if not probe.is_stale]
        if not (probe := next((p for p in self._probes if p.replica is replica), None)):
            probe = _Probe(replica, time.monotonic(), asyncio.create_task(_ask(replica)))
            self._probes.append(probe)
        return probe


def _check(server: str, model: str | None, healthy: bool, detail: str) -> Json:
    return {"server": server, "model": model, "healthy": healthy, "detail": detail}


async def _ask(replica: Replica) -> str | None:
    try:
        async for _ in replica.responses(health.probe(replica.description), "health-probe"):
            pass
    except ApiError as error:
        return error.raw if isinstance(error, TritonError) else str(error)
    return None
