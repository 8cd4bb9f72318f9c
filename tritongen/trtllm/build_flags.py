"""The flags of `trtllm-build` from 0.8 on, by release.

The source was read up to 0.16 and again at 1.3.0rc3. A flag that first shows in the latter is
listed from 0.17, and nothing is held against it in between.
"""

from dataclasses import dataclass
from typing import Literal

from tritongen.trtllm.releases import Series

FIRST: Series = (0, 8)
LAST_READ: Series = (0, 16)
LATER: Series = (0, 17)

Takes = Literal["nothing", "value", "values", "integer", "switch", "plugin"]

_DTYPES = ("float16", "bfloat16", "float32", "int32")


@dataclass(frozen=True)
class Flag:
    name: str
    takes: Takes
    since: Series = FIRST
    until: Series | None = None

    def exists_in(self, series: Series) -> bool:
        return self.since <= series <= (self.until or series)

    def choices(self, series: Series) -> tuple[str, ...]:
        """Empty where any value passes."""
        if self.takes == "switch":
            return ("enable", "disable")
        if self.name in _CHOICES:
            by_release = _CHOICES[self.name].items()
            return tuple(c for since, words in by_release if since <= series for c in words.split())
        if self.takes != "plugin":
            return ()
        if "swiglu" in self.name or "low_latency" in self.name:
            return ("fp8", "disable")
        extra = ["auto"] if series >= (0, 11) else []
        if self.name == "gemm_plugin":
            extra += ["fp8", "nvfp4"] if series >= LATER else ["fp8"]
        return (*_DTYPES, *extra, "disable")


# By flag, the values that each release added.
_CHOICES: dict[str, dict[Series, str]] = {
    "kv_cache_type": {FIRST: "paged continuous disabled"},
    "speculative_decoding_mode": {
        FIRST: "draft_tokens_external medusa",
        (0, 11): "lookahead_decoding",
        (0, 12): "explicit_draft_tokens",
        (0, 15): "eagle",
    },
    "logits_dtype": {FIRST: "float16 float32"},
    "log_level": {(0, 13): "internal_error error warning info verbose debug", LATER: "trace"},
    "lora_ckpt_source": {FIRST: "hf nemo"},
    "profiling_verbosity": {FIRST: "layer_names_only detailed none"},
    "lora_target_modules": {
        FIRST: "attn_qkv attn_q attn_k attn_v attn_dense mlp_h_to_4h mlp_4h_to_h mlp_gate "
        "cross_attn_qkv cross_attn_q cross_attn_k cross_attn_v cross_attn_dense moe_h_to_4h "
        "moe_4h_to_h moe_gate moe_router mlp_router",
        LATER: "mlp_gate_up",
    },
    "cluster_key": {
        FIRST: "A100-SXM-80GB A100-SXM-40GB A100-PCIe-80GB A100-PCIe-40GB H100-SXM H100-PCIe H20 "
        "V100-PCIe-16GB V100-PCIe-32GB V100-SXM-16GB V100-SXM-32GB V100S-PCIe A40 A30 A10 A10G "
        "L40S L40 L20 L4 L2"
    },
}


def _flags(
    since: Series = FIRST, until: Series | None = None, **names_by_kind: str
) -> tuple[Flag, ...]:
    kinds: tuple[Takes, ...] = ("nothing", "value", "values", "integer", "switch", "plugin")
    return tuple(
        Flag(name, kind, since, until)
        for kind in kinds
        for name in names_by_kind.get(kind, "").split()
    )


