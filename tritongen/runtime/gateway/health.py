"""Whether every deployment generates. Triton's own health routes stay green over a dead engine."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Any

from .catalog import Catalog
from .connection import Inputs
from .deployments import Kind, ListedModel
from .errors import ApiError

_WAIT_S = 10
_REUSE_S = 1
_STALL_S = 60
# The second token is the first that reads the KV cache. Silence would not reach Whisper's engine.
_REQUESTS: dict[Kind, Inputs] = {
    "text": {"text_input": "Hi", "max_tokens": 2},
    "speech": {"WAV": [0.1 * math.sin(n / 6) for n in range(1600)], "max_tokens": 2},
}


@dataclass(frozen=True)
class _Probe:
    started: float
    error: "asyncio.Task[ApiError | None]"


class HealthMonitor:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._probes: dict[tuple[str, str], _Probe] = {}

    async def report(self) -> list[dict[str, Any]]:
        """An entry for each server that is of no use, and for each deployment of the others."""
        await self._catalog.refresh()
        problems = dict(self._catalog.problems)
        checked = [
            (name, deployment)
            for name, replicas in self._catalog.models.items()
            for deployment in replicas
            if deployment.connection.address not in problems
        ]
        verdicts = await asyncio.gather(*(self._verdict(deployment) for _, deployment in checked))
        return [
            {"server": address, "model": None, "healthy": False, "detail": problem}
            for address, problem in problems.items()
        ] + [
            {"server": d.connection.address, "model": name, "healthy": healthy, "detail": detail}
            for (name, d), (healthy, detail) in zip(checked, verdicts, strict=True)
        ]

    async def _verdict(self, deployment: ListedModel) -> tuple[bool, str]:
        activity = deployment.activity
        if deployment.mixes_beam_widths and not activity.failing:
            return True, "loaded, but not asked: that could end other clients' beam searches"
        probe = self._probe(deployment)
        # One that waits behind other requests is left to run, for the next check to find.
        await asyncio.wait([probe.error], timeout=_WAIT_S)
        if probe.error.done():
            if (error := probe.error.result()) is None:
                return True, "answers"
            if error.status != 429:
                return False, str(error)
        if not activity.failing and time.monotonic() - activity.last_response < _STALL_S:
            return True, f"busy, and has answered within {_STALL_S} s"
        return False, "does not answer"

    def _probe(self, deployment: ListedModel) -> _Probe:
        key, now = (deployment.connection.address, deployment.model), time.monotonic()
        last = self._probes.get(key)
        if not last or (last.error.done() and now - last.started > _REUSE_S):
            self._probes[key] = _Probe(now, asyncio.create_task(_ask(deployment)))
        return self._probes[key]


async def _ask(deployment: ListedModel) -> ApiError | None:
    try:
        await deployment.infer({**_REQUESTS[deployment.kind], **deployment.beams}, lambda _: None)
    except ApiError as error:
        return error
    return None
