"""The deployments of all servers under one list of names, kept current as servers come and go."""

import asyncio
import logging
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..description import Kind
from .connection import TritonConnection
from .deployments import ListedModel, by_name
from .errors import ApiError, unavailable
from .options import DNS_SCHEME
from .record import current_request
from .replicas import Replica, replicas_of

_REFRESH_PERIOD_S = 4
_ROUTES = {"text": "/v1/chat/completions or /v1/completions", "speech": "/v1/audio/transcriptions"}

log = logging.getLogger(__name__)


@dataclass
class Server:
    connection: TritonConnection
    replicas: list[Replica] = field(default_factory=list)
    """Those of a server that is down stay, and answer 503."""


class Catalog:
    def __init__(self, urls: Sequence[str], logs_changes: bool) -> None:
        self.models: dict[str, ListedModel] = {}
        self.servers: dict[str, dict[str, Server]] = {url: {} for url in urls}
        """For each URL, the server at each of its addresses."""
        self.workers_wanted = 1
        self._retired: list[Server] = []
        self._refreshing: asyncio.Task[None] | None = None
        self._logs_changes = logs_changes

    @property
    def problems(self) -> dict[str, str]:
        """Why an address, or a name that has none, is of no use just now."""
        problems = {}
        for url, servers in self.servers.items():
            if not servers:
                problems[url] = f"{url} has no address: is any of its servers ready?"
            for address, server in servers.items():
                if server.connection.problem:
                    problems[address] = server.connection.problem
        return problems

    async def close(self) -> None:
        current = [server for servers in self.servers.values() for server in servers.values()]
        await asyncio.gather(*(server.connection.close() for server in current + self._retired))

    async def refresh(self) -> None:
        """Callers that come together share one."""
        if not self._refreshing or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._refresh())
        await asyncio.shield(self._refreshing)

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_PERIOD_S)
            await self.refresh()

    async def find(self, name: str) -> ListedModel:
        """By a listed name, or by a Hugging Face id."""
        if not (found := self._listed_as(name)):
            await self.refresh()
            found = self._listed_as(name)
        if found:
            return found
        known = f"the models are {', '.join(self.models)}" if self.models else "none is known"
        if problems := self.problems:
            reasons = "; ".join(problems.values())
            raise unavailable(f"the model was not found ({known}), but {reasons}")
        message = f"the model {name!r:.120} does not exist: {known}"
        raise ApiError(404, message, "model", "model_not_found")

    async def choose(self, name: str, kind: Kind) -> ListedModel:
        """The model that is to answer the request in hand."""
        model = await self.find(name)
        current_request.get().model = model.name
        if (found := model.description.kind) != kind:
            raise ApiError(400, f"{name} is a {found} model: use {_ROUTES[found]}", "model")
        return model

    def _listed_as(self, name: str) -> ListedModel | None:
        if name in self.models:
            return self.models[name]
        matches = [
            model
            for model in self.models.values()
            if name == model.description.hf_model
            and model.name == model.description.served_model_name
        ]
        return matches[0] if name and len(matches) == 1 else None

    async def _refresh(self) -> None:
        await asyncio.gather(*map(self._refresh_url, self.servers))
        replicas = {
            url: [replica for server in servers.values() for replica in server.replicas]
            for url, servers in self.servers.items()
        }
        self.models = by_name(replicas)
        counts = (model.description.processes for model in self.models.values())
        self.workers_wanted = max(counts, default=1)
        for server in [s for s in self._retired if not any(r.calls for r in s.replicas)]:
            self._retired.remove(server)
            await server.connection.close()

    async def _refresh_url(self, url: str) -> None:
        known = self.servers[url]
        # While a name has no address, the servers that it had are the best that there is.
        addresses = await _addresses_of(url) or list(known)
        for address in known.keys() - addresses:
            self._note(f"{address} is no longer an address of {url}")
            self._retired.append(known[address])
        self.servers[url] = servers = {
            address: known.get(address) or Server(TritonConnection(address))
            for address in addresses
        }
        await asyncio.gather(*map(self._refresh_server, servers.values()))

    async def _refresh_server(self, server: Server) -> None:
        connection = server.connection
        try:
            if not (found := replicas_of(connection, await connection.configs())):
                raise unavailable(
                    f"Triton at {connection.address} has no deployment that is ready. If an "
                    "earlier tritongen rendered its repository, render it again"
                )
        except ApiError as error:
            if not connection.problem:
                self._note(str(error))
            connection.problem = str(error)
            return
        if connection.problem or found != server.replicas:
            names = ", ".join(replica.description.served_model_name for replica in found)
            self._note(f"{connection.address} serves {names}")
        if found != server.replicas:
            server.replicas = found
        connection.problem = None

    def _note(self, change: str) -> None:
        if self._logs_changes:
            log.info("%s", change)


async def _addresses_of(url: str) -> list[str]:
    if not url.startswith(DNS_SCHEME):
        return [url]
    name, _, port = url.removeprefix(DNS_SCHEME).rpartition(":")
    try:
        found = await asyncio.to_thread(socket.getaddrinfo, name, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    hosts = sorted({str(address[0]) for *_, address in found})
    return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host in hosts]
