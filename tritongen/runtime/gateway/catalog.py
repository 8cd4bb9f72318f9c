"""The deployments of all servers under one list of names, kept current as servers come and go."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence

from .connection import TritonConnection
from .deployments import Kind, ListedModel, deployments_of
from .errors import ApiError, unavailable

_REFRESH_PERIOD_S = 5
_ROUTES = {"text": "/v1/chat/completions or /v1/completions", "speech": "/v1/audio/transcriptions"}

log = logging.getLogger(__name__)


class Catalog:
    def __init__(self, addresses: Sequence[str]) -> None:
        self.connections = [TritonConnection(address) for address in dict.fromkeys(addresses)]
        self.models: dict[str, list[ListedModel]] = {}
        """The replicas behind each name. Those of a server that is down stay, and answer 503."""
        self.problems: dict[str, str] = {}
        """Why a server is of no use just now, by its address."""
        self._found: dict[str, list[ListedModel]] = {c.address: [] for c in self.connections}

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self.connections))

    async def refresh(self) -> None:
        await asyncio.gather(*map(self._refresh, self.connections))

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_PERIOD_S)
            await self.refresh()

    async def resolve(self, name: str) -> str:
        """The listed name of a model that is given by that, or by its Hugging Face id."""
        if not (found := self._listed_as(name)):
            await self.refresh()
            found = self._listed_as(name)
        if found:
            return found
        known = f"the models are {', '.join(self.models)}" if self.models else "none is known"
        if self.problems:
            reasons = "; ".join(self.problems.values())
            raise unavailable(f"the model {name!r:.120} was not found ({known}), but {reasons}")
        message = f"the model {name!r:.120} does not exist: {known}"
        raise ApiError(404, message, "model", "model_not_found")

    async def choose(self, name: str, kind: Kind) -> ListedModel:
        """The least busy replica, preferring those that are known to work."""
        listed = await self.resolve(name)
        chosen = min(
            self.models[listed],
            key=lambda d: (
                d.connection.address in self.problems or d.activity.failing,
                d.activity.running,
            ),
        )
        if chosen.kind != kind:
            message = f"{name} is a {chosen.kind} model: use {_ROUTES[chosen.kind]}"
            raise ApiError(400, message, "model")
        return chosen

    def _listed_as(self, name: str) -> str | None:
        if name in self.models:
            return name
        matches = [key for key, found in self.models.items() if name and found[0].hf_model == name]
        return matches[0] if len(matches) == 1 else None

    async def _refresh(self, connection: TritonConnection) -> None:
        address = connection.address
        try:
            found = deployments_of(connection, await connection.configs())
            if not found:
                raise unavailable(f"Triton at {address} has no BLS model that tritongen rendered")
        except ApiError as error:
            if address not in self.problems:
                log.warning("%s", error)
            self.problems[address] = str(error)
            return
        if self.problems.pop(address, None) or found != self._found[address]:
            log.info("%s serves %s", address, ", ".join(d.name for d in found))
            self._found[address] = found
            self.models = by_name([d for each in self._found.values() for d in each])


def by_name(deployments: Sequence[ListedModel]) -> dict[str, list[ListedModel]]:
    """The same name and model on several servers are replicas. Other namesakes are told apart."""
    namesakes = defaultdict(list)
    for deployment in deployments:
        namesakes[deployment.name].append(deployment)
    models = {}
    for name, group in namesakes.items():
        sources = {(d.model, d.hf_model) for d in group}
        if len(group) == 1 or (len(sources) == 1 and group[0].hf_model):
            models[name] = group
        else:
            models |= {f"{name}@{d.connection.address}/{d.model}": [d] for d in group}
    return models
