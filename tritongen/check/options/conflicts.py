"""Rules for arguments of `LLM()` that do not go with each other, or with the model."""

import math
from collections.abc import Iterator

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.options.subject import UPSTREAM, LlmOptions
from tritongen.trtllm.llm_arguments import (
    BLOCK_REUSE,
    CROSS_FRACTION,
    FIRST_TO_PAUSE_SAFELY,
    FIXED_WITH_ENCODER,
    MOE_SIZES,
    SCHEDULER_POLICY,
    SPECULATION,
    SPECULATION_NEEDS,
    drafts_in_one_model,
    is_hybrid,
    speculation_type,
)
from tritongen.trtllm.llm_keys import SPECULATION_FIELDS
from tritongen.trtllm.memory import DEFAULT_NUM_TOKENS

_TP, _PP, _BEAMS = "tensor_parallel_size", "pipeline_parallel_size", "max_beam_width"
_HEAD_COUNTS = (
    "num_attention_heads",
    "num_heads",
    "encoder_attention_heads",
    "decoder_attention_heads",
)
_OTHER_SPECULATION = ("AUTO", "SaveState", "UserProvided")
_DEFAULT_INPUT_LEN, _DEFAULT_TOKENS_PER_BLOCK = 1024, 32
# An argument, and the value of another that `LLM()` asserts with it.
_NEEDS = {
    "enable_lm_head_tp_in_adp": ("enable_attention_dp", True),
    "ray_worker_extension_cls": ("orchestrator_type", "ray"),
    "ray_placement_config": ("orchestrator_type", "ray"),
}


@rule("llm-parallelism", "error", f"{UPSTREAM}: mapping.py", "1.0 and later")
def llm_parallelism(options: LlmOptions) -> Iterator[Problem]:
    """The ranks do not divide the attention heads, the experts' split or the pipeline's layers."""
    ranks, config = options.number(_TP), options.config
    counts = {n for n in map(config.get, _HEAD_COUNTS) if type(n) is int and n % ranks}
    for heads in () if options.get("enable_attention_dp") else counts:
        message = f"{_TP} {ranks} does not divide the model's {heads} attention heads."
        yield options.problem(_TP, message, f"use a {_TP} that divides {heads}.")
    given = {key: size for key in MOE_SIZES if (size := options.number(key, 0))}
    product, width = math.prod(given.values()), ranks * options.number("context_parallel_size")
    fits = product == width if given.keys() >= {*MOE_SIZES[:2]} else width % product == 0
    if not fits and (options.complete or options.get(_TP)):
        listed = " times ".join(f"{key} {size}" for key, size in given.items())
        message = f"The experts are split by {listed}, and {_TP} is {ranks}."
        yield options.problem(next(iter(given)), message, f"make their product equal to {_TP}.")
    parts, layers = options.get("pp_partition"), config.get("num_hidden_layers")
    if isinstance(parts, list) and all(type(part) is int for part in parts):
        if len(parts) != options.number(_PP) and (options.complete or options.get(_PP)):
            message = f"pp_partition has {len(parts)} parts, and {_PP} is {options.number(_PP)}."
            yield options.problem("pp_partition", message, "give one part for each stage.")
        elif layers and sum(parts) != layers:
            message = f"pp_partition adds up to {sum(parts)}, and the model has {layers} layers."
            yield options.problem("pp_partition", message, f"make it add up to {layers}.")


