"""Rules for the parameters of a model on the `tensorrtllm` backend."""

from collections.abc import Iterator, Mapping

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.repositories.served import Served
from tritongen.errors import nearest
from tritongen.trtllm import features
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.loading import Refusal, refusals
from tritongen.trtllm.parameters import (
    EARLY_SPELLINGS,
    GUIDED_DECODING_KEYS,
    INERT_KEYS,
    PARAMETERS,
    PLACEHOLDER,
    Value,
    widest_window,
)
from tritongen.trtllm.releases import Series, series_text

_EVIDENCE = "backend source"
_RELEASES = "0.12 on"
_FEW_SEQUENCES = 4
_SPECULATIVE_MODES = {"medusa": 4, "lookahead": 8, "redrafter": 16, "eagle": 32}
_ALWAYS_MEANT = ("decoding_mode", "gpu_device_ids")
_HOMES = {
    "max_queue_size": "set it in dynamic_batching.default_queue_policy instead.",
    "max_batch_size": "set it at the top level of the config instead.",
    "decoupled_mode": "write `model_transaction_policy { decoupled: true }` instead.",
}


def _refusals(served: Served) -> tuple[list[Refusal], list[Refusal]]:
    """Those of every release that the server may have, and those of only some."""
    by_release = [refusals(served.config.parameters, each, served.engine) for each in served.series]
    # A refusal's wording may differ between releases, so its key stands for it.
    always = set.intersection(*({refusal.key for refusal in found} for found in by_release))
    newest_first = (refusal for found in reversed(by_release) for refusal in found)
    sometimes = {refusal.key: refusal for refusal in newest_first if refusal.key not in always}
    return [each for each in by_release[-1] if each.key in always], list(sometimes.values())


@rule("parameter-refused", "error", "backend and runtime source", _RELEASES)
def parameter_refused(served: Served) -> Iterator[Problem]:
    """A parameter is missing, out of range, or at odds with the engine, so the backend does not
    load. A warning where that depends on a release which is not known."""
    always, sometimes = _refusals(served)
    for refusal in always:
        value = served.config.parameters.get(refusal.key)
        state = "missing" if value is None else quoted(value)
        message = f"{refusal.key} is {state}. The load fails: {refusal.reason.rstrip('.')}."
        yield served.config.problem(refusal.key, message, refusal.fix)
    if sometimes:
        first = sometimes[0]
        yield served.config.problem(
            first.key,
            f"From {series_text(PARAMETERS[first.key].since)} on this model does not load, because "
            f"of {', '.join(refusal.key for refusal in sometimes)}: {first.reason}.",
            f"name the release with --trtllm or --engine. For such a release, {first.fix}",
            certain=False,
        )


def _given(served: Served) -> Iterator[tuple[str, str]]:
    """The parameters that someone gave a value."""
    for key, value in sorted(served.config.parameters.items()):
        if value and not PLACEHOLDER.fullmatch(value) and key not in INERT_KEYS:
            yield key, value


@rule("parameter-ignored", "warning", _EVIDENCE, _RELEASES)
def parameter_ignored(served: Served) -> Iterator[Problem]:
    """A key is misspelt, or not read by this release. The backend ignores it without a word."""
    for key, value in _given(served):
        start = f"{quoted(key)} is set to {quoted(value)}, but"
        if key not in PARAMETERS:
            close = nearest(key, PARAMETERS, cutoff=0.8)
            fix = f"did you mean {close}?" if close else _HOMES.get(key, "remove it.")
            yield served.config.problem(key, f"{start} no release from 0.12 on reads it.", fix)
        elif not any(PARAMETERS[key].exists_in(series) for series in served.series):
            spellings = EARLY_SPELLINGS | {early: late for late, early in EARLY_SPELLINGS.items()}
            fix = f"remove it, or use {series_text(PARAMETERS[key].since)} or later."
            if key in spellings:
                fix = f"write it {spellings[key]} for this release."
            yield served.config.problem(key, f"{start} {served.release} does not read it.", fix)


