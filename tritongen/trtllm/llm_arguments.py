"""The arguments of `tensorrt_llm.LLM` on the PyTorch runtime that a deployment may set.

Read from `TorchLlmArgs` and `KvCacheConfig` of 1.2.1, and for encoders from the docs of 1.3.
Left out are those that tritongen's adapter depends on (tokenizer, sampler, backend), those that
take objects, and `trust_remote_code`.
"""

from tritongen.trtllm.parameters import Parameter, choices

CROSS_FRACTION = "kv_cache_config.cross_kv_cache_fraction"
GUIDED_BACKEND = "guided_decoding_backend"

_SIZES = (
    "tensor_parallel_size",
    "pipeline_parallel_size",
    "moe_tensor_parallel_size",
    "moe_expert_parallel_size",
    "moe_cluster_parallel_size",
    "gpus_per_node",
    "max_batch_size",
    "max_input_len",
    "max_seq_len",
    "max_num_tokens",
    "max_beam_width",
    "stream_interval",
    "garbage_collection_gen0_threshold",
    "kv_cache_config.max_tokens",
    "kv_cache_config.tokens_per_block",
)
_SWITCHES = (
    "enable_chunked_prefill",
    "enable_attention_dp",
    "enable_lm_head_tp_in_adp",
    "enable_autotuner",
    "enable_min_latency",
    "enable_iter_perf_stats",
    "enable_iter_req_stats",
    "disable_overlap_scheduler",
    "force_dynamic_quantization",
    "print_iter_log",
    "kv_cache_config.enable_block_reuse",
    "kv_cache_config.enable_partial_reuse",
    "kv_cache_config.copy_on_partial_reuse",
    "kv_cache_config.use_uvm",
)
_INTEGERS = (r"[1-9][0-9]*(,[1-9][0-9]*)*", "16 or 16,32")

_ARGUMENTS = (
    *(Parameter(name, "int", low=1) for name in _SIZES),
    *(Parameter(name, "bool") for name in _SWITCHES),
    Parameter("dtype", "text", choices=choices("auto", "float16", "bfloat16", "float32")),
    Parameter(GUIDED_BACKEND, "text", choices=choices("xgrammar", "llguidance", "")),
    Parameter(CROSS_FRACTION, "float", (1, 3), high=1, open_range=True),
    Parameter("encoder_max_batch_size", "int", (1, 3), low=1),
    Parameter("encoder_max_num_tokens", "int", (1, 3), low=1),
    Parameter("attn_backend", "text"),
    Parameter("allreduce_strategy", "text"),
    Parameter("load_format", "text"),
    Parameter("pp_partition", "text", form=_INTEGERS),
    Parameter("batch_wait_timeout_ms", "float"),
    Parameter("batch_wait_timeout_iters", "int"),
    Parameter("batch_wait_max_tokens_ratio", "float", high=1),
    Parameter("disable_flashinfer_sampling", "bool", until=(1, 2)),
    Parameter("fail_fast_on_attention_window_too_large", "bool", until=(1, 2)),
    Parameter("kv_cache_config.dtype", "text"),
    Parameter("kv_cache_config.max_attention_window", "text", form=_INTEGERS),
    Parameter("kv_cache_config.host_cache_size", "int", high=2**63),
    Parameter("kv_cache_config.max_gpu_total_bytes", "int", high=2**63),
    Parameter("kv_cache_config.onboard_blocks", "bool", until=(1, 2)),
)
ARGUMENTS = {argument.name: argument for argument in _ARGUMENTS}

# Nested configs whose fields are passed on as JSON. `LLM()` refuses a wrong one when it loads.
OPEN_SECTIONS = (
    "attention_dp_config",
    "cuda_graph_config",
    "moe_config",
    "scheduler_config",
    "torch_compile_config",
)

# The engine backend's parameters that have a counterpart, so that an upgrade keeps its `--set`s.
FROM_BACKEND = {
    "cross_kv_cache_fraction": CROSS_FRACTION,
    "enable_chunked_context": "enable_chunked_prefill",
    "enable_kv_cache_reuse": "kv_cache_config.enable_block_reuse",
    "kv_cache_host_memory_bytes": "kv_cache_config.host_cache_size",
    "max_attention_window_size": "kv_cache_config.max_attention_window",
    "max_tokens_in_paged_kv_cache": "kv_cache_config.max_tokens",
}

# The only values with which an encoder-decoder runs.
FIXED_WITH_ENCODER = {
    "attn_backend": "TRTLLM",
    "enable_attention_dp": False,
    "enable_chunked_prefill": False,
    "pipeline_parallel_size": 1,
}


def unusable(key: str) -> str | None:
    """Why a setting that `LLM()` has a field for cannot be used, if it cannot."""
    if key.partition(".")[0] == "speculative_config":
        return (
            f"{key}: LLM() rejects a speculative_config that is given as a dict (observed in "
            "1.3.0rc3), so the model would not load"
        )
    if key.rpartition(".")[2] == "sink_token_length":
        return f"{key}: the PyTorch runtime has never honoured it (read in its source)"
    return None
