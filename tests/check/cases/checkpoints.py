import os

import numpy as np

from tests.check.support import KV_SCALE, Case, quantised, split, write_checkpoint

F8, PF = "--use_fp8_context_fmha enable", "--use_paged_context_fmha enable"
FAULT_4 = "0.12.0.dev2024080600"
ALL_FP8, FP8_WEIGHTS = quantised("FP8", "FP8"), quantised("FP8")
GROUP_SCALES = "transformer.layers.0.mlp.fc.weights_scaling_factor"
WHISPER_ENCODER = {"architecture": "WhisperEncoder", "max_position_embeddings": 1500}
WHISPER_DECODER = {"architecture": "DecoderModel", "model_type": "whisper"}
WHISPER_DECODER |= {"max_position_embeddings": 448}
FAULT_1_FLAGS = (
    "--kv_cache_type paged --moe_plugin disable --max_beam_width 5 --max_batch_size 512 "
    "--max_seq_len 214 --max_input_len 50 --max_encoder_input_len 3000 --gemm_plugin disable "
    "--bert_attention_plugin auto --gpt_attention_plugin auto --gather_all_token_logits"
)
FAULT_2_FLAGS = (
    "--gemm_plugin auto --gpt_attention_plugin auto --paged_kv_cache enable "
    "--remove_input_padding enable --context_fmha enable --use_fused_mlp --max_seq_len 16000 "
    "--max_num_tokens 16384 --max_batch_size 8"
)
USER_BUFFER = "--reduce_fusion enable --user_buffer enable --gemm_plugin fp8"
LLAMA_3_ROPE = {"rotary_scaling": {"rope_type": "llama3", "factor": 8.0}}
LLAMA_405B = {"hidden_size": 16384, "intermediate_size": 53248, "num_hidden_layers": 126}
LLAMA_405B |= {"num_attention_heads": 128, "hidden_act": "silu"} | ALL_FP8 | split(tp=8)
LONG = {"max_position_embeddings": 131072}


def build(release, flags, model=None, gpu=None):
    options = ["--trtllm", release, "--build", flags, *(["--gpu", gpu] if gpu else [])]
    return lambda folder: [write_checkpoint(folder, model), *options]


def holding(name, values):
    return lambda folder: [write_checkpoint(folder, tensors={name: np.float32(values)})]


def cut_off(folder):
    file = write_checkpoint(folder) / "rank0.safetensors"
    os.truncate(file, file.stat().st_size - 1)
    return [folder]


def flags(name, expected, release, faulty, corrected, model=None):
    """The same release and model, with other flags."""
    return Case(name, expected, build(release, faulty, model), build(release, corrected, model))


def releases(name, expected, words, faulty, corrected, model=None):
    """The same flags and model, in another release."""
    return Case(name, expected, build(faulty, words, model), build(corrected, words, model))


def models(name, expected, release, words, faulty, corrected):
    """The same release and flags, for another model."""
    return Case(name, expected, build(release, words, faulty), build(release, words, corrected))


