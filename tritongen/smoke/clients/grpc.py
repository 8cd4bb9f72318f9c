"""Triton's gRPC service. `tritonclient`'s stubs allow what its client does not: a stream, with
a deadline, for each request."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import grpc
import numpy as np
from google.protobuf.json_format import MessageToDict
from tritonclient.grpc import InferResult, service_pb2, service_pb2_grpc
from tritonclient.utils import serialize_byte_tensor, triton_to_np_dtype

from tritongen.documents import read_bytes
from tritongen.errors import InputError
from tritongen.smoke.clients import exchanges
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import ModelRequest, RequestFailure, Response
from tritongen.smoke.clients.triton import TritonClient

_TRITON_HTTP_PORT = 8000


class GrpcClient(TritonClient):
    protocol = "grpc"

    def __init__(self, endpoint: Endpoint, timeout: float, http: Endpoint | None = None) -> None:
        # Triton's HTTP port is the one before gRPC's, unless it was changed.
        port = endpoint.port - 1 if endpoint.port else _TRITON_HTTP_PORT
        super().__init__(endpoint, timeout, http or replace(endpoint, port=port))
        if endpoint.prefix:
            raise InputError(f"gRPC has no path prefix, but --url ends in {endpoint.prefix}")
        self._metadata = [(name.lower(), value) for name, value in endpoint.headers]
        for name, _ in self._metadata:
            if not re.fullmatch(r"[a-z0-9_.-]+", name) or name.endswith("-bin"):
                raise InputError(f"gRPC cannot carry a text header named {name}")
        options = [
            ("grpc.max_receive_message_length", exchanges.MAX_REPLY_BYTES),
            # For --wait: the default grows to two minutes.
            ("grpc.max_reconnect_backoff_ms", 1000),
        ]
        if endpoint.tls:
            roots = read_bytes(endpoint.cacert) if endpoint.cacert else None
            credentials = grpc.ssl_channel_credentials(roots)
            self._channel = grpc.secure_channel(endpoint.address, credentials, options)
        else:
            self._channel = grpc.insecure_channel(endpoint.address, options)
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)

    def _version(self, timeout: float) -> str:
        with self._options(timeout) as options:
            about = self._stub.ServerMetadata(service_pb2.ServerMetadataRequest(), **options)
        return str(about.version)

    def _index(self, timeout: float) -> list[dict[str, Any]]:
        with self._options(timeout) as options:
            index = self._stub.RepositoryIndex(service_pb2.RepositoryIndexRequest(), **options)
        return [MessageToDict(entry) for entry in index.models]

    def _config(self, model: str, timeout: float) -> dict[str, Any]:
        with self._options(timeout) as options:
            reply = self._stub.ModelConfig(service_pb2.ModelConfigRequest(name=model), **options)
        return MessageToDict(reply.config, preserving_proto_field_name=True)

    def _send(
        self, request: ModelRequest, receive: Callable[[Response], None], timeout: float
    ) -> None:
        message = _encode(request)
        with self._options(timeout) as options:
            if not request.model.decoupled:
                receive(_decode(self._stub.ModelInfer(message, **options)))
                return
            # With our side closed, the server ends the stream after the final response.
            stream = self._stub.ModelStreamInfer(iter([message]), **options)
            size = 0
            try:
                for event in stream:
                    size += event.ByteSize()
                    if event.error_message:
                        raise exchanges.of_status(None, event.error_message)
                    if size > exchanges.MAX_REPLY_BYTES:
                        raise exchanges.endless()
                    receive(_decode(event.infer_response))
            finally:
                stream.cancel()

    def close(self) -> None:
        self._channel.close()

    @contextmanager
    def _options(self, timeout: float) -> Iterator[dict[str, Any]]:
        try:
            yield {"timeout": timeout, "metadata": self._metadata}
        except grpc.RpcError as error:
            code, details = error.code().name, error.details() or ""
            if code == "DEADLINE_EXCEEDED" or details == "Deadline Exceeded":
                raise exchanges.hung(timeout) from error
            if code == "RESOURCE_EXHAUSTED" and "larger than max" in details:
                raise exchanges.endless() from error
            if code == "UNAVAILABLE" and re.search("failed to connect|resolv|resolution", details):
                raise RequestFailure("unreachable", f"cannot connect: {details}") from error
            if code == "UNAVAILABLE" and re.search("(?i)socket|reset|stream removed", details):
                raise RequestFailure("dropped", f"the connection dropped: {details}") from error
            # A gateway's own HTTP status reaches a gRPC client only in the text.
            if status := re.search(r"http2 header with status: (\d+)", details):
                raise exchanges.of_status(int(status[1]), details) from error
            busy = code in ("UNAVAILABLE", "RESOURCE_EXHAUSTED")
            raise RequestFailure("busy" if busy else "refused", details or code) from error


def _encode(request: ModelRequest) -> Any:
    """Shapes each value as `generate` would: the innermost open dimension takes the elements."""
    message = service_pb2.ModelInferRequest(model_name=request.model.name)
    for name, value in request.inputs.items():
        if (tensor := request.model.inputs.get(name)) is None:
            raise RequestFailure("refused", f"the type of {name} is unknown, and gRPC needs it")
        values = value if isinstance(value, list) else [value]
        shape = [1] * request.model.batched + [max(size, 1) for size in tensor.dims]
        if -1 in tensor.dims:
            innermost = -1 - tensor.dims[::-1].index(-1)
            shape[innermost] = len(values) // math.prod(shape)
        message.inputs.add(name=name, datatype=tensor.datatype, shape=shape)
        try:
            if tensor.datatype == "BYTES":
                strings = np.array([text.encode(errors="replace") for text in values], dtype=object)
                message.raw_input_contents.append(serialize_byte_tensor(strings).item())
            else:
                array = np.array(values).astype(triton_to_np_dtype(tensor.datatype))
                message.raw_input_contents.append(array.tobytes())
        except (AttributeError, ValueError, OverflowError) as error:
            reason = f"{name} is declared as {tensor.datatype}, which cannot hold its value"
            raise RequestFailure("refused", reason) from error
    return message


def _decode(response: Any) -> Response:
    result = InferResult(response)
    try:
        outputs = {o.name: result.as_numpy(o.name).ravel().tolist() for o in response.outputs}
    except Exception as error:  # NumPy and struct each have their own for a mangled tensor.
        raise RequestFailure("garbled", f"the reply holds a malformed tensor: {error}") from error
    return {
        name: [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]
        for name, values in outputs.items()
    }
