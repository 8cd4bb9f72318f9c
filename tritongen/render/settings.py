"""`--set`: every key, value and fit is checked, because the backend swallows most mistakes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tritongen.errors import InputError, nearest
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.loading import refusals
from tritongen.trtllm.parameters import (
    DEFAULT_KV_FRACTION,
    EARLY_SPELLINGS,
    GUIDED_DECODING_KEYS,
    KV_FRACTION,
    PARAMETERS,
    Parameter,
    Value,
    effective,
)
from tritongen.trtllm.releases import Release, Series, series_text

_TRITON = (
    Parameter("triton_max_batch_size", "int", low=1),
    Parameter("ensemble_perf_metrics", "bool"),
    Parameter("max_stream_delay_milliseconds", "int", high=1000),
    Parameter("max_queue_size", "int"),
    Parameter("max_queue_delay_microseconds", "int"),
    *(
        Parameter(f"{role}_instance_count", "int", low=1, high=256)
        for role in ("preprocessing", "postprocessing", "bls", "engine")
    ),
)
TRITON_SETTINGS = {setting.name: setting for setting in _TRITON}

_OTHER_FLAGS = {
    "gpt_model_path": "--engine-path",
    "encoder_model_path": "--engine-path",
    "engine_dir": "--engine-path",
    "decoupled_mode": "--streaming or --no-streaming",
}
_SPECULATIVE_MODES = {"medusa": 4, "lookahead": 8, "redrafter": 16, "eagle": 32}


@dataclass(frozen=True)
class TritonSettings:
    """The settings that are Triton's own, outside `parameters`."""

    max_batch_size: int
    batch_size_origin: str
    ensemble_perf_metrics: int = 0
    max_stream_delay_milliseconds: int = 50
    max_queue_size: int = 0
    max_queue_delay_microseconds: int = 0
    preprocessing_instance_count: int = 1
    postprocessing_instance_count: int = 1
    bls_instance_count: int = 1
    engine_instance_count: int = 1


@dataclass(frozen=True)
class Entry:
    """One of the engine model's `parameters`."""

    key: str
    value: str
    origin: str = ""


ON_EVERY_RUNTIME = (
    Entry("exclude_input_in_output", "true", "no prompt echo"),
    Entry(
        KV_FRACTION, str(DEFAULT_KV_FRACTION), f"the engines on a GPU share {DEFAULT_KV_FRACTION}"
    ),
)


def checked(parameter: Parameter, text: str, series: Series) -> Value:
    if objection := parameter.objection(text, series):
        raise InputError(f"--set {parameter.name}={text:.120}: the value {objection}")
    value = parameter.as_backend_reads(text)
    return "" if value is None else value


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    if key in _OTHER_FLAGS:
        return InputError(f"--set {key} has a flag of its own", f"use {_OTHER_FLAGS[key]}.")
    match = nearest(key, {*known, *TRITON_SETTINGS}, cutoff=0)
    return InputError(f"--set {key:.120}: unknown key", f"did you mean {match}?")


def split(
    wanted: Iterable[Parameter], settings: Mapping[str, str], series: Series
) -> tuple[dict[str, Value], dict[str, str]]:
    """The values of the `wanted` settings, and the other settings."""
    values = {p.name: checked(p, settings[p.name], series) for p in wanted if p.name in settings}
    return values, {key: text for key, text in settings.items() if key not in values}


def split_triton(
    settings: Mapping[str, str], engine: Engine, series: Series, origin: str
) -> tuple[TritonSettings, dict[str, str]]:
    """Triton's settings, and those that are left for the runtime."""
    found, others = split(_TRITON, settings, series)
    values = {key: int(value) for key, value in found.items()}
    size = values.pop("triton_max_batch_size", None)
    origin = "--set" if size else origin
    return TritonSettings(size or engine.max_batch_size, origin, **values), others


def engine_parameters(
    settings: Mapping[str, str], engine: Engine, release: Release, engine_path: str
) -> list[Entry]:
    series = release.series
    entries = {entry.key: entry for entry in _derived(engine, series, engine_path)}
    for written, text in settings.items():
        parameter = _parameter(written, series)
        value = checked(replace(parameter, name=written), text, series)
        text = str(value).lower() if isinstance(value, bool) else str(value)
        entries[parameter.name] = Entry(parameter.name, text, "--set")
    values = {key: entry.value for key, entry in entries.items()}
    for refusal in refusals(values, series, engine):
        # What the engine itself lacks is for the engine rules to report, and for --allow to waive.
        if refusal.key in settings or refusal.key not in values:
            raise InputError(f"--set {refusal.key}: {refusal.reason}", refusal.fix)
    for key, problem in _misfits(effective(values, series), engine, series):
        if key in settings:
            raise InputError(f"--set {key}={settings[key]:.120}: {problem}")
    return list(entries.values())