CASES = [
    models(
        "Whisper's KV cache is caught before the build",
        "whisper-quantized-kv-cache",
        "0.17.0.post1",
        FAULT_1_FLAGS,
        WHISPER_DECODER | ALL_FP8,
        WHISPER_DECODER | FP8_WEIGHTS,
    ),
    models(
        "W4A8 with FP8 KV is caught before the build",
        "w4a8-awq-fp8-kv-cache?",
        "0.12.0.dev2024073000",
        FAULT_2_FLAGS,
        LONG | quantised("W4A8_AWQ", "FP8"),
        LONG | ALL_FP8,
    ),
    *(
        models(f"FP8 FMHA, plain KV, {each}", "fp8-fmha-kv-cache", each, F8, FP8_WEIGHTS, ALL_FP8)
        for each in (FAULT_4, "0.13.0", "0.14.0")
    ),
    models("FP8 FMHA, plain KV, 0.16", "fp8-fmha-kv-cache?", "0.16.0", F8, FP8_WEIGHTS, ALL_FP8),
    models("FP8 FMHA, plain KV, 1.2", "fmha-overridden?", "1.2.1", F8, FP8_WEIGHTS, ALL_FP8),
    models(
        "FP8 weights whose KV cache came out INT8",
        "fp8-fmha-kv-cache paged-fmha-kv-cache",
        FAULT_4,
        f"{F8} {PF}",
        quantised("FP8", "INT8"),
        ALL_FP8,
    ),
    *(
        flags(f"paged FMHA, INT8 KV, {each}", expected, each, PF, "", quantised(None, "INT8"))
        for each, expected in (
            ("0.10.0", "paged-fmha-kv-cache"),
            ("0.16.0", "paged-fmha-kv-cache"),
            ("0.17.0", "paged-fmha-kv-cache?"),
            ("0.20.0", "fmha-overridden?"),
        )
    ),
    releases("paged FMHA, FP8 KV", "paged-fmha-kv-cache", PF, "0.9.0", "0.10.0", ALL_FP8),
    models("FP8 KV alone", "paged-fmha-kv-cache", "0.14.0", PF, quantised(None, "FP8"), ALL_FP8),
    models("FP8 FMHA on FP16", "fp8-fmha-unavailable", "0.14.0", F8, None, ALL_FP8),
    flags(
        "FP8 FMHA without FMHA",
        "fp8-fmha-unavailable",
        "0.16.0",
        f"{F8} --context_fmha disable",
        F8,
        ALL_FP8,
    ),
    Case(
        "FP8 FMHA beyond Hopper",
        "fp8-fmha-unavailable gpu-unsupported",
        build("0.16.0", PF, ALL_FP8, "B200"),
        build("0.16.0", PF, ALL_FP8, "H100"),
    ),
    flags("forced on", "fmha-overridden?", "0.14.0", f"{PF} {F8[:-6]}disable", PF, ALL_FP8),
    flags("a typo", "build-flag-unknown", "1.2.1", "--max_bacth_size 8", "--max_batch_size=8"),
    flags("an ambiguous prefix", "build-flag-unknown", "0.16.0", "--max_b 8", "--max_bat 8"),
    flags("a flag of an unread release", "build-flag-unknown?", "0.20.0", "--turbo", ""),
    releases("too new", "build-flag-unknown", "--kv_cache_type paged", "0.12.0", "0.13.0"),
    releases("max_output_len", "build-flag-removed", "--max_output_len 9", "0.12.0", "0.10.0"),
    releases("enable_xqa", "build-flag-removed", "--enable_xqa enable", "0.16.0", "0.15.0"),
    releases(
        "removed somewhere among development builds",
        "build-flag-removed?",
        "--use_custom_all_reduce disable",
        FAULT_4,
        "0.11.0",
    ),
    releases("removed at some point", "build-flag-removed?", "--cluster_key L4", "1.0.0", "0.17.0"),
    releases("a value is now needed", "build-flag-value", "--use_fused_mlp", "0.13.0", "0.12.0"),
    flags("a boolean", "build-flag-value", "0.16.0", "--context_fmha true", "--context_fmha $ON"),
    flags("a unit", "build-flag-value", "0.16.0", "--max_seq_len 4k", "--max_seq_len $((4 * 9))"),
    flags("a short dtype", "build-flag-value", "0.16.0", "--gemm_plugin fp16", "--gemm_plugin fp8"),
    releases("deprecated", "build-flag-deprecated?", "--paged_kv_cache enable", "0.13.0", "0.12.0"),
    *(
        flags(f"{one} with {other}", "build-flag-conflict", "0.16.0", f"{one} {other}", one)
        for one, other in (
            ("--gather_all_token_logits", "--max_draft_len 4"),
            ("--multiple_profiles enable", "--opt_num_tokens 64"),
            ("--max_draft_len 63", "--speculative_decoding_mode eagle"),
        )
    ),
    flags(
        "SwiGLU without the fused MLP",
        "build-flag-conflict",
        "0.16.0",
        "--gemm_swiglu_plugin fp8 --use_fused_mlp disable",
        "--gemm_swiglu_plugin fp8",
        FP8_WEIGHTS,
    ),
    models(
        "SwiGLU on INT8",
        "build-flag-unsupported",
        "0.14.0",
        "--gemm_swiglu_plugin fp8",
        quantised("W8A16"),
        FP8_WEIGHTS,
    ),
    models(
        "StreamingLLM on Mistral",
        "build-flag-unsupported",
        "0.15.0",
        "--streamingllm enable",
        {"architecture": "MistralForCausalLM"},
        None,
    ),
    releases(
        "reduce fusion in stages",
        "build-flag-overridden?",
        "--reduce_fusion enable",
        "0.15.0",
        "0.16.0",
        split(3, 2),
    ),
    releases("the RoPE factor twice", "build-length?", "", "0.15.0", "0.16.0", LONG | LLAMA_3_ROPE),
    releases("auto parallelism", "build-flag-removed", "--auto_parallel 2", "1.2.1", "0.17.0"),
    *(
        flags(
            f"a choice of {flag}",
            "build-flag-value",
            "0.16.0",
            f"{flag} {wrong}",
            f"{flag} {right}",
        )
        for flag, wrong, right in (
            ("--logits_dtype", "bfloat16", "float16"),
            ("--log_level", "INFO", "info"),
            ("--lora_target_modules", "attn_q q_proj", "attn_q attn_k"),
            ("--lora_ckpt_source", "peft", "hf"),
            ("--profiling_verbosity", "full", "detailed"),
            ("--cluster_key", "H100", "H100-SXM"),
        )
    ),
    Case(
        "user buffers on Ada",
        "build-flag-unsupported",
        build("0.17.0.post1", USER_BUFFER, ALL_FP8 | split(3), "L4"),
        build("0.17.0.post1", USER_BUFFER, ALL_FP8 | split(3), "H100"),
    ),
    *(
        Case(
            f"{algo} on Blackwell",
            "gpu-unsupported",
            build("1.2.1", "", quantised(algo), "B200"),
            build("1.2.1", "", quantised(algo), "H100"),
        )
        for algo in (
            "W8A16",
            "W4A16_AWQ",
            "W4A8_AWQ",
            "W8A8_SQ_PER_CHANNEL",
            "FP8_PER_CHANNEL_PER_TOKEN",
        )
    ),
    releases(
        "NVFP4 before its time", "gpu-unsupported", "", "0.16.0", "0.17.0", quantised("NVFP4")
    ),
    Case(
        "405B in 8 ranks",
        "gpu-memory",
        lambda folder: [write_checkpoint(folder, LLAMA_405B), "--gpu", "L4"],
        lambda folder: [write_checkpoint(folder, LLAMA_405B), "--gpu", "H100"],
    ),
    models(
        "an encoder in stages, before the build",
        "encoder-pipeline-stages?",
        "1.2.1",
        "",
        {"architecture": "EncoderModel"} | split(pp=2),
        {"architecture": "EncoderModel"} | split(tp=3),
    ),
    flags(
        "a Whisper decoder for one token",
        "decoder-prompt-length",
        "1.2.1",
        "--max_encoder_input_len 3000 --max_input_len 1",
        "--max_encoder_input_len 3000 --max_input_len 4",
        WHISPER_DECODER,
    ),
    flags(
        "external drafts",
        "draft-tokens-unused?",
        "1.2.1",
        "--speculative_decoding_mode draft_tokens_external",
        "--speculative_decoding_mode medusa",
    ),
    flags(
        "two cache types",
        "build-flag-conflict build-flag-deprecated? engine-without-kv-cache",
        "0.16.0",
        "--paged_kv_cache enable --kv_cache_type disabled",
        "--kv_cache_type paged",
    ),
    flags("blocks", "build-flag-conflict?", "0.16.0", "--tokens_per_block 48", "--tokens_p 32"),
    flags(
        "a T5 encoder of two lengths",
        "build-flag-unsupported",
        "0.16.0",
        "--max_input_len 512 --max_seq_len 1024",
        "--max_input_len 512 --max_seq_len 512",
        {"architecture": "EncoderModel"},
    ),
    releases("fast", "build-flag-unsupported", "--fast_build", "0.15", "0.16", quantised("W8A16")),
    releases("streaming", "build-flag-unsupported", "--streamingllm enable", "1.3.0rc3", "0.16.0"),
    models(
        "reduce-scatter is Mixtral's",
        "build-flag-unsupported",
        "0.16.0",
        "--pp_reduce_scatter enable",
        None,
        {"architecture": "MixtralForCausalLM"},
    ),
    models(
        "reduce fusion on one GPU",
        "build-flag-overridden? build-flag-overridden?",
        "0.16.0",
        "--reduce_fusion enable --user_buffer enable",
        None,
        split(tp=3),
    ),
    models(
        "the fused MLP on AWQ",
        "build-flag-overridden?",
        "0.16.0",
        "--use_fused_mlp enable",
        quantised("W4A16_AWQ"),
        FP8_WEIGHTS,
    ),
    flags(
        "sizes beside a build config",
        "build-flag-overridden?",
        "1.2.1",
        "--build_config b.json --max_batch_size 4",
        "--build_config b.json",
    ),
    models(
        "more positions than the model has",
        "build-length?",
        "0.16.0",
        "--max_seq_len 16384",
        LLAMA_3_ROPE,
        {"rotary_scaling": {"type": "linear", "factor": 2}},
    ),
    flags(
        "a prompt limit that is ignored",
        "build-length?",
        "0.16.0",
        "--max_input_len 32000",
        f"--max_input_len 32000 {PF}",
        LONG,
    ),
    flags(
        "a continuous cache",
        "build-without-inflight-batching?",
        "0.16.0",
        "--kv_cache_type continuous",
        "--kv_cache_type paged",
    ),
    flags(
        "a Whisper encoder left at its default length",
        "whisper-encoder-length",
        "0.17.0",
        "--max_input_len 3000",
        "--max_input_len 3000 --max_seq_len 3000",
        WHISPER_ENCODER,
    ),
    releases("no builder", "release-without-engines", "", "1.3.0", "1.3.0rc3"),
    models("nine heads on two ranks", "parallelism-mismatch", "1.2.1", "", split(2), split(3, 2)),
    Case("a NaN scale", "scale-not-finite", holding(KV_SCALE, [np.nan]), holding("w", [np.nan])),
    Case("a zero scale", "scale-not-positive", holding(KV_SCALE, [0]), holding("fc.zero", [0])),
    Case(
        "a dead channel",
        "scale-not-positive?",
        holding(GROUP_SCALES, [[1, 0]]),
        holding(GROUP_SCALES, [[1, 1e-30]]),
    ),
    Case("cut-off weights", "safetensors-truncated", cut_off, holding(KV_SCALE, [1])),
]