@rule("llm-speculation", "error", f"{UPSTREAM}, and its matrix of features", "1.0 and later")
def llm_speculation(options: LlmOptions) -> Iterator[Problem]:
    """`speculative_config` is incomplete, or meets a feature that it cannot run with."""
    fields, kind = options.get("speculative_config"), speculation_type(options.arguments)
    if not isinstance(fields, dict) or kind in _OTHER_SPECULATION:
        return
    if kind not in SPECULATION_NEEDS:
        message = f"{SPECULATION} is {quoted(kind)}, which the PyTorch runtime does not have."
        message = message if kind else f"{SPECULATION} is missing."
        yield options.problem(SPECULATION, message, f"use one of {', '.join(SPECULATION_NEEDS)}.")
        return
    for name in SPECULATION_NEEDS[kind]:
        if not (fields.get(name) or fields.get(name.removesuffix("_dir"))):
            message = f"{kind} speculation does not start without {name}."
            yield options.problem(SPECULATION, message, f"set speculative_config.{name}.")
    for other, names in SPECULATION_FIELDS.items():
        for name in sorted(names & fields.keys()) if other != kind else ():
            message = f"{name} is a field of {other} speculation, and this is {kind}."
            yield options.problem(f"speculative_config.{name}", message, "remove it.")
    config = options.config
    rivals = {
        "beam search": options.number(_BEAMS) > 1 and f"remove {_BEAMS}",
        "TRTLLMSampler": options.get("sampler_type") == "TRTLLMSampler" and "remove sampler_type",
        "pipeline stages": kind in ("MTP", "Eagle3")
        and options.number(_PP) > 1
        and f"split the model with {_TP} in place of {_PP}",
        "an encoder-decoder model": config.get("is_encoder_decoder") and "serve a decoder",
        "a model that has no MTP layers": kind == "MTP"
        and bool(config)
        and not (config.get("num_nextn_predict_layers") or config.get("mtp_num_hidden_layers"))
        and "use another decoding_type",
    }
    for rival, way_out in rivals.items():
        if way_out:
            message = f"{kind} speculation does not run with {rival}."
            yield options.problem(SPECULATION, message, f"{way_out}, or remove speculative_config.")
    two_models = kind != "NGram" and not drafts_in_one_model(options.arguments)
    if options.rendered and two_models and not options.get("disable_overlap_scheduler"):
        yield options.problem(
            "disable_overlap_scheduler",
            f"With the overlap scheduler, {kind} speculation does not sample as it is asked to.",
            "leave disable_overlap_scheduler true.",
        )


@rule("llm-pausing-scheduler", "error", "TensorRT-LLM #10943", "before 1.3.0rc3")
def llm_pausing_scheduler(options: LlmOptions) -> Iterator[Problem]:
    """`MAX_UTILIZATION`, `TRTLLMSampler` and the overlap scheduler crash when a request is paused.
    A rendered model uses that sampler, since the other one ignores seeds and penalties."""
    by_default = options.rendered or options.number(_BEAMS) > 1
    sampler = options.get("sampler_type", "TRTLLMSampler" if by_default else "")
    if (
        options.get(SCHEDULER_POLICY) == "MAX_UTILIZATION"
        and sampler == "TRTLLMSampler"
        and not (options.get("disable_overlap_scheduler") or options.get("speculative_config"))
        and options.release.version < FIRST_TO_PAUSE_SAFELY
    ):
        yield options.problem(
            SCHEDULER_POLICY,
            f"On TensorRT-LLM {options.release}, MAX_UTILIZATION with the overlap scheduler and "
            "TRTLLMSampler crashes the model as soon as a request is paused.",
            "set disable_overlap_scheduler to true, or keep the policy GUARANTEED_NO_EVICT.",
        )


@rule("llm-hybrid-model", "error", f"{UPSTREAM}: mamba_cache_manager.py", "1.0 and later")
def llm_hybrid_model(options: LlmOptions) -> Iterator[Problem]:
    """A model with state-space layers, such as Qwen3-Next or Nemotron-H, is given block reuse,
    which is on by default, or beam search."""
    if not is_hybrid(options.config):
        return
    reason = "This model has state-space layers, and does not load with"
    if options.get(BLOCK_REUSE, True):
        yield options.problem(BLOCK_REUSE, f"{reason} block reuse.", f"set {BLOCK_REUSE} to false.")
    if options.number(_BEAMS) > 1:
        yield options.problem(_BEAMS, f"{reason} beam search.", f"remove {_BEAMS}.")


