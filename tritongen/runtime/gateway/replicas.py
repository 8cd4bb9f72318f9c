"""One deployment on one server: the requests to its BLS model, and a watch on that process."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tritonclient.grpc import model_config_pb2

from .. import error_codes, health
from ..description import Description
from .connection import Call, TritonConnection
from .errors import ApiError, TritonError, unavailable, unsupported
from .tensors import Inputs, Outputs, request_message

_SILENCE_S = 2
_PING_TIMEOUT_S = 5
_AVOID_AFTER_FAILURE_S = 15
# Triton's words for a Python model whose process has died. A server that drains has others.
_DEAD_PROCESS = "is not healthy"


@dataclass
class Replica:
    connection: TritonConnection
    description: Description
    input_types: Mapping[str, str]
    calls: set[Call] = field(default_factory=set, compare=False)
    last_response: float = field(default=-math.inf, compare=False)
    last_failure: float = field(default=-math.inf, compare=False)
    """When a request last found the engine unavailable."""
    _watch: "asyncio.Task[None] | None" = field(default=None, compare=False)

    @property
    def is_suspect(self) -> bool:
        since = max(self.last_response, time.monotonic() - _AVOID_AFTER_FAILURE_S)
        return self.connection.problem is not None or self.last_failure > since

    async def responses(self, inputs: Inputs, request_id: str) -> AsyncGenerator[Outputs, None]:
        """Closing this cancels the request in Triton."""
        call = await self._call(inputs, request_id)
        self.calls.add(call)
        if not self._watch or self._watch.done():
            self._watch = asyncio.create_task(self._watch_the_bls())
        unfinished = inputs.get("num_return_sequences", 1)
        try:
            while outputs := await call.read():
                self.last_response = call.last_heard
                unfinished -= "finish_reason" in outputs
                yield outputs
            if unfinished:
                raise unavailable(f"Triton at {self.connection.address} ended the reply unfinished")
        except ApiError as error:
            if error.status != 503:
                raise
            self.last_failure = time.monotonic()
            # A server that goes between its last response and the stream's end has lost nothing.
            if unfinished:
                raise
        finally:
            self.calls.remove(call)
            call.cancel()

    async def _call(self, inputs: Inputs, request_id: str) -> Call:
        model = self.description.models["bls"]
        if unknown := inputs.keys() - self.input_types.keys():
            raise unsupported(min(unknown), f"the config of {model} has no such input")
        message = await request_message(model, request_id, self.input_types, inputs)
        return self.connection.call(message)

    async def _watch_the_bls(self) -> None:
        """When a BLS process dies, Triton refuses new requests but never ends the open ones."""
        while self.calls:
            await asyncio.sleep(_SILENCE_S / 2)
            since = time.monotonic() - _SILENCE_S
            if not any(call.last_heard < since for call in self.calls):
                continue
            # Triton chooses the process that takes each, so a dead one is met now or soon.
            pings = (self._ping() for _ in range(self.description.processes))
            if death := next(filter(None, await asyncio.gather(*pings)), None):
                for call in self.calls:
                    if call.last_heard < since:
                        call.break_off(unavailable(death))

    async def _ping(self) -> str | None:
        """Triton's error, if it says that the process has died."""
        with suppress(ApiError, asyncio.TimeoutError):
            call = await self._call(health.ping(self.description), error_codes.PING_ID)
            try:
                await asyncio.wait_for(call.read(), _PING_TIMEOUT_S)
            except TritonError as error:
                return str(error) if _DEAD_PROCESS in error.raw else None
            finally:
                call.cancel()
        return None


def replicas_of(connection: TritonConnection, configs: Sequence[Any]) -> list[Replica]:
    replicas = []
    for config in configs:
        parameters = {key: value.string_value for key, value in config.parameters.items()}
        if description := Description.from_parameters(parameters):
            types = {tensor.name: _datatype(tensor) for tensor in config.input}
            replicas.append(Replica(connection, description, types))
    return replicas


def _datatype(tensor: Any) -> str:
    name: str = model_config_pb2.DataType.Name(tensor.data_type).removeprefix("TYPE_")
    return "BYTES" if name == "STRING" else name
