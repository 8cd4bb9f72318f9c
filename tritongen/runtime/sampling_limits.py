"""The sampling values that TensorRT-LLM's executor refuses, as read in its `SamplingConfig`.

The real backend leaks a response factory for each request that it refuses, so the entry models
refuse these values first.
"""

import math
from collections.abc import Callable, Mapping

from .inputs import RequestError, Tensors

NO_TOKEN_LIMIT = 2**30 - 1
"""A `max_tokens` from here up asks for all the room that is left. It is half of INT32's range,
since the engine adds the prompt's length to it."""

_Limit = tuple[str, Callable[[float], bool]]
_POSITIVE: _Limit = ("be positive", lambda value: value > 0)
_NOT_NEGATIVE: _Limit = ("not be negative", lambda value: value >= 0)
_ANY: _Limit = ("be finite", math.isfinite)

# By the engine's names. The backend takes a top-p of 0 or less as unset.
_LIMITS: dict[str, _Limit] = {
    "request_output_len": _POSITIVE,
    "beam_width": _POSITIVE,
    "num_return_sequences": _POSITIVE,
    "runtime_top_k": _NOT_NEGATIVE,
    "runtime_top_p": ("be at most 1", lambda value: value <= 1),
    "temperature": _NOT_NEGATIVE,
    "len_penalty": _NOT_NEGATIVE,
    "repetition_penalty": _POSITIVE,
    "presence_penalty": _ANY,
    "frequency_penalty": _ANY,
    "min_tokens": _NOT_NEGATIVE,
    "min_length": _NOT_NEGATIVE,
}
SAMPLING_INPUTS = tuple(_LIMITS)

ENGINE_NAMES = {
    "max_tokens": "request_output_len",
    "stream": "streaming",
    "top_k": "runtime_top_k",
    "top_p": "runtime_top_p",
    "length_penalty": "len_penalty",
}
"""The inputs that the entry models and the engine name differently."""

METRIC_FLAGS = ("return_perf_metrics", "return_kv_cache_reuse_stats")
"""The input that asks for performance metrics, and its forerunner of 0.16 to 0.18."""

GUIDE_TYPES = ("json", "json_schema", "regex", "ebnf_grammar")
"""The backend ignores a guide of any other type. Only `json` needs no guide."""


def check_sampling(tensors: Tensors, engine_names: Mapping[str, str] | None = None) -> None:
    """Refuses a request with a value out of range in any row, naming the input as it was sent."""
    for name, array in tensors.items():
        if limit := _LIMITS.get(engine_names.get(name, name) if engine_names else name):
            for value in array.ravel().tolist():
                for rule, holds in (_ANY, limit):
                    if not holds(value):
                        raise RequestError(f"{name} must {rule}, not {value:.7g}")
    if "beam_width" in tensors and "num_return_sequences" in tensors:
        beams, sequences = tensors["beam_width"], tensors["num_return_sequences"]
        if ((beams > 1) & (sequences > beams)).any():
            raise RequestError("num_return_sequences must not exceed beam_width")
