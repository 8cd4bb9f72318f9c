"""Every key that `tensorrt_llm.LLM` takes, and what became of those that it does not.

Read from `llm_args.py` of 1.3.0rc3, the nearest whole tree to 1.2.1. `LLM()` refuses any other key.
"""

from collections.abc import Collection
from dataclasses import dataclass

from packaging.version import Version

from tritongen.errors import nearest
from tritongen.trtllm.llm_arguments import ARGUMENTS, FREE_FRACTION, FROM_BACKEND
from tritongen.trtllm.parameters import KV_FRACTION
from tritongen.trtllm.releases import LAST_READ_WHOLE, Release

_READ_AT = (Version("1.2.0"), Version(LAST_READ_WHOLE))


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _checked(section: str) -> frozenset[str]:
    keys = (key.rpartition(".") for key in ARGUMENTS)
    return frozenset(name for owner, _, name in keys if owner == section)


SECTIONS = {
    "kv_cache_config": _checked("kv_cache_config")
    | _names("""
        secondary_offload_min_priority event_buffer_max_size attention_dp_events_gather_period_ms
        mamba_ssm_cache_dtype use_kv_cache_manager_v2 max_util_for_resume
    """),
    "cuda_graph_config": _names("batch_sizes max_batch_size enable_padding"),
    "scheduler_config": _names("""
        capacity_scheduler_policy context_chunking_policy dynamic_batch_config use_python_scheduler
    """),
    "moe_config": _names("""
        backend max_num_tokens load_balancer disable_finalize_fusion use_low_precision_moe_combine
    """),
    "attention_dp_config": _names("enable_balance timeout_iters batching_wait_iters"),
    "torch_compile_config": _names("""
        enable_fullgraph enable_inductor enable_piecewise_cuda_graph capture_num_tokens
        enable_userbuffers max_num_streams
    """),
    "lora_config": _names("""
        lora_dir lora_ckpt_source max_lora_rank lora_target_modules trtllm_modules_to_hf_modules
        max_loras max_cpu_loras swap_gate_up_proj_lora_b_weight
    """),
    "peft_cache_config": _names("""
        num_host_module_layer num_device_module_layer optimal_adapter_size max_adapter_size
        num_put_workers num_ensure_workers num_copy_streams max_pages_per_block_host
        max_pages_per_block_device device_cache_percent host_cache_size lora_prefetch_dir
    """),
    "cache_transceiver_config": _names("""
        backend max_tokens_in_buffer kv_transfer_timeout_ms kv_transfer_sender_future_timeout_ms
    """),
    "speculative_config": _names("""
        decoding_type max_draft_len max_total_draft_tokens speculative_model speculative_model_dir
        max_concurrency draft_len_schedule load_format acceptance_window
        acceptance_length_threshold allow_advanced_sampling
    """),
}
# Further fields of `speculative_config`, by its type. Other types than these are not checked.
SPECULATION_FIELDS = {
    "NGram": _names("max_matching_ngram_size is_keep_all is_use_oldest is_public_pool"),
    "DraftTarget": _names(""),
    "Eagle3": _names("""
        eagle_choices greedy_sampling posterior_threshold use_dynamic_tree dynamic_tree_max_topK
        num_eagle_layers max_non_leaves_per_layer eagle3_one_model eagle3_layers_to_capture
        eagle3_model_arch
    """),
    "MTP": _names("""
        num_nextn_predict_layers use_relaxed_acceptance_for_thinking relaxed_topk relaxed_delta
        use_mtp_vanilla mtp_eagle_one_model num_nextn_predict_layers_from_model_config
        begin_thinking_phase_token end_thinking_phase_token
    """),
}
SECTIONS["speculative_config"] |= frozenset().union(*SPECULATION_FIELDS.values())

TOP_LEVEL = (
    _checked("")
    | frozenset(SECTIONS)
    | _names("""
        model tokenizer tokenizer_mode custom_tokenizer skip_tokenizer_init trust_remote_code
        revision tokenizer_revision model_kwargs backend context_parallel_size cp_config
        enable_lora batched_logits_processor sparse_attention_config gather_generation_logits
        num_postprocess_workers postprocess_tokenizer_dir reasoning_parser decoding_config
        otlp_traces_endpoint return_perf_metrics perf_metrics_max_requests orchestrator_type
        env_overrides nvfp4_gemm_config sampler_type sampler_force_async_worker
        enable_layerwise_nvtx_marker checkpoint_loader checkpoint_format kv_connector_config
        mm_encoder_only ray_worker_extension_cls ray_placement_config enable_sleep max_stats_len
        layer_wise_benchmarks_config
    """)
)