FLAGS = (
    *_flags(
        value="checkpoint_dir model_config build_config model_cls_file model_cls_name output_dir "
        "log_level profiling_verbosity logits_dtype",
        integer="workers max_batch_size max_input_len max_beam_width max_num_tokens "
        "max_prompt_embedding_table_size max_multimodal_len tokens_per_block",
        nothing="help enable_debug_output gather_all_token_logits gather_context_logits "
        "gather_generation_logits",
        plugin="bert_attention_plugin gpt_attention_plugin gemm_plugin lora_plugin",
        switch="context_fmha remove_input_padding use_paged_context_fmha paged_kv_cache",
    ),
    *_flags(
        (0, 9),
        value="input_timing_cache output_timing_cache lora_ckpt_source",
        values="lora_dir lora_target_modules",
        integer="opt_num_tokens max_draft_len max_lora_rank",
        nothing="weight_sparsity",
        plugin="moe_plugin mamba_conv1d_plugin",
        switch="use_fp8_context_fmha multiple_profiles paged_state streamingllm",
    ),
    *_flags(
        (0, 10),
        value="speculative_decoding_mode",
        integer="max_encoder_input_len",
        nothing="strip_plan dry_run weight_streaming",
        plugin="nccl_plugin",
    ),
    *_flags(
        (0, 11),
        integer="max_seq_len max_decoder_seq_len",
        plugin="gemm_swiglu_plugin",
        switch="reduce_fusion",
    ),
    *_flags(
        (0, 12),
        nothing="fast_build",
        plugin="fp8_rowwise_gemm_plugin",
        switch="bert_context_fmha_fp32_acc",
    ),
    *_flags((0, 13), value="kv_cache_type", plugin="low_latency_gemm_plugin"),
    *_flags(
        (0, 15),
        nothing="monitor_memory",
        plugin="low_latency_gemm_swiglu_plugin",
        switch="pp_reduce_scatter",
    ),
    *_flags((0, 16), switch="user_buffer"),
    *_flags(
        LATER,
        plugin="gemm_allreduce_plugin",
        switch="dora_plugin norm_quant_fusion fuse_fp4_quant",
    ),
    *_flags(
        (0, 7),
        (0, 7),
        values="use_gpt_attention_plugin use_gemm_plugin use_lookup_plugin enable_context_fmha",
    ),
    *_flags(until=(0, 8), value="timing_cache"),
    *_flags(
        until=(0, 10),
        value="weight_only_precision",
        nothing="strongly_typed",
        switch="attention_qk_half_accumulation use_context_fmha_for_generation",
    ),
    *_flags(
        until=(0, 11),
        integer="max_output_len",
        switch="use_custom_all_reduce multi_block_mode context_fmha_fp32_acc",
    ),
    *_flags((0, 9), (0, 11), integer="tp_size pp_size"),
    *_flags(until=(0, 13), integer="builder_opt"),
    *_flags(until=(0, 14), plugin="lookup_plugin"),
    *_flags((0, 12), (0, 14), integer="builder_force_num_profiles"),
    *_flags(until=(0, 15), switch="enable_xqa"),
    *_flags((0, 9), (1, 1), integer="auto_parallel gpus_per_node", value="cluster_key"),
    *_flags(until=(0, 12), nothing="use_fused_mlp"),
    *_flags((0, 13), switch="use_fused_mlp"),
    *_flags((0, 10), LAST_READ, nothing="visualize_network"),
    # It takes a path by 1.3.0rc3; since when is not known.
    *_flags(LATER, values="visualize_network"),
)

ALIASES = {
    "max_multimodal_len": "max_prompt_embedding_table_size",
    "max_decoder_seq_len": "max_seq_len",
}

# Present in 0.16, and removed in October 2025 (TensorRT-LLM #8329).
GONE_AT_SOME_POINT = ("auto_parallel", "gpus_per_node", "cluster_key")

SUCCESSORS = {
    "max_output_len": "use --max_seq_len, the input and the output together.",
    "timing_cache": "use --input_timing_cache and --output_timing_cache.",
    "multi_block_mode": "drop it: it is now the backend parameter multi_block_mode.",
    "tp_size": "give it to convert_checkpoint.py or quantize.py instead.",
    "pp_size": "give it to convert_checkpoint.py or quantize.py instead.",
    "use_gpt_attention_plugin": "use --gpt_attention_plugin.",
    "use_gemm_plugin": "use --gemm_plugin.",
    "enable_context_fmha": "use --context_fmha enable.",
}
