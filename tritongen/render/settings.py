"""`--set`: keys and the form of their values. Whether a value fits the engine is for `check`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tritongen.errors import InputError, nearest
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.parameters import (
    DEFAULT_KV_FRACTION,
    KV_FRACTION,
    Parameter,
    Value,
)
from tritongen.trtllm.releases import Series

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

OTHER_FLAGS = {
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
    if key in OTHER_FLAGS:
        return InputError(f"--set {key} has a flag of its own", f"use {OTHER_FLAGS[key]}.")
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
