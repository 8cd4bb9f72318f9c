"""The `--set` keys that are Triton's own, outside the engine model's `parameters`."""

from collections.abc import Mapping
from dataclasses import dataclass

from tritongen.runtime.description import Description
from tritongen.trtllm.parameters import Parameter, Value

_INSTANCES = {
    "preprocessing": "Processes of the ensemble's first step. The default is 1.",
    "postprocessing": "Processes of the ensemble's last step. The default is 1.",
    "bls": "Processes of the BLS model. The default for text is one for each 128 of the batch "
    "size, from 1 to 8. It is 1 for speech, and for an engine with beams.",
    "engine": "Copies of the engine. The default is 1.",
}
_SETTINGS = (
    Parameter(
        "triton_max_batch_size",
        "int",
        low=1,
        meaning="The most prompts in one request. The default is the engine's batch size. It does "
        "not limit in-flight batching.",
    ),
    Parameter(
        "ensemble_perf_metrics",
        "bool",
        meaning="Whether the ensemble gives the performance metrics too. It is off by default, "
        "since an ensemble pays for each output on every streamed token.",
    ),
    Parameter(
        "max_stream_delay_milliseconds",
        "int",
        high=1000,
        meaning="How long a busy BLS model may hold a token so that others share its chunk. The "
        "default is 50. With 0, each token has a chunk of its own.",
    ),
    Parameter(
        "max_queue_size",
        "int",
        meaning="The most requests that wait for the engine. The default, 0, is no limit.",
    ),
    Parameter(
        "max_queue_delay_microseconds",
        "int",
        meaning="How long Triton holds a request for others to join it. The default is 0.",
    ),
    *(
        Parameter(f"{role}_instance_count", "int", low=1, high=256, meaning=meaning)
        for role, meaning in _INSTANCES.items()
    ),
)
TRITON_SETTINGS = {setting.name: setting for setting in _SETTINGS}


@dataclass(frozen=True)
class TritonSettings:
    max_batch_size: int
    batch_size_origin: str
    ensemble_perf_metrics: int = 0
    max_stream_delay_milliseconds: int = 50
    max_queue_size: int = 0
    max_queue_delay_microseconds: int = 0
    preprocessing_instance_count: int = 1
    postprocessing_instance_count: int = 1
    bls_instance_count: int = 1
    engine_instance_count: int = 1


def triton_settings(
    chosen: Mapping[str, Value], description: Description, origin: str
) -> TritonSettings:
    """`origin` is that of the description's batch size."""
    values = {key: int(value) for key, value in chosen.items()}
    # On an engine, one instance has to see all requests to keep beam widths apart.
    mixes_widths = description.runtime == "engine" and description.beam_width > 1
    if description.kind == "text" and not mixes_widths:
        values.setdefault("bls_instance_count", description.processes)
    size = values.pop("triton_max_batch_size", None)
    return TritonSettings(size or description.max_batch_size, "--set" if size else origin, **values)