@rule("llm-encoder", "error", "TensorRT-LLM's docs of 1.3; #18609, #19514", "1.3 and later")
def llm_encoder(options: LlmOptions) -> Iterator[Problem]:
    """An encoder-decoder model is given a feature that it lacks, or limits that its encoder's
    output does not fit in. Or a decoder-only model is given a cross cache."""
    config = options.config
    if not config.get("is_encoder_decoder"):
        if config and options.get(CROSS_FRACTION):
            message = f"{CROSS_FRACTION} is for encoder-decoder models only."
            yield options.problem(CROSS_FRACTION, message, "remove it.")
        return
    for key, only in FIXED_WITH_ENCODER.items():
        if options.get(key, only) != only:
            message = f"With an encoder, the PyTorch runtime needs {key}={only}."
            yield options.problem(key, message, "remove the setting.")
    if options.get("lora_config"):
        message = "The PyTorch runtime applies no LoRA adapter to an encoder-decoder model."
        yield options.problem("lora_config", message, "merge the adapter into the weights.")
    positions = config.get("max_source_positions")
    needed = options.number("max_input_len", _DEFAULT_INPUT_LEN)
    limits = {"kv_cache_config.max_tokens": 0}
    if config.get("model_type") == "whisper" and type(positions) is int:
        needed = positions
        limits |= {
            "max_input_len": _DEFAULT_INPUT_LEN,
            "max_num_tokens": DEFAULT_NUM_TOKENS,
            "max_seq_len": 0,
        }
    for key, default in limits.items():
        if 0 < (limit := options.number(key, default)) < needed:
            message = f"{key} is {limit}, and the encoder's output takes {needed} positions."
            yield options.problem(key, message, f"set {key} to at least {needed}.")


@rule("llm-settings-conflict", "error", UPSTREAM, "1.0 and later")
def llm_settings_conflict(options: LlmOptions) -> Iterator[Problem]:
    """Arguments of `LLM()` break one of its own assertions. A warning where its matrix of features
    only says that two do not work together."""
    for key, (other, value) in _NEEDS.items():
        if options.get(key) and options.get(other) != value:
            fix = f"set {other} to {str(value).lower()}, or remove {key}."
            yield options.problem(key, f"{key} needs {other}.", fix)
    if options.get("kv_connector_config") and options.get(SCHEDULER_POLICY) in (
        "MAX_UTILIZATION",
        "STATIC_BATCH",
    ):
        message = "A KV cache connector runs only with the policy GUARANTEED_NO_EVICT."
        yield options.problem(SCHEDULER_POLICY, message, f"remove {SCHEDULER_POLICY}.")
    if options.get(key := "peft_cache_config.lora_prefetch_dir"):
        yield options.problem(key, "LLM() refuses lora_prefetch_dir.", "remove it.")
    sizes, largest = (
        options.get(f"cuda_graph_config.{k}") for k in ("batch_sizes", "max_batch_size")
    )
    if sizes and largest:
        yield options.problem(
            "cuda_graph_config.max_batch_size",
            "cuda_graph_config has both batch_sizes and max_batch_size. LLM() refuses that, "
            "unless the sizes are exactly those that it would choose.",
            "keep one of the two.",
            certain=isinstance(sizes, list) and largest not in sizes,
        )
    block = options.number("kv_cache_config.tokens_per_block", _DEFAULT_TOKENS_PER_BLOCK)
    buffer = "cache_transceiver_config.max_tokens_in_buffer"
    if options.number(buffer, block) % block:
        message = f"{buffer} is no multiple of kv_cache_config.tokens_per_block, {block}."
        yield options.problem(buffer, message, f"use a multiple of {block}.")
    if options.get("lora_config") and options.get("cuda_graph_config"):
        message = "By upstream's matrix of features, LoRA does not work with CUDA graphs."
        yield options.problem("cuda_graph_config", message, "turn CUDA graphs off.", certain=False)


RULES = (
    llm_parallelism,
    llm_speculation,
    llm_pausing_scheduler,
    llm_hybrid_model,
    llm_encoder,
    llm_settings_conflict,
)
