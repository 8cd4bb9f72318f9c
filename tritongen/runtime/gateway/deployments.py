"""What a server offers, read from the configs of its orchestrating (BLS) models."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from tritonclient.grpc import model_config_pb2

from .connection import Inputs, Outputs, TritonConnection
from .errors import ApiError

Kind = Literal["text", "speech"]

# An input that only this kind of BLS has. NVIDIA's own BLS models send no finish_reason.
_MARKS: dict[Kind, str] = {"text": "return_num_output_tokens", "speech": "audio"}
_UNNAMED: dict[Kind, str] = {"text": "llm", "speech": "whisper"}


@dataclass
class Activity:
    running: int = 0
    last_response: float = float("-inf")
    failing: bool = False
    """Whether a request has found the engine unavailable since the last response."""


@dataclass(frozen=True)
class ListedModel:
    connection: TritonConnection
    model: str
    """Triton's name for it."""
    name: str
    kind: Kind
    streams: bool
    inputs: Mapping[str, str]
    """The datatype of each."""
    parameters: Mapping[str, str]
    mixes_beam_widths: bool
    """Whether requests of several widths can meet in the engine, which some executors fail."""
    activity: Activity = field(default_factory=Activity, compare=False)

    @property
    def hf_model(self) -> str:
        return self.parameters.get("hf_model", "")

    @property
    def beams(self) -> Inputs:
        """What each request needs, where the engine takes only one width of beam search."""
        width = int(self.parameters.get("beam_width", 1))
        return {"beam_width": width} if width > 1 else {}

    async def infer(self, inputs: Inputs, take: Callable[[Outputs], None]) -> None:
        def noted(outputs: Outputs) -> None:
            self.activity.last_response = time.monotonic()
            self.activity.failing = False
            take(outputs)

        self.activity.running += 1
        try:
            await self.connection.infer(self.model, self.inputs, inputs, noted)
        except ApiError as error:
            self.activity.failing |= error.status == 503
            raise
        finally:
            self.activity.running -= 1


def deployments_of(connection: TritonConnection, configs: Sequence[Any]) -> list[ListedModel]:
    parameters = {
        config.name: {key: value.string_value for key, value in config.parameters.items()}
        for config in configs
    }
    return [found for config in configs if (found := _deployment(connection, config, parameters))]


def _deployment(
    connection: TritonConnection, config: Any, parameters: Mapping[str, Mapping[str, str]]
) -> ListedModel | None:
    """None for an ensemble, one of its steps, or a model that tritongen did not render."""
    inputs = {tensor.name: _datatype(tensor) for tensor in config.input}
    kind = next((kind for kind, mark in _MARKS.items() if mark in inputs), None)
    outputs = {tensor.name for tensor in config.output}
    if not kind or config.platform == "ensemble" or not outputs >= {"text_output", "finish_reason"}:
        return None
    own = parameters[config.name]
    engine = parameters.get(own.get("engine_model", config.name.replace("_bls", "", 1)), {})
    mixes = kind == "text" and engine.get("max_beam_width", "1") != "1"
    suffix = re.sub("^(tensorrt_llm|whisper)_bls_?", "", config.name)
    name = own.get("served_model_name") or suffix or _UNNAMED[kind]
    streams = config.model_transaction_policy.decoupled
    return ListedModel(connection, config.name, name, kind, streams, inputs, own, mixes)


def _datatype(tensor: Any) -> str:
    name: str = model_config_pb2.DataType.Name(tensor.data_type).removeprefix("TYPE_")
    return "BYTES" if name == "STRING" else name
