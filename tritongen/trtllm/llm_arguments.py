"""The arguments of `tensorrt_llm.LLM` whose values tritongen checks, and which `--set` takes.

Read from `TorchLlmArgs` and `KvCacheConfig` of 1.2.1, and for encoders from the docs of 1.3.
Left out are those that the engine model depends on (tokenizer, sampler, backend), those that
take objects, and `trust_remote_code`. `llm_keys` has the names of all.
"""

from collections.abc import Mapping
from typing import Any

from packaging.version import Version

from tritongen.trtllm.features import Span
from tritongen.trtllm.parameters import Parameter, choices

CROSS_FRACTION = "kv_cache_config.cross_kv_cache_fraction"
FREE_FRACTION = "kv_cache_config.free_gpu_memory_fraction"
BLOCK_REUSE = "kv_cache_config.enable_block_reuse"
GUIDED_BACKEND = "guided_decoding_backend"
SCHEDULER_POLICY = "scheduler_config.capacity_scheduler_policy"
SPECULATION = "speculative_config.decoding_type"
DRAFT_MODEL = "speculative_config.speculative_model_dir"

DRAFTS_FROM_HUB = Span((1, 3))
"""Earlier releases take a draft model only as a folder."""
EAGLE3_BY_NAME = Span((1, 3))
"""Earlier releases spell that type `Eagle`."""
FIRST_TO_PAUSE_SAFELY = Version("1.3.0rc3")

# The fields without which each type of speculative decoding does not start.
SPECULATION_NEEDS = {
    "NGram": ("max_draft_len", "max_matching_ngram_size"),
    "DraftTarget": ("max_draft_len", "speculative_model_dir"),
    "Eagle3": ("max_draft_len", "speculative_model_dir"),
    "MTP": (),
}

_SIZES = (
    "tensor_parallel_size",
    "pipeline_parallel_size",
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
    "speculative_config.max_draft_len",
    "speculative_config.max_matching_ngram_size",
    "speculative_config.num_nextn_predict_layers",
)
MOE_SIZES = ("moe_tensor_parallel_size", "moe_expert_parallel_size", "moe_cluster_parallel_size")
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
    BLOCK_REUSE,
    "kv_cache_config.enable_partial_reuse",
    "kv_cache_config.copy_on_partial_reuse",
    "kv_cache_config.use_uvm",
    "speculative_config.allow_advanced_sampling",
    "speculative_config.eagle3_one_model",
    "speculative_config.mtp_eagle_one_model",
)
_INTEGERS = (r"[1-9][0-9]*(,[1-9][0-9]*)*", "16 or 16,32")

_ARGUMENTS = (
    *(Parameter(name, "int", low=1) for name in _SIZES),
    *(Parameter(name, "bool") for name in _SWITCHES),
    *(Parameter(name, "int", low=-1) for name in MOE_SIZES),
    Parameter(FREE_FRACTION, "float", high=1),
    Parameter(
        SCHEDULER_POLICY,
        "text",
        choices=choices("GUARANTEED_NO_EVICT", "MAX_UTILIZATION", "STATIC_BATCH"),
    ),
    Parameter(DRAFT_MODEL, "text"),
    Parameter("iter_stats_max_iterations", "int"),
    Parameter("request_stats_max_iterations", "int"),
    Parameter("kv_cache_config.sink_token_length", "int"),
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

# Nested configs whose fields are passed on as JSON.
OPEN_SECTIONS = (
    "attention_dp_config",
    "cuda_graph_config",
    "moe_config",
    "scheduler_config",
    "speculative_config",
    "torch_compile_config",
)

# The engine backend's parameters that have a counterpart, so that an upgrade keeps its `--set`s.
FROM_BACKEND = {
    "batch_scheduler_policy": SCHEDULER_POLICY,
    "cross_kv_cache_fraction": CROSS_FRACTION,
    "enable_chunked_context": "enable_chunked_prefill",
    "enable_kv_cache_reuse": BLOCK_REUSE,
    "kv_cache_host_memory_bytes": "kv_cache_config.host_cache_size",
    "kv_cache_onboard_blocks": "kv_cache_config.onboard_blocks",
    "max_attention_window_size": "kv_cache_config.max_attention_window",
    "max_tokens_in_paged_kv_cache": "kv_cache_config.max_tokens",
    "sink_token_length": "kv_cache_config.sink_token_length",
}

# The only values with which an encoder-decoder runs.
FIXED_WITH_ENCODER = {
    "attn_backend": "TRTLLM",
    "enable_attention_dp": False,
    "enable_chunked_prefill": False,
    "pipeline_parallel_size": 1,
}


def value_at(arguments: Mapping[str, Any], key: str, default: Any = None) -> Any:
    """`key` is an argument, or `section.field`. None counts as absent."""
    section, _, name = key.rpartition(".")
    values = arguments.get(section) if section else arguments
    value = values.get(name) if isinstance(values, Mapping) else None
    return default if value is None else value


def speculation_type(arguments: Mapping[str, Any]) -> str:
    """Empty without speculation. 1.2 spells Eagle3 as `Eagle`."""
    written = str(value_at(arguments, SPECULATION, ""))
    return "Eagle3" if written == "Eagle" else written


def drafts_in_one_model(arguments: Mapping[str, Any]) -> bool:
    """Whether the draft layers run inside the target model, with a sampler of their own."""
    switch = {"Eagle3": "eagle3_one_model", "MTP": "mtp_eagle_one_model"}.get(
        speculation_type(arguments)
    )
    return bool(switch and value_at(arguments, f"speculative_config.{switch}", True))


def is_hybrid(config: Mapping[str, Any]) -> bool:
    """Whether a Hugging Face model has state-space layers, as Nemotron-H and Qwen3-Next do."""
    layers = config.get("layer_types")
    linear = isinstance(layers, list) and "linear_attention" in layers
    return bool(
        linear or config.get("hybrid_override_pattern") or config.get("model_type") == "qwen3_next"
    )