@rule("parameter-misread", "warning", _EVIDENCE, _RELEASES)
def parameter_misread(served: Served) -> Iterator[Problem]:
    """The backend will read a value differently, or fall back to its default: `8GB` is 8, and
    `yes` is no boolean."""
    refused = {refusal.key for refusal in _refusals(served)[0]}
    for key, value in _given(served):
        parameter = PARAMETERS.get(key)
        if parameter is None or key in refused:
            continue
        series = [each for each in served.series if parameter.exists_in(each)]
        if series and (objection := parameter.objection(value, series[-1])):
            read = parameter.as_backend_reads(value)
            if parameter.kind == "text":
                effect = "may fall back to its default without an error"
            else:
                effect = "uses its default" if read is None else f"reads it as {read}"
            message = f"{key} is {quoted(value)}, so the backend {effect}."
            yield served.config.problem(key, message, f"correct it: it {objection}.")


@rule("parameter-misfit", "error", "backend and runtime source", _RELEASES)
def parameter_misfit(served: Served) -> Iterator[Problem]:
    """A value loads, and then does nothing or does harm with this engine. A warning unless it was
    given to `render` with `--set`."""
    if served.engine:
        for key, reason in _misfits(served.values, served.engine, served.series[-1]):
            # NVIDIA's templates carry such keys whatever the engine, so others' are left alone.
            if served.was_set(key) or (key in _ALWAYS_MEANT and key in served.values):
                message = f"{key} is {quoted(served.config.parameters.get(key, ''))}, but {reason}."
                yield served.config.problem(
                    key, message, "correct it, or leave it out.", served.was_set(key)
                )


def _misfits(
    values: Mapping[str, Value], engine: Engine, series: Series
) -> Iterator[tuple[str, str]]:
    build = engine.decoder
    beams = int(values.get("max_beam_width", 1))
    mode = values.get("decoding_mode")
    if mode and (mode == "beam_search") != (beams > 1):
        yield "decoding_mode", f"this mode does not go with max_beam_width {beams}"
    if (
        mode in _SPECULATIVE_MODES
        and not build.speculative_decoding_mode & _SPECULATIVE_MODES[mode]
    ):
        yield "decoding_mode", "the engine was not built with this --speculative_decoding_mode"
    for key in values:
        if key.startswith("lora_") and not build.lora:
            yield key, "the engine was built without LoRA"
        if (kind := key.split("_")[0]) in _SPECULATIVE_MODES and (
            not build.speculative_decoding_mode & _SPECULATIVE_MODES[kind]
        ):
            yield key, f"the engine was not built for {kind} decoding"
    for group in str(values.get("gpu_device_ids", "")).split(";"):
        if group and len(group.split(",")) != build.world_size and "num_nodes" not in values:
            yield "gpu_device_ids", f"the engine's world size is {build.world_size}"
    if (
        "," in str(values.get("max_attention_window_size"))
        and series not in features.ATTENTION_WINDOW_BY_LAYER
    ):
        yield "max_attention_window_size", "a list needs TensorRT-LLM 0.13 or later"
    if ("guided_decoding_backend" in values) != ("xgrammar_tokenizer_info_path" in values):
        for key in GUIDED_DECODING_KEYS[1:]:
            yield key, f"guided decoding needs both {' and '.join(GUIDED_DECODING_KEYS[1:])}"
    if engine.family == "whisper" and not values.get("exclude_input_in_output"):
        yield "exclude_input_in_output", "a transcript has no prompt to echo"
    if str(values.get("gpt_model_type")).lower() == "v1":
        yield "gpt_model_type", "static batching can neither stream nor be stopped"


@rule("kv-cache-reuse-unavailable", "error", "runtime source; tensorrtllm_backend #271")
def kv_cache_reuse_unavailable(served: Served) -> Iterator[Problem]:
    """KV cache reuse is asked for, and the engine cannot do it. A warning unless it was asked for
    with `--set`."""
    key, engine = "enable_kv_cache_reuse", served.engine
    if engine is None or served.values.get(key) is not True:
        return
    build = engine.decoder
    if not build.use_paged_context_fmha or build.gather_context_logits:
        lack = (
            "gathers context logits" if build.use_paged_context_fmha else "lacks paged context FMHA"
        )
        yield served.config.problem(
            key,
            f"{key} is true, but the engine {lack}. Reuse is switched off with a warning; older "
            "releases may fail instead (unverified).",
            "set it to false, or build with --use_paged_context_fmha enable and no context logits.",
            served.was_set(key),
        )