_QUANTISED = "give weights that are already quantised as the model."
# What only `LLM()` on the TensorRT backend takes, each with what to do on PyTorch.
ENGINE_ONLY = {
    "build_config": "remove it, and give max_batch_size, max_num_tokens and max_seq_len at the "
    "top level.",
    "quant_config": f"remove it, and {_QUANTISED} For the KV cache, set kv_cache_config.dtype.",
    "calib_config": f"remove it, and {_QUANTISED}",
    "extended_runtime_perf_knob_config": "remove it. CUDA graphs are set in cuda_graph_config.",
    **dict.fromkeys(
        _names("""
            enable_tqdm workspace enable_build_cache embedding_parallel_mode fast_build
            enable_prompt_adapter max_prompt_adapter_token batching_type normalize_log_probs
            auto_parallel auto_parallel_world_size
        """),
        "remove it.",
    ),
}

# Keys of earlier releases, and flags of trtllm-serve, with the keys that take their values.
MOVED = {
    **FROM_BACKEND,
    KV_FRACTION: FREE_FRACTION,
    "kv_cache_free_gpu_memory_fraction": FREE_FRACTION,
    "kv_cache_dtype": "kv_cache_config.dtype",
    "cuda_graph_batch_sizes": "cuda_graph_config.batch_sizes",
    "cuda_graph_max_batch_size": "cuda_graph_config.max_batch_size",
    "cuda_graph_padding_enabled": "cuda_graph_config.enable_padding",
    "cuda_graph_config.padding_enabled": "cuda_graph_config.enable_padding",
    "moe_backend": "moe_config.backend",
    "moe_max_num_tokens": "moe_config.max_num_tokens",
    "moe_load_balancer": "moe_config.load_balancer",
    "torch_compile_fullgraph": "torch_compile_config.enable_fullgraph",
    "torch_compile_inductor_enabled": "torch_compile_config.enable_inductor",
    "torch_compile_piecewise_cuda_graph": "torch_compile_config.enable_piecewise_cuda_graph",
    "torch_compile_enable_userbuffers": "torch_compile_config.enable_userbuffers",
    "autotuner_enabled": "enable_autotuner",
    "max_lora_rank": "lora_config.max_lora_rank",
    "cache_transceiver_config.max_num_tokens": "cache_transceiver_config.max_tokens_in_buffer",
    "speculative_config.pytorch_weights_path": "speculative_config.speculative_model_dir",
    "speculative_config.pytorch_eagle_weights_path": "speculative_config.speculative_model_dir",
    "speculative_config.prompt_lookup_num_tokens": "speculative_config.max_draft_len",
    "tp_size": "tensor_parallel_size",
    "pp_size": "pipeline_parallel_size",
    "ep_size": "moe_expert_parallel_size",
}

# Keys of earlier releases whose values cannot simply be moved.
REMOVED = {
    "pytorch_backend_config": "move its fields to the top level, where use_cuda_graph has become "
    "cuda_graph_config.",
    "use_cuda_graph": "remove it: CUDA graphs are on by default, and `cuda_graph_config: null` "
    "turns them off.",
    "enable_overlap_scheduler": "give the opposite value as disable_overlap_scheduler.",
    "enable_trtllm_sampler": "write `sampler_type: TRTLLMSampler`, or remove it.",
    "enable_trtllm_decoder": "write `sampler_type: TRTLLMSampler`, or remove it.",
    "use_torch_sampler": "write `sampler_type: TorchSampler`, or remove it.",
    "torch_compile_enabled": "give a torch_compile_config to turn it on.",
    **dict.fromkeys(("mixed_sampler", "enable_mixed_sampler", "mixed_decoder"), "remove it."),
}

FORMER_KEYS = frozenset((*ENGINE_ONLY, *MOVED, *REMOVED))


@dataclass(frozen=True)
class UnknownKey:
    reason: str
    """The end of a sentence that starts with the key."""
    fix: str
    certain: bool = True
    """False where the release may have a key that this table lacks."""


def why_unknown(key: str, release: Release) -> UnknownKey | None:
    """None for a key that the PyTorch runtime takes. `key` is an argument, or `section.field`."""
    section, _, name = key.rpartition(".")
    known = SECTIONS.get(section, frozenset()) if section else TOP_LEVEL
    if name in known:
        return None
    if key in ENGINE_ONLY:
        return UnknownKey("is for engines, and the PyTorch runtime refuses it", ENGINE_ONLY[key])
    if key in REMOVED:
        return UnknownKey("has been removed from LLM()", REMOVED[key])
    if homes := [MOVED[key]] if key in MOVED else _homes(name):
        where = f"is no field of {section}" if section else "is no argument of LLM()"
        return UnknownKey(where, f"give its value as {' or '.join(homes)}.")
    meant = nearest(name, known, cutoff=0.85)
    fix = f"did you mean {key.removesuffix(name)}{meant}?" if meant else "remove it."
    if _READ_AT[0] <= release.version <= _READ_AT[1]:
        return UnknownKey(f"is unknown to LLM() in TensorRT-LLM {release}", fix)
    reason = f"is unknown to LLM() in 1.2, and tritongen does not know the keys of {release}"
    return UnknownKey(reason, fix if meant else "make sure that this release takes it.", False)


def _homes(name: str) -> Collection[str]:
    """Where a key of this name does belong."""
    if name in TOP_LEVEL:
        return [f"{name} at the top level"]
    return [f"{section}.{name}" for section, fields in SECTIONS.items() if name in fields]