def _parameter(key: str, series: Series) -> Parameter:
    if key in _OTHER_FLAGS or key not in PARAMETERS:
        raise unknown_key(key, (n for n, p in PARAMETERS.items() if p.exists_in(series)))
    parameter = PARAMETERS[key]
    if key in EARLY_SPELLINGS and not parameter.exists_in(series):
        return PARAMETERS[EARLY_SPELLINGS[key]]
    if not parameter.exists_in(series):
        bound = (
            f"until {series_text(parameter.until)}"
            if parameter.until
            else f"from {series_text(parameter.since)}"
        )
        raise InputError(
            f"--set {key}: TensorRT-LLM {series_text(series)} ignores this key; it is read {bound}"
        )
    return parameter


def _derived(engine: Engine, series: Series, path: str) -> Iterable[Entry]:
    build = engine.decoder
    yield Entry("gpt_model_type", "inflight_fused_batching")
    if engine.encoder:
        yield Entry("gpt_model_path", f"{path.rstrip('/')}/decoder")
        yield Entry("encoder_model_path", f"{path.rstrip('/')}/encoder")
    else:
        yield Entry("gpt_model_path", path)
    yield Entry("max_beam_width", str(build.max_beam_width), "the engine's")
    yield Entry("normalize_log_probs", "false", "or greedy log-probs are all 0")
    yield from ON_EVERY_RUNTIME
    if engine.encoder and series >= PARAMETERS["cross_kv_cache_fraction"].since:
        yield Entry(
            "cross_kv_cache_fraction", _cross_fraction(engine), "by the two caches' lengths"
        )
    if series >= (0, 19):
        if engine.encoder or not build.use_paged_context_fmha or build.gather_context_logits:
            yield Entry("enable_kv_cache_reuse", "false", "on by default, but not for this engine")
        for key in GUIDED_DECODING_KEYS:
            yield Entry(key, "", "must exist; empty is off")


def _cross_fraction(engine: Engine) -> str:
    """The share at which both caches fill up together, leaving the decoder's at least a tenth."""
    positions = engine.longest_encoder_input or 0
    if engine.family == "whisper":
        positions //= 2
    share = positions / (positions + engine.decoder.max_seq_len)
    return str(round(min(max(share, 0.1), 0.9), 2))


def _misfits(
    values: Mapping[str, Value], engine: Engine, series: Series
) -> Iterable[tuple[str, str]]:
    """Values that load, and then do nothing or do harm."""
    build = engine.decoder
    beams = int(values["max_beam_width"])
    mode = values.get("decoding_mode")
    if values.get("enable_kv_cache_reuse") and (
        not build.use_paged_context_fmha or build.gather_context_logits
    ):
        yield (
            "enable_kv_cache_reuse",
            "reuse needs an engine built with --use_paged_context_fmha enable and without "
            "--gather_context_logits",
        )
    if int(values.get("max_tokens_in_paged_kv_cache", 2**62)) < build.max_seq_len and (
        "max_attention_window_size" not in values
    ):
        yield "max_tokens_in_paged_kv_cache", f"one sequence needs {build.max_seq_len} tokens"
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
    if "," in str(values.get("max_attention_window_size")) and series < (0, 13):
        yield "max_attention_window_size", "a list needs TensorRT-LLM 0.13 or later"
    if ("guided_decoding_backend" in values) != ("xgrammar_tokenizer_info_path" in values):
        for key in GUIDED_DECODING_KEYS[1:]:
            yield key, f"guided decoding needs both {' and '.join(GUIDED_DECODING_KEYS[1:])}"
    if engine.family == "whisper" and not values["exclude_input_in_output"]:
        yield "exclude_input_in_output", "a transcript has no prompt to echo"
    if str(values["gpt_model_type"]).lower() == "v1":
        yield "gpt_model_type", "static batching can neither stream nor be stopped"
