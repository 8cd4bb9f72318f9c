"""The tensors that the `tensorrtllm` backend reads and writes, by release.

Only those that tritongen declares or rehearses are listed. The backend reinterprets bytes without
checking their type, so the dtypes here are exactly upstream's.
"""

from dataclasses import dataclass, replace

from tritongen.trtllm.releases import OLDEST, Release, Series


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    dims: tuple[int, ...] = (1,)
    since: Series = OLDEST
    until: Series | None = None
    optional: bool = True
    scalar: bool = False
    """Reshaped to one value a row, as the backend expects of options."""
    ragged: bool = False

    def exists_in(self, series: Series) -> bool:
        series = max(series, OLDEST)
        return self.since <= series <= (self.until or series)


def _option(name: str, dtype: str, since: Series = OLDEST, until: Series | None = None) -> Tensor:
    return Tensor(name, dtype, since=since, until=until, scalar=True)


def _array(name: str, dtype: str, dims: tuple[int, ...], since: Series = OLDEST) -> Tensor:
    return Tensor(name, dtype, dims, since, ragged=True)


_INPUTS = (
    _array("input_ids", "INT32", (-1,)),
    replace(_option("input_lengths", "INT32"), optional=False),
    replace(_option("request_output_len", "INT32"), optional=False),
    _array("decoder_input_ids", "INT32", (-1,)),
    _array("encoder_input_features", "FP16", (-1, -1), (0, 15)),
    _option("encoder_output_lengths", "INT32", (0, 15)),
    _option("end_id", "INT32"),
    _option("pad_id", "INT32"),
    _array("stop_words_list", "INT32", (2, -1)),
    _array("bad_words_list", "INT32", (2, -1)),
    _array("embedding_bias", "FP32", (-1,)),
    _option("streaming", "BOOL"),
    _option("stop", "BOOL"),
    _option("exclude_input_in_output", "BOOL", (0, 14)),
    _option("beam_width", "INT32"),
    _option("num_return_sequences", "INT32", (0, 14)),
    _option("temperature", "FP32"),
    _option("runtime_top_k", "INT32"),
    _option("runtime_top_p", "FP32"),
    _option("len_penalty", "FP32"),
    _option("repetition_penalty", "FP32"),
    _option("presence_penalty", "FP32"),
    _option("frequency_penalty", "FP32"),
    _option("min_length", "INT32", until=(0, 19)),
    _option("min_tokens", "INT32", (0, 20)),
    _option("random_seed", "UINT64", until=(0, 19)),
    _option("seed", "UINT64", (0, 20)),
    _option("return_log_probs", "BOOL"),
    _option("return_context_logits", "BOOL"),
    _option("return_generation_logits", "BOOL"),
    _option("return_kv_cache_reuse_stats", "BOOL", (0, 16), (0, 18)),
    _option("return_perf_metrics", "BOOL", (0, 19)),
    _option("return_num_input_tokens", "BOOL", (1, 0)),
    _option("return_num_output_tokens", "BOOL", (1, 0)),
    _array("prompt_embedding_table", "FP16", (-1, -1)),
    _option("prompt_vocab_size", "INT32"),
    _array("prompt_table_extra_ids", "UINT64", (-1,), (0, 13)),
    _option("lora_task_id", "UINT64"),
    _array("lora_weights", "FP16", (-1, -1)),
    _array("lora_config", "INT32", (-1, 3)),
    _array("guided_decoding_guide_type", "STRING", (1,), (0, 19)),
    _array("guided_decoding_guide", "STRING", (1,), (0, 19)),
)

PERF_METRICS = (
    Tensor("kv_cache_alloc_new_blocks", "INT32", since=(0, 16)),
    Tensor("kv_cache_reused_blocks", "INT32", since=(0, 16)),
    Tensor("kv_cache_alloc_total_blocks", "INT32", since=(0, 16)),
    Tensor("arrival_time_ns", "INT64", since=(0, 19)),
    Tensor("first_scheduled_time_ns", "INT64", since=(0, 19)),
    Tensor("first_token_time_ns", "INT64", since=(0, 19)),
    Tensor("last_token_time_ns", "INT64", since=(0, 19)),
    Tensor("acceptance_rate", "FP32", since=(0, 19)),
    Tensor("total_accepted_draft_tokens", "INT32", since=(0, 19)),
    Tensor("total_draft_tokens", "INT32", since=(0, 19)),
)

_OUTPUTS = (
    Tensor("output_ids", "INT32", (-1, -1)),
    Tensor("sequence_length", "INT32", (-1,)),
    Tensor("cum_log_probs", "FP32", (-1,)),
    Tensor("output_log_probs", "FP32", (-1, -1)),
    Tensor("context_logits", "FP32", (-1, -1)),
    Tensor("generation_logits", "FP32", (-1, -1, -1)),
    Tensor("batch_index", "INT32"),
    Tensor("sequence_index", "INT32", since=(0, 14)),
    Tensor("num_input_tokens", "INT32", since=(1, 0)),
    Tensor("num_output_tokens", "INT32", since=(1, 0)),
    *PERF_METRICS,
)

INPUTS = {tensor.name: tensor for tensor in _INPUTS}
OUTPUTS = {tensor.name: tensor for tensor in _OUTPUTS}

# Options that only some engines and runtimes have: for more outputs, and for whole features.
OUTPUT_OPTIONS = ("return_context_logits", "return_generation_logits", "return_perf_metrics")
FEATURE_OPTIONS = (
    "prompt_embedding_table",
    "prompt_vocab_size",
    "lora_task_id",
    "lora_weights",
    "lora_config",
    "guided_decoding_guide_type",
    "guided_decoding_guide",
)

STREAM_MARKS = ("arrival_time_ns", "last_token_time_ns", "sequence_index")
"""The outputs that say which stream a response is of, and whether it is the last."""
# Before Triton 24.10, an ensemble sends no response while one of its outputs is missing.
FIRST_TO_OMIT_OUTPUTS: Series = (0, 14)

# 0.20 renamed these, with no alias.
RENAMED = {"min_length": "min_tokens", "random_seed": "seed"}

# LoRA weights must have the engine's own dtype, where upstream's template always declares FP16.
_LORA_DTYPES = {"float16": "FP16", "bfloat16": "BF16", "float32": "FP32"}

# From this release the logits are declared in the engine's own dtype.
TYPED_LOGITS_SINCE: Series = (0, 17)


def inputs_of(release: Release, dtype: str = "float16") -> dict[str, Tensor]:
    """`dtype` is the engine's."""
    series = release.series
    # Builds between 0.19.0 and 0.20.0 exist with either spelling; the other one is ignored.
    between = series == (0, 19) or (series == (0, 20) and release.version.is_prerelease)
    either = {*RENAMED, *RENAMED.values()} if between else set()
    inputs = {
        name: tensor
        for name, tensor in INPUTS.items()
        if tensor.exists_in(series) or name in either
    }
    if "encoder_input_features" not in inputs:
        inputs["input_ids"] = replace(inputs["input_ids"], optional=False)
    inputs["lora_weights"] = replace(inputs["lora_weights"], dtype=_LORA_DTYPES.get(dtype, "FP16"))
    return inputs


def outputs_of(release: Release) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in OUTPUTS.items() if tensor.exists_in(release.series)}
