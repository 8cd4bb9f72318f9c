"""HTTP and gRPC behind the `Client` interface."""

from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import Client


def connect(endpoint: Endpoint, protocol: str) -> Client:
    if protocol == "grpc":
        from tritongen.smoke.clients.grpc import GrpcClient

        return GrpcClient(endpoint)
    from tritongen.smoke.clients.http import HttpClient

    return HttpClient(endpoint)
