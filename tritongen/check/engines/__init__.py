"""Reading an engine folder for its rules."""

from dataclasses import replace
from pathlib import Path

from tritongen.check.engines import halves, limits, models, ranks, releases
from tritongen.check.engines.built import (
    BUILT_RULES,
    Built,
    EngineFolder,
    engine_without_image,
    engine_without_inflight_batching,
    legacy_engine,
)
from tritongen.check.findings import Finding, apply, guarded
from tritongen.documents import read_json
from tritongen.errors import InputError
from tritongen.trtllm.checkpoint import model_from
from tritongen.trtllm.engine import Build, Engine, read_build, read_engine
from tritongen.trtllm.fields import Fields
from tritongen.trtllm.folders import Kind, kind_of
from tritongen.trtllm.gpus import Gpu, find_gpu
from tritongen.trtllm.releases import Release

BACKEND_ONLY = frozenset(
    rule.id
    for rule in (
        engine_without_inflight_batching,
        engine_without_image,
        releases.whisper_release_too_old,
        releases.release_too_old,
        models.encoder_pipeline_stages,
        limits.decoder_prompt_length,
    )
)
"""Rules that hold only for an engine on the `tensorrtllm` backend."""
RENDER_ONLY = frozenset((halves.whisper_feature_dtype.id, limits.draft_tokens_unused.id))
"""Rules that hold only for an engine behind the models that `render` writes."""
_EXTERNAL_DRAFT = 2


def check_engine(
    folder: Path, release: Release | None = None, gpu: Gpu | None = None
) -> list[Finding]:
    """For an engine folder, or one with encoder/ and decoder/. `release` is the server's."""

    def check() -> list[Finding]:
        if kind_of(folder) is Kind.ENCODER_DECODER:
            return check_pair(folder / "encoder", folder / "decoder", release, gpu)
        return _check_one(folder, release, gpu)

    return guarded(folder, check)


def check_pair(
    encoder: Path, decoder: Path, release: Release | None, gpu: Gpu | None
) -> list[Finding]:
    folders = {"encoder": encoder, "decoder": decoder}
    absent = tuple(name for name, half in folders.items() if not half.is_dir())
    first, second = _build_if_any(encoder), _build_if_any(decoder)
    engine = Engine(second, first) if first and second else None
    is_whisper = first is not None and first.architecture == "WhisperEncoder"
    findings = apply(halves.RULES, halves.Halves(decoder.parent, engine, absent))
    if "encoder" not in absent:
        findings += guarded(encoder, lambda: _check_one(encoder, release, gpu))
    if "decoder" not in absent:
        findings += guarded(decoder, lambda: _check_one(decoder, release, gpu, is_whisper))
    return findings


def describe_engine(folder: Path) -> str:
    try:
        engine = read_engine(folder)
    except InputError:
        return "an engine"
    name = "Whisper" if engine.family == "whisper" else engine.decoder.architecture
    image = f", for {engine.release.image}" if engine.release.image else ""
    return f"an engine of {name} from TensorRT-LLM {engine.release}{image}"


def _build_if_any(folder: Path) -> Build | None:
    """Why there is none is reported when the half itself is checked."""
    try:
        return read_build(folder)
    except InputError:
        return None


def _check_one(
    folder: Path, release: Release | None, gpu: Gpu | None, after_whisper_encoder: bool = False
) -> list[Finding]:
    if legacy := legacy_engine.check(EngineFolder(folder, kind_of(folder))):
        return legacy
    build = read_build(folder)
    config = folder / "config.json"
    fields = Fields(config, read_json(config))
    model = model_from(fields.section("pretrained_config"))
    if after_whisper_encoder:
        model = replace(model, model_type="whisper")
    options = fields.section("build_config")
    built_on = find_gpu(options.section("auto_parallel_config").get("cluster_key", str) or "")
    plugins = tuple(name for name, on in options.section("plugin_config").values.items() if on)
    files = ranks.read_ranks(folder, ".engine", build.world_size)
    built = Built(config, build, model, files, built_on, release, gpu)
    serving = releases.Serving(config, release or built.release, model.is_whisper_encoder)
    target = models.Target(config, model, serving.release, gpu, is_built=True, plugins=plugins)
    values = {key: getattr(build, key) for key in limits.KEYS}
    mode, draft_len = build.speculative_decoding_mode, options.get("max_draft_len", int)
    sizes = limits.Limits(
        config,
        model,
        built.release.series,
        values,
        None if build.weight_streaming else gpu,
        takes_draft_tokens=mode == _EXTERNAL_DRAFT or (mode == 1 and bool(draft_len)),
        file_size=max((file.size for file in files.present), default=0),
        has_kv_cache=build.kv_cache_type != "disabled",
    )
    return [
        *ranks.check_ranks(files),
        *apply(releases.RULES, serving),
        *apply(models.RULES, target),
        *apply(BUILT_RULES, built),
        *apply(limits.RULES, sizes),
    ]
