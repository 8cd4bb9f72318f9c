"""`--set`, and the engine model's parameters. Whether a value fits the engine is for `check`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tritongen.errors import InputError, nearest
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.loading import cross_cache_positions
from tritongen.trtllm.parameters import (
    DEFAULT_KV_FRACTION,
    EARLY_SPELLINGS,
    GUIDED_DECODING_KEYS,
    KV_FRACTION,
    PARAMETERS,
    Parameter,
    Value,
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
    settings: Mapping[str, str], engine: Engine, release: Release, engine_path: str, was_read: bool
) -> list[Entry]:
    series = release.series
    entries = {entry.key: entry for entry in _derived(engine, series, engine_path, was_read)}
    for written, text in settings.items():
        parameter = _parameter(written, series)
        value = checked(replace(parameter, name=written), text, series)
        text = str(value).lower() if isinstance(value, bool) else str(value)
        entries[parameter.name] = Entry(parameter.name, text, "--set")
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


def _derived(engine: Engine, series: Series, path: str, was_read: bool) -> Iterable[Entry]:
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
        can_reuse = build.use_paged_context_fmha and not build.gather_context_logits
        if engine.encoder or (was_read and not can_reuse):
            yield Entry("enable_kv_cache_reuse", "false", "on by default, but not for this engine")
        for key in GUIDED_DECODING_KEYS:
            yield Entry(key, "", "must exist; empty is off")


def _cross_fraction(engine: Engine) -> str:
    """The share at which both caches fill up together, leaving the decoder's at least a tenth."""
    positions = cross_cache_positions(engine)
    share = positions / (positions + engine.decoder.max_seq_len)
    return str(round(min(max(share, 0.1), 0.9), 2))