@rule("kv-cache-too-small", "error", "tensorrtllm_backend #59, #366; server #7548")
def kv_cache_too_small(served: Served) -> Iterator[Problem]:
    """`max_tokens_in_paged_kv_cache` is below one full sequence, or far below a full batch. A
    warning unless it cannot hold one output of the encoder, or `--set` asked for less than one
    sequence."""
    key, engine = "max_tokens_in_paged_kv_cache", served.engine
    cap = int(served.values.get(key, 0))
    if engine is None or cap <= 0:
        return
    fix = "remove the cap, so that kv_cache_free_gpu_mem_fraction decides."
    if cap < (positions := engine.encoder_positions or 0):
        message = (
            f"{key} is {cap}, and the encoder's output for one request takes {positions} "
            "positions of the cross-attention cache. By the executor's source, such a request is "
            "never scheduled."
        )
        yield served.config.problem(key, message, fix)
        return
    if (share := int(cap * float(served.values.get("cross_kv_cache_fraction", 1)))) < positions:
        message = (
            f"{key} is {cap}. Some releases give the cross-attention cache only its fraction of "
            f"that, {share}, and never schedule a request that needs {positions}."
        )
        yield served.config.problem(key, message, fix, certain=False)
        return
    length = engine.decoder.max_seq_len
    one = min(length, widest_window(served.values) or length)
    one *= int(served.values.get("max_beam_width", 1))
    if cap < one:
        message = f"{key} is {cap}, and one sequence needs {one}. Some releases do not load so."
        yield served.config.problem(key, message, fix, served.was_set(key))
    elif cap // one < _FEW_SEQUENCES < engine.max_batch_size:
        message = (
            f"{key} is {cap}: room for {cap // one} of a batch of {engine.max_batch_size} full "
            "sequences. The rest wait, and throughput drops with no error."
        )
        yield served.config.problem(key, message, fix, certain=False)


@rule("max-utilization", "error", "read in the executor's source (`fetchNewRequests`)", _RELEASES)
def max_utilization(served: Served) -> Iterator[Problem]:
    """With an encoder, the scheduler policy `max_utilization` refuses every request. A warning on
    text without chunked context, where it refuses long streams."""
    key, engine = "batch_scheduler_policy", served.engine
    if served.values.get(key) != "max_utilization":
        return
    if served.placement.has_encoder:
        yield served.config.problem(
            key,
            f"{key} is max_utilization. By the executor's source, an encoder-decoder model then "
            "loads, and refuses every request.",
            "set it to guaranteed_no_evict, or leave it out.",
        )
    elif engine and served.config.decoupled and not served.values.get("enable_chunked_context"):
        limit = engine.decoder.longest_prompt()
        if limit < engine.decoder.max_seq_len - 1:
            yield served.config.problem(
                key,
                f"{key} is max_utilization. By the executor's source, a stream is then refused if "
                f"its prompt and max_tokens together pass {limit}.",
                "set enable_chunked_context to true, or leave the policy out.",
                certain=False,
            )


@rule("prompt-limit", "warning", "runtime source; TensorRT-LLM #2702")
def prompt_limit(served: Served) -> Iterator[Problem]:
    """Without chunked context, `max_num_tokens` caps prompts far below `max_seq_len`."""
    key, engine = "enable_chunked_context", served.engine
    if engine is None or engine.encoder or served.values.get(key):
        return
    build = engine.decoder
    if (
        build.longest_prompt() == build.max_num_tokens
        and 2 * build.longest_prompt() <= build.max_seq_len
    ):
        rebuild = "build with --use_paged_context_fmha enable, and " * (
            not build.use_paged_context_fmha
        )
        yield served.config.problem(
            key,
            f"Prompts are capped at max_num_tokens, {build.max_num_tokens}, although max_seq_len "
            f"is {build.max_seq_len}.",
            f"for longer ones, {rebuild}set {key} to true.",
        )


@rule("prompt-echo", "warning", "server #7665; TensorRT-LLM #467")
def prompt_echo(served: Served) -> Iterator[Problem]:
    """`exclude_input_in_output` has no value, so each answer starts with its prompt."""
    key = "exclude_input_in_output"
    if key not in dict(_given(served)):
        message = f"{key} has no value, so an answer that is not streamed repeats its prompt."
        yield served.config.problem(key, message, "set it to true, or to false if you want that.")


RULES = (
    parameter_refused,
    parameter_ignored,
    parameter_misread,
    parameter_misfit,
    kv_cache_reuse_unavailable,
    kv_cache_too_small,
    max_utilization,
    prompt_limit,
    prompt_echo,
)
