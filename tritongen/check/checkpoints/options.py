"""Rules for the other options of `trtllm-build`, against each other and against the model."""

from collections.abc import Iterator

from tritongen.check.checkpoints.plan import PlannedBuild
from tritongen.check.findings import Problem, rule
from tritongen.trtllm import features, support
from tritongen.trtllm.build_flags import LAST_READ
from tritongen.trtllm.memory import DEFAULT_NUM_TOKENS

_EVIDENCE = "builder source"
_SIZE_FLAGS = ("max_batch_size", "max_input_len", "max_seq_len", "max_num_tokens", "max_beam_width")
_MANY_TOKENS = 16384


@rule("build-flag-conflict", "error", _EVIDENCE)
def build_flag_conflict(plan: PlannedBuild) -> Iterator[Problem]:
    """Two flags exclude each other, or a size is outside what the builder takes."""
    on, values = plan.command.switch, plan.command.values
    drafts = plan.size("max_draft_len") or 0
    logits = on("gather_context_logits") or on("gather_all_token_logits")
    if logits and drafts > 0 and plan.series in features.CONTEXT_LOGITS_EXCLUDE_DRAFTS:
        yield _either("context logits", "--max_draft_len")
    if on("multiple_profiles") and plan.size("opt_num_tokens"):
        yield _either("--multiple_profiles", "--opt_num_tokens")
    fused = plan.series in features.FUSED_MLP_BY_DEFAULT
    if on("gemm_swiglu_plugin") and not on("use_fused_mlp", default=fused):
        yield Problem(
            "--gemm_swiglu_plugin needs the fused MLP, which is off.",
            f"add --use_fused_mlp{' enable' * fused}.",
            "--gemm_swiglu_plugin",
        )
    cache = values.get("kv_cache_type", "$").lower()
    if "paged_kv_cache" in values and "$" not in cache + values["paged_kv_cache"]:
        contradiction = ("continuous", "disabled") if on("paged_kv_cache") else ("paged",)
        if cache in contradiction:
            yield _either(
                f"--kv_cache_type {cache}", f"--paged_kv_cache {values['paged_kv_cache']}"
            )
    if (block := plan.command.number("tokens_per_block")) is not None and block.bit_count() != 1:
        yield Problem(
            f"--tokens_per_block is {block}, and the kernels need a power of 2. In which releases "
            "is unverified.",
            "use 32, 64 or 128.",
            "--tokens_per_block",
            certain=False,
        )
    if values.get("speculative_decoding_mode") == "eagle":
        default_batch = 2048
        sizes = (("max_batch_size", default_batch, 512), ("max_draft_len", 0, 256))
        for name, default, most in sizes:
            if (size := plan.size(name, default) or 0) > most:
                yield Problem(
                    f"--{name} is {size}, and EAGLE takes at most {most}.",
                    f"give --{name} {most} or less.",
                    f"--{name}",
                )


def _either(one: str, other: str) -> Problem:
    return Problem(f"The builder refuses {one} with {other}.", "drop one.", other.split()[0])


@rule("build-flag-unsupported", "error", _EVIDENCE)
def build_flag_unsupported(plan: PlannedBuild) -> Iterator[Problem]:
    """The builder refuses a flag for this architecture, quantisation or GPU."""
    on, model = plan.command.switch, plan.model
    if model.architecture == "EncoderModel" and plan.series in features.ENCODER_LENGTHS_MUST_AGREE:
        longest, whole = plan.max_input_len, plan.size("max_seq_len")
        if longest and whole and longest != whole:
            yield Problem(
                f"--max_input_len is {longest} and --max_seq_len is {whole}. An EncoderModel needs "
                "them equal.",
                "give both the same value.",
                "--max_seq_len",
            )
    integer_weights = (model.quant_algo or "").startswith(("W4A", "W8A16"))
    excluded = integer_weights and plan.series in features.FAST_BUILD_EXCLUDES_INTEGER_WEIGHTS
    if on("fast_build") and excluded:
        yield _refused("fast_build", f"with {model.quant_algo} weights")
    if on("streamingllm") and plan.series > LAST_READ:
        certain = plan.series in features.STREAMINGLLM_KNOWN_GONE
        yield _refused("streamingllm", "in 1.3.0rc3; since when is unverified", certain)
    elif on("streamingllm") and model.architecture != "LlamaForCausalLM":
        yield _refused("streamingllm", f"for {model.architecture}: it is for Llama")
    if on("pp_reduce_scatter") and not model.architecture.startswith("Mixtral"):
        yield _refused("pp_reduce_scatter", f"for {model.architecture}: it is for Mixtral")
    if on("gemm_swiglu_plugin") and model.quant_algo not in ("FP8", "MIXED_PRECISION"):
        # Read: the plugin asserts FP8 weights. Observed for W8A16 in 0.14.
        yield _refused("gemm_swiglu_plugin", f"with {model.quant_algo or 'unquantised'} weights")
    in_effect = [name for name in plan.command.values if on(name)]
    in_effect = [name for name in in_effect if name not in dict(_switched_off(plan))]
    for each in support.conflicts(in_effect, plan.release, plan.gpu):
        yield Problem(f"--{each.message}", each.fix, f"--{each.feature}", certain=each.certain)


def _refused(name: str, when: str, certain: bool = True) -> Problem:
    return Problem(
        f"The builder refuses --{name} {when}.", "drop it.", f"--{name}", certain=certain
    )


