"""Choosing the client for a protocol. gRPC takes long to import, so each is imported on use."""

from tritongen.smoke.clients.client import Client
from tritongen.smoke.clients.endpoint import Endpoint


def connect(endpoint: Endpoint, protocol: str, timeout: float, http: Endpoint | None) -> Client:
    """`http` is the same server's HTTP address, where that is known."""
    if protocol == "grpc":
        from tritongen.smoke.clients.grpc import GrpcClient

        return GrpcClient(endpoint, timeout, http)
    from tritongen.smoke.clients.http import HttpClient

    return HttpClient(endpoint, timeout)
