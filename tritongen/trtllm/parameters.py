"""The `tensorrtllm` backend's model parameters, and how it reads their values."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from tritongen.errors import InputError
from tritongen.trtllm.releases import OLDEST, Series

Value = bool | int | float | str
PLACEHOLDER = re.compile(r"\$\{[^}]*\}")

_BOOLEANS = dict.fromkeys(("true", "True", "TRUE", "1"), True) | dict.fromkeys(
    ("false", "False", "FALSE", "0"), False
)
_INT = re.compile(r"\s*[-+]?[0-9]{1,20}")
_FLOAT = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_INT32_MAX = 2**31 - 1
_UINT64_MAX = 2**64 - 1


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["bool", "int", "float", "text"]
    since: Series = OLDEST
    low: float = 0
    high: float = _INT32_MAX
    open_range: bool = False
    """Whether `low` and `high` are themselves out of range."""
    choices: tuple[tuple[str, Series], ...] = ()
    form: tuple[str, str] | None = None
    """A pattern for a text value, and an example of it."""
    until: Series | None = None
    meaning: str = ""
    """For the reference, where the key is tritongen's own."""

    def exists_in(self, series: Series) -> bool:
        """A release older than any known is taken for the oldest."""
        series = max(series, OLDEST)
        return self.since <= series <= (self.until or series)

    def as_backend_reads(self, text: str) -> Value | None:
        """The value that takes effect. None means the default: the backend swallows mistakes."""
        if not text or PLACEHOLDER.fullmatch(text):
            return None
        if self.kind == "bool":
            return _BOOLEANS.get(text)
        if self.kind == "text":
            return text
        # std::stoi and std::stof read a leading number and ignore the rest: "8GB" is 8.
        number = (_INT if self.kind == "int" else _FLOAT).match(text)
        if number is None:
            return None
        return int(number[0]) if self.kind == "int" else float(number[0])

    def objection(self, text: str, series: Series) -> str | None:
        """Why `text` is not a clean value, as the end of a sentence that starts with the key."""
        if self.kind == "bool":
            return None if text in _BOOLEANS else "must be true or false"
        if self.kind == "text":
            choices = [choice for choice, since in self.choices if since <= max(series, OLDEST)]
            if self.choices and text not in choices:
                return f"must be one of {', '.join(choices)}"
            if self.form and not re.fullmatch(self.form[0], text):
                return f"must look like {self.form[1]}"
            return "must not be a ${...} placeholder" if PLACEHOLDER.search(text) else None
        if not (_INT if self.kind == "int" else _FLOAT).fullmatch(text):
            return f"must be {'an integer' if self.kind == 'int' else 'a number'}, with no unit"
        return None if self.in_range(float(text)) else f"must be {self.range_text}"

    def checked(self, text: str, series: Series) -> Value:
        """The value of `--set NAME=TEXT`."""
        if objection := self.objection(text, series):
            raise InputError(f"--set {self.name}={text:.120}: the value {objection}")
        value = self.as_backend_reads(text)
        return "" if value is None else value

    def in_range(self, number: float) -> bool:
        if self.open_range:
            return self.low < number < self.high
        return math.isfinite(number) and self.low <= number <= self.high

    @property
    def range_text(self) -> str:
        if self.open_range:
            return f"above {self.low} and below {self.high}"
        return f"from {self.low} to {self.high}"


def choices(*values: str) -> tuple[tuple[str, Series], ...]:
    return tuple((value, OLDEST) for value in values)


_ID_GROUPS = (r"[0-9]+([,;][0-9]+)*", "0,1 or 0,1;2,3")
_TREE = (r"\{[0-9, ]+\}(, ?\{[0-9, ]+\})*", "{0},{0,0},{1}")