@rule("build-flag-overridden", "warning", _EVIDENCE, "0.11 on")
def build_flag_overridden(plan: PlannedBuild) -> Iterator[Problem]:
    """The builder will ignore or change a flag, with at most a line in its log."""
    for name, reason in (*_switched_off(plan), *_resized(plan)):
        if name in plan.command.values and plan.command.switch(name):
            yield Problem(
                f"The builder will overrule --{name}: {reason}.",
                "drop the flag, or remove the reason.",
                f"--{name}",
            )


def _switched_off(plan: PlannedBuild) -> Iterator[tuple[str, str]]:
    model, on = plan.model, plan.command.switch
    if plan.series not in features.FUSIONS_SWITCHED_OFF:
        return
    if model.quant_algo not in (None, "FP8", "MIXED_PRECISION"):
        yield "use_fused_mlp", f"quant_algo is {model.quant_algo}"
    llama = model.architecture.startswith("Llama")
    fusible = llama or (
        plan.series in features.REDUCE_FUSION_BEYOND_LLAMA
        and model.architecture.startswith(("Gemma2", "Medusa"))
    )
    pipelined = plan.series in features.REDUCE_FUSION_EXCLUDES_STAGES and model.pp_size > 1
    fuses = fusible and model.tp_size > 1 and not pipelined
    if not fuses:
        layout = f"tp_size {model.tp_size} and pp_size {model.pp_size}"
        yield "reduce_fusion", f"it is not for {model.architecture} with {layout}"
    if not (fuses and on("reduce_fusion")):
        yield "user_buffer", "it needs --reduce_fusion in effect"
    if not (llama and model.quant_algo == "NVFP4") or (fuses and on("reduce_fusion")):
        yield "norm_quant_fusion", "it needs Llama with NVFP4, and no --reduce_fusion"


def _resized(plan: PlannedBuild) -> Iterator[tuple[str, str]]:
    if "build_config" in plan.command.values:
        yield from ((name, "the --build_config file sets the sizes") for name in _SIZE_FLAGS)
    if plan.series not in features.LENGTHS_DERIVED or plan.model.is_encoder:
        return
    asked, whole = plan.size("max_input_len"), plan.max_seq_len
    if asked and whole and asked > whole:
        yield "max_input_len", f"it is cut to max_seq_len, {whole}"
    if not plan.command.switch("remove_input_padding", default=True):
        yield "max_num_tokens", "with padding kept it becomes max_seq_len x max_batch_size"


@rule("build-length", "warning", _EVIDENCE, "0.11 on")
def build_length(plan: PlannedBuild) -> Iterator[Problem]:
    """`--max_seq_len` or its default is beyond the model's positions, or `--max_num_tokens` is
    needlessly above 16384 or caps prompts below `--max_input_len`."""
    if plan.series not in features.LENGTHS_DERIVED or plan.model.is_encoder:
        return
    trained = plan.model.stretched_positions()
    whole = plan.size("max_seq_len")
    if whole and whole > trained > 0:
        yield Problem(
            f"--max_seq_len is {whole}, and the model has {trained} positions. Accuracy may suffer "
            "beyond them.",
            f"lower it to {trained}, unless the model is known to extrapolate.",
            "--max_seq_len",
        )
    elif "max_seq_len" not in plan.command.values and (plan.max_seq_len or 0) > trained > 0:
        yield Problem(
            f"Without --max_seq_len, {plan.release} applies the RoPE factor again and builds for "
            f"{plan.max_seq_len:,} tokens. The model has {trained:,} positions.",
            f"give --max_seq_len {trained} or less.",
            "--max_seq_len",
        )
    tokens, prompt = plan.size("max_num_tokens", DEFAULT_NUM_TOKENS), plan.size("max_input_len")
    if tokens and tokens > _MANY_TOKENS and tokens > (plan.max_seq_len or 0):
        yield Problem(
            f"--max_num_tokens is {tokens}. The builder warns above {_MANY_TOKENS}, since "
            "activations then take memory from the KV cache.",
            "lower it; no single prompt needs that many.",
            "--max_num_tokens",
        )
    on = plan.command.switch
    packed = on("context_fmha", default=True) and on("remove_input_padding", default=True)
    chunkable = on("use_paged_context_fmha", default=plan.series in features.PAGED_FMHA_BY_DEFAULT)
    if packed and not chunkable and prompt and tokens and prompt > tokens:
        yield Problem(
            f"--max_input_len is {prompt}, but with context FMHA and packed input it is ignored: "
            f"prompts will be capped at max_num_tokens, {tokens}.",
            "raise --max_num_tokens, or add --use_paged_context_fmha enable for chunked context.",
            "--max_input_len",
        )


@rule("build-without-inflight-batching", "warning", "runtime source; TensorRT-LLM #89")
def build_without_inflight_batching(plan: PlannedBuild) -> Iterator[Problem]:
    """A flag turns off something that in-flight batching needs. The build itself succeeds."""
    values = plan.command.values
    names = ("gpt_attention_plugin", "remove_input_padding", "paged_kv_cache", "kv_cache_type")
    off = [name for name in names if values.get(name, "").lower() in ("disable", "continuous")]
    if off and plan.model.needs_paged_attention:
        flags = " ".join(f"--{name} {values[name]}" for name in off)
        yield Problem(
            f"With {flags} the engine builds, but Triton cannot load it for in-flight batching.",
            "leave these flags at their defaults.",
            f"--{off[0]}",
        )


RULES = (
    build_flag_conflict,
    build_flag_unsupported,
    build_flag_overridden,
    build_length,
    build_without_inflight_batching,
)
