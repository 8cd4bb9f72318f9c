"""Engines, on the `tensorrtllm` backend: derived parameters, under those that were set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from tritongen.errors import InputError
from tritongen.render import guided
from tritongen.render.runtimes.runtime import ON_EVERY_RUNTIME, Entry, Runtime, RuntimePlan, Wanted
from tritongen.render.sources import Sources
from tritongen.triton.engine_models import placeholder_path
from tritongen.trtllm import features
from tritongen.trtllm.contract import contract_of
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.parameters import (
    EARLY_SPELLINGS,
    GUIDED_DECODING_KEYS,
    PARAMETERS,
    effective,
)
from tritongen.trtllm.releases import Release, series_text

_FROM_FLAGS = ("gpt_model_path", "encoder_model_path")


def _keys(release: Release) -> Iterable[str]:
    return (
        k for k, p in PARAMETERS.items() if p.exists_in(release.series) and k not in _FROM_FLAGS
    )


def _read_setting(key: str, text: str, release: Release) -> tuple[str, object] | None:
    if key in _FROM_FLAGS or key not in PARAMETERS:
        return None
    parameter, series = PARAMETERS[key], release.series
    if key in EARLY_SPELLINGS and not parameter.exists_in(series):
        parameter = PARAMETERS[EARLY_SPELLINGS[key]]
    if not parameter.exists_in(series):
        bound = (
            f"until {series_text(parameter.until)}"
            if parameter.until
            else f"from {series_text(parameter.since)}"
        )
        raise InputError(
            f"--set {key}: TensorRT-LLM {series_text(series)} ignores this key; it is read {bound}"
        )
    if not text and key in GUIDED_DECODING_KEYS:
        return key, ""
    return parameter.name, replace(parameter, name=key).checked(text, series)


def _plan(wanted: Wanted) -> RuntimePlan:
    sources, options, series = wanted.sources, wanted.sources.options, wanted.sources.release.series
    if options.adapters:
        raise InputError(
            "--adapter needs the PyTorch runtime. An engine takes an adapter only as converted "
            "weights, which clients send as the inputs lora_weights and lora_config",
            "add --runtime pytorch, or merge the adapter into the weights before you build.",
        )
    chosen = {key: Entry.chosen(key, value) for key, value in wanted.settings.items()}
    written = {key: entry.value for key, entry in chosen.items()}
    engine = sources.engine if options.engine else _implied_engine(sources, written)
    path = _engine_path(sources)
    derived = _derived(wanted, engine, path or placeholder_path(options.name))
    entries = {entry.key: entry for entry in derived}
    if series >= PARAMETERS[guided.BACKEND].since:
        for_guides = guided.parameters(engine, wanted.model, written)
        entries |= {each[0]: Entry(*each) for each in for_guides}
    entries |= chosen
    values = effective({key: entry.value for key, entry in entries.items()}, series)
    return RuntimePlan(
        limits=engine,
        batch_size_origin="the engine's" if options.engine else "a default: no engine was read",
        parameters=list(entries.values()),
        values=values,
        contract=contract_of(engine, sources.release, values, wanted.streaming),
        summary=[("engine", _summary(engine if options.engine else None, path))],
        engine_source=str(options.engine.resolve()) if options.engine else None,
        engine_path=path,
    )


def _summary(engine: Engine | None, path: str | None) -> str:
    if engine is None:
        place = f"Triton will load it from {path}" if path else "This is for rehearsal only"
        return f"no engine was read, so the limits are planned. {place}"
    build = engine.decoder
    traits = [build.model_type or build.architecture, build.dtype, build.quant_algo]
    traits.append(build.kv_cache_quant_algo and f"{build.kv_cache_quant_algo} KV cache")
    return f"{', '.join(filter(None, traits))}, served from {path}"


def _engine_path(sources: Sources) -> str | None:
    options = sources.options
    path = options.engine_path or (options.engine and options.engine.resolve().as_posix())
    if path and not PurePosixPath(path).is_absolute():
        raise InputError(
            f"the server cannot find an engine at {path!r:.200}",
            "give --engine-path as the absolute path at which the server sees it.",
        )
    if options.engine_path:
        last = PurePosixPath(options.engine_path).name
        if last.endswith(".engine") or (sources.engine.encoder and last in ("encoder", "decoder")):
            raise InputError(
                f"--engine-path ends in {last}, which is a part of the engine",
                "give the folder that holds it.",
            )
    return path or None


def _implied_engine(sources: Sources, settings: Mapping[str, str]) -> Engine:
    """An engine that was not read is taken to have what the user's settings need."""
    values = effective(settings, sources.release.series)
    decoder = replace(
        sources.engine.decoder,
        max_beam_width=max(int(values.get("max_beam_width", 1)), 1),
        use_paged_context_fmha=bool(
            values.get("enable_chunked_context") or values.get("enable_kv_cache_reuse")
        ),
        lora=any(key.startswith("lora_") for key in values),
        weight_streaming="gpu_weights_percent" in values,
        world_size=str(values.get("gpu_device_ids", "")).split(";")[0].count(",") + 1,
    )
    return replace(sources.engine, decoder=decoder)


def _derived(wanted: Wanted, engine: Engine, path: str) -> Iterable[Entry]:
    sources, build, series = wanted.sources, engine.decoder, wanted.sources.release.series
    yield Entry("gpt_model_type", "inflight_fused_batching")
    if engine.encoder:
        yield Entry("gpt_model_path", f"{path.rstrip('/')}/decoder")
        yield Entry("encoder_model_path", f"{path.rstrip('/')}/encoder")
    else:
        yield Entry("gpt_model_path", path)
    if wanted.searches_beams or build.max_beam_width == 1:
        yield Entry("max_beam_width", str(build.max_beam_width), "the engine's")
    else:
        yield Entry("max_beam_width", "1", "more would rebuild the buffers at the first request")
    yield Entry("normalize_log_probs", "false", "or greedy log-probs are all 0")
    yield from ON_EVERY_RUNTIME
    if engine.encoder and series >= PARAMETERS["cross_kv_cache_fraction"].since:
        yield Entry(
            "cross_kv_cache_fraction", _cross_fraction(engine), "by the two caches' lengths"
        )
    can_reuse = build.use_paged_context_fmha and not build.gather_context_logits
    cannot_reuse = engine.encoder or (sources.options.engine and not can_reuse)
    if cannot_reuse and series in features.KV_REUSE_BY_DEFAULT:
        yield Entry("enable_kv_cache_reuse", "false", "on by default, but not for this engine")


def _cross_fraction(engine: Engine) -> str:
    """The share at which both caches fill up together, leaving the decoder's at least a tenth."""
    positions = engine.encoder_positions or 0
    share = positions / (positions + engine.decoder.max_seq_len)
    return str(round(min(max(share, 0.1), 0.9), 2))


ENGINE = Runtime("engine", "tensorrtllm", _keys, _read_setting, _plan)
