"""The `tensorrtllm` backend's parameters: those that are derived, under those that were set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tritongen.errors import InputError
from tritongen.render import guided
from tritongen.render.families.family import Family
from tritongen.render.settings import ON_EVERY_RUNTIME, OTHER_FLAGS, Entry, checked, unknown_key
from tritongen.render.sources import Sources
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.parameters import EARLY_SPELLINGS, GUIDED_DECODING_KEYS, PARAMETERS, Parameter
from tritongen.trtllm.releases import Series, series_text


def engine_parameters(
    sources: Sources,
    family: Family,
    settings: Mapping[str, str],
    engine: Engine,
    path: str,
    model: str,
) -> list[Entry]:
    series = sources.release.series
    entries = {entry.key: entry for entry in _derived(sources, family, engine, path)}
    if series >= PARAMETERS[guided.BACKEND].since:
        entries |= {each[0]: Entry(*each) for each in guided.parameters(engine, model, settings)}
    for written, text in settings.items():
        parameter = _parameter(written, series)
        switched_off = not text and written in GUIDED_DECODING_KEYS
        value = "" if switched_off else checked(replace(parameter, name=written), text, series)
        text = str(value).lower() if isinstance(value, bool) else str(value)
        entries[parameter.name] = Entry(parameter.name, text, "--set")
    return list(entries.values())


def _parameter(key: str, series: Series) -> Parameter:
    if key in OTHER_FLAGS or key not in PARAMETERS:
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


def _derived(sources: Sources, family: Family, engine: Engine, path: str) -> Iterable[Entry]:
    build, series = engine.decoder, sources.release.series
    yield Entry("gpt_model_type", "inflight_fused_batching")
    if engine.encoder:
        yield Entry("gpt_model_path", f"{path.rstrip('/')}/decoder")
        yield Entry("encoder_model_path", f"{path.rstrip('/')}/encoder")
    else:
        yield Entry("gpt_model_path", path)
    if family.searches_beams or build.max_beam_width == 1:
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
    if series >= (0, 19) and (engine.encoder or (sources.options.engine and not can_reuse)):
        yield Entry("enable_kv_cache_reuse", "false", "on by default, but not for this engine")


def _cross_fraction(engine: Engine) -> str:
    """The share at which both caches fill up together, leaving the decoder's at least a tenth."""
    positions = engine.encoder_positions or 0
    share = positions / (positions + engine.decoder.max_seq_len)
    return str(round(min(max(share, 0.1), 0.9), 2))
