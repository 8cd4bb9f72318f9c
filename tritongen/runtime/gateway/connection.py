"""One Triton server, over gRPC."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

import grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

from .errors import ApiError, TritonError, unavailable
from .tensors import Outputs, outputs_of

_LOOKUP_TIMEOUT_S = 4
_STREAM_INFER = "/inference.GRPCInferenceService/ModelStreamInfer"
_CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # The default grows to two minutes, for which a restarted server would stay out of reach.
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.initial_reconnect_backoff_ms", 100),
    # A container's proxy is for the outside world.
    ("grpc.enable_http_proxy", 0),
]


class TritonConnection:
    def __init__(self, address: str) -> None:
        self.address = address
        self.problem: str | None = None
        """Why the server is of no use just now."""
        self._channel = grpc.aio.insecure_channel(address, _CHANNEL)
        self._service = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)
        self._infer = self._channel.stream_stream(
            _STREAM_INFER, response_deserializer=service_pb2.ModelStreamInferResponse.FromString
        )

    async def close(self) -> None:
        await self._channel.close()

    async def configs(self) -> list[Any]:
        """Those of the models that are ready."""
        service, timeout = self._service, _LOOKUP_TIMEOUT_S
        try:
            ready = service_pb2.RepositoryIndexRequest(ready=True)
            index = await service.RepositoryIndex(ready, timeout=timeout)
            replies = await asyncio.gather(
                *(
                    service.ModelConfig(service_pb2.ModelConfigRequest(name=name), timeout=timeout)
                    for name in sorted({model.name for model in index.models})
                )
            )
        except grpc.RpcError as error:
            raise _unreachable(self.address, error.details()) from None
        return [reply.config for reply in replies]

    def call(self, message: bytes) -> "Call":
        """Each request has a gRPC stream of its own, because Triton cancels only whole streams."""

        # Unlike a list, a generator lets go of a large message once it has been sent.
        async def once() -> AsyncIterator[bytes]:
            yield message

        try:
            return Call(self._infer(once()), self.address)
        except grpc.aio.UsageError as closed:
            raise _unreachable(self.address, str(closed)) from None


class Call:
    """One request in Triton."""

    def __init__(self, stream: Any, address: str) -> None:
        self.last_heard = time.monotonic()
        self._stream = stream
        self._address = address
        self._failure: ApiError | None = None
        self._broken_off = False

    async def read(self) -> Outputs | None:
        """The next response, or None after the last."""
        try:
            # To the end even after an error, so that a finished stream is not cancelled.
            while (message := await self._stream.read()) is not grpc.aio.EOF:
                if message.error_message:
                    self._failure = self._failure or TritonError(message.error_message)
                elif not self._failure and (outputs := outputs_of(message.infer_response)):
                    self.last_heard = time.monotonic()
                    return outputs
        except grpc.RpcError as error:
            self._failure = self._failure or _unreachable(self._address, error.details())
        except asyncio.CancelledError:
            if not self._broken_off:
                raise
        if self._failure:
            raise self._failure
        return None

    def cancel(self) -> None:
        self._stream.cancel()

    def break_off(self, error: ApiError) -> None:
        """Makes `read` raise the error."""
        self._failure, self._broken_off = error, True
        self.cancel()


def _unreachable(address: str, reason: str) -> ApiError:
    return unavailable(f"Triton does not answer gRPC at {address}: {reason}")