_PARAMETERS = (
    Parameter(
        "gpt_model_type",
        "text",
        choices=choices("inflight_fused_batching", "inflight_batching", "v1", "V1"),
    ),
    Parameter("gpt_model_path", "text"),
    Parameter("encoder_model_path", "text"),
    Parameter("tokenizer_dir", "text", (0, 19)),
    Parameter("xgrammar_tokenizer_info_path", "text", (0, 19)),
    Parameter("guided_decoding_backend", "text", (0, 19), choices=choices("xgrammar")),
    Parameter("max_beam_width", "int", low=1),
    Parameter(
        "decoding_mode",
        "text",
        choices=(
            *choices("top_k", "top_p", "top_k_top_p", "beam_search", "medusa"),
            *((mode, (0, 16)) for mode in ("redrafter", "lookahead", "eagle")),
        ),
    ),
    Parameter(
        "batch_scheduler_policy", "text", choices=choices("guaranteed_no_evict", "max_utilization")
    ),
    Parameter("exclude_input_in_output", "bool"),
    Parameter("kv_cache_free_gpu_mem_fraction", "float", high=1, open_range=True),
    Parameter("max_tokens_in_paged_kv_cache", "int", low=1),
    Parameter("cross_kv_cache_fraction", "float", (0, 14), high=1, open_range=True),
    Parameter("enable_kv_cache_reuse", "bool"),
    Parameter("enable_chunked_context", "bool"),
    Parameter("kv_cache_host_memory_bytes", "int", high=_UINT64_MAX),
    Parameter("kv_cache_onboard_blocks", "bool"),
    Parameter(
        "max_attention_window_size",
        "text",
        form=(r"[1-9][0-9]*(,[1-9][0-9]*)*", "4096 or 512,4096"),
    ),
    Parameter("sink_token_length", "int", low=1),
    Parameter("gpu_device_ids", "text", form=_ID_GROUPS),
    Parameter("participant_ids", "text", (0, 13), form=_ID_GROUPS),
    Parameter("num_nodes", "int", (0, 19), low=1),
    Parameter("executor_worker_path", "text"),
    Parameter("multi_block_mode", "bool", (0, 15)),
    Parameter("multiBlockMode", "bool", until=(0, 14)),
    Parameter("enable_context_fmha_fp32_acc", "bool", (0, 15)),
    Parameter("enableContextFMHAFP32Acc", "bool", until=(0, 14)),
    Parameter("cuda_graph_mode", "bool", (0, 15)),
    Parameter("cuda_graph_cache_size", "int", (0, 15)),
    Parameter("normalize_log_probs", "bool"),
    Parameter("gpu_weights_percent", "float", high=1),
    Parameter("cancellation_check_period_ms", "int"),
    Parameter("stats_check_period_ms", "int"),
    Parameter("iter_stats_max_iterations", "int"),
    Parameter("request_stats_max_iterations", "int"),
    Parameter("recv_poll_period_ms", "int", (0, 13)),
    Parameter("lora_cache_optimal_adapter_size", "int", low=1),
    Parameter("lora_cache_max_adapter_size", "int", low=1),
    Parameter("lora_cache_gpu_memory_fraction", "float", high=1, open_range=True),
    Parameter("lora_cache_host_memory_bytes", "int", high=_UINT64_MAX),
    Parameter("lora_prefetch_dir", "text", (0, 19)),
    Parameter("medusa_choices", "text", form=_TREE),
    Parameter("eagle_choices", "text", (0, 16), form=_TREE),
    Parameter("lookahead_window_size", "int", (0, 19), low=1),
    Parameter("lookahead_ngram_size", "int", (0, 19), low=1),
    Parameter("lookahead_verification_set_size", "int", (0, 19)),
    Parameter("speculative_decoding_fast_logits", "bool", (0, 15)),
    Parameter("enable_trt_overlap", "bool", (0, 21)),
)
PARAMETERS = {parameter.name: parameter for parameter in _PARAMETERS}

KV_FRACTION = "kv_cache_free_gpu_mem_fraction"
DEFAULT_KV_FRACTION = 0.9

# From 0.19 the load fails unless these keys exist. An empty value switches guided decoding off.
GUIDED_DECODING_KEYS = ("tokenizer_dir", "xgrammar_tokenizer_info_path", "guided_decoding_backend")

# What 0.12 to 0.14 read in place of the documented keys.
EARLY_SPELLINGS = {
    "multi_block_mode": "multiBlockMode",
    "enable_context_fmha_fp32_acc": "enableContextFMHAFP32Acc",
}

# Found in NVIDIA's templates, but without effect in the C++ backend.
INERT_KEYS = ("worker_path", "FORCE_CPU_ONLY_INPUT_TENSORS")


def effective(written: Mapping[str, str], series: Series) -> dict[str, Value]:
    """The parameters of a config that take effect in a release, with the values it reads."""
    values = {
        key: PARAMETERS[key].as_backend_reads(text)
        for key, text in written.items()
        if key in PARAMETERS and PARAMETERS[key].exists_in(series)
    }
    return {key: value for key, value in values.items() if value is not None}


def widest_window(values: Mapping[str, Value]) -> int | None:
    """Of the attention windows, which may be a list with one for each layer."""
    sizes = str(values.get("max_attention_window_size", "")).split(",")
    return max((int(size) for size in sizes if size.isdecimal()), default=None)
