"""Choosing the client for a server."""

import time
from collections.abc import Sequence

from tritongen.smoke.clients.client import Client, Discovery
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.http import HttpClient
from tritongen.smoke.clients.openai import OpenAiClient

_POLL_SECONDS = 0.5


def candidates(
    endpoint: Endpoint, protocol: str | None, timeout: float, http: Endpoint | None
) -> list[Client]:
    """The clients to try, in order. `http` is the same server's HTTP address, if that is known."""
    if protocol == "grpc":
        from tritongen.smoke.clients.grpc import GrpcClient  # It takes long to import.

        return [GrpcClient(endpoint, timeout, http)]
    if protocol == "openai":
        return [OpenAiClient(endpoint, timeout)]
    if protocol is None and endpoint.prefix.endswith("/v1"):
        return [HttpClient(endpoint, timeout), OpenAiClient(endpoint, timeout)]
    return [HttpClient(endpoint, timeout)]


def discover(
    clients: Sequence[Client], named: Sequence[str], wait: float
) -> tuple[Client, Discovery]:
    """The first client whose protocol the server speaks, or else the last, and what it found."""
    deadline = time.monotonic() + wait
    while True:
        for client in clients:
            if (found := client.discover(named)).recognised:
                break
        if not found.may_improve or time.monotonic() >= deadline:
            return client, found
        time.sleep(_POLL_SECONDS)
