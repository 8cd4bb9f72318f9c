"""One Triton server, over gRPC."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import InferInput, aio
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from .errors import ApiError, from_triton, unavailable

Inputs = Mapping[str, Any]
"""One row of a request: a value or a list of values for each tensor."""
Outputs = dict[str, Any]
"""The first value of each tensor of a response, which of several beams is the best."""

_LOOKUP_TIMEOUT_S = 4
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
        self._client = aio.InferenceServerClient(address, channel_args=_CHANNEL)

    async def close(self) -> None:
        await self._client.close()

    async def configs(self) -> list[Any]:
        """Those of the models that are ready."""
        client, timeout = self._client, _LOOKUP_TIMEOUT_S
        try:
            index = await client.get_model_repository_index(client_timeout=timeout)
            names = sorted({model.name for model in index.models if model.state == "READY"})
            replies = await asyncio.gather(
                *(client.get_model_config(name, client_timeout=timeout) for name in names)
            )
        except InferenceServerException as error:
            raise self._unreachable(error.message()) from None
        return [reply.config for reply in replies]

    async def infer(
        self, model: str, types: Mapping[str, str], inputs: Inputs, take: Callable[[Outputs], None]
    ) -> None:
        """Gives each response to `take`. Cancelling this cancels the request in Triton.

        Each request has a gRPC stream of its own, because Triton cancels only whole streams.
        """

        async def request() -> AsyncIterator[dict[str, Any]]:
            yield {"model_name": model, "inputs": tensors}

        tensors = [_tensor(name, types[name], value) for name, value in inputs.items()]
        responses = self._client.stream_infer(request())
        failure, finished = None, False
        try:
            # To the end even after an error, so that a finished stream is not cancelled.
            async for result, error in responses:
                if error:
                    failure = failure or from_triton(error.message())
                elif outputs := result.get_response().outputs:
                    values = {out.name: result.as_numpy(out.name).item(0) for out in outputs}
                    finished = "finish_reason" in values
                    take(values)
        except grpc.RpcError as error:
            failure = failure or self._unreachable(error.details())
        finally:
            responses.cancel()
        if not finished:
            raise failure or unavailable(f"Triton at {self.address} ended the reply unfinished")

    def _unreachable(self, reason: str) -> ApiError:
        return unavailable(f"Triton does not answer gRPC at {self.address}: {reason}")


def _tensor(name: str, datatype: str, value: Any) -> Any:
    row = np.array([value if isinstance(value, list) else [value]], triton_to_np_dtype(datatype))
    return InferInput(name, row.shape, datatype).set_data_from_numpy(row)
