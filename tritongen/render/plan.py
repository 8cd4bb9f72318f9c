"""Every decision about one deployment, made without touching a file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import ROLES, Deployment
from tritongen.render import pytorch
from tritongen.render.families import family_of
from tritongen.render.families.family import EnginePlan, EntryPlan, Family
from tritongen.render.parameters import engine_parameters
from tritongen.render.settings import Entry, TritonSettings, split, split_triton
from tritongen.render.sources import Sources
from tritongen.runtime.bls.settings import EngineLink
from tritongen.runtime.engine.contract import Contract
from tritongen.trtllm.contract import contract_of
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.parameters import KV_FRACTION, effective


@dataclass(frozen=True)
class Plan:
    sources: Sources
    deployment: Deployment
    """Its `files` are still empty."""
    family: Family
    triton: TritonSettings
    parameters: list[Entry]
    contract: Contract
    entries: EntryPlan
    link: EngineLink
    llm_arguments: Mapping[str, Any] | None

    def with_kv_fraction(self, share: float) -> "Plan":
        entries = [
            replace(entry, value=str(share)) if entry.key == KV_FRACTION else entry
            for entry in self.parameters
        ]
        return replace(self, parameters=entries)

    def recording(self, **fields: Any) -> "Plan":
        """With these fields in its entry of the manifest."""
        return replace(self, deployment=self.deployment.model_copy(update=fields))


def make_plan(sources: Sources) -> Plan:
    options, engine, release = sources.options, sources.engine, sources.release
    family = family_of(engine)
    streaming = family.streams_by_default if options.streaming is None else options.streaming
    models = _model_names(options.name, family)
    origin = "the engine's" if options.engine else "a default: no engine was read"
    own, settings = split(family.settings, options.settings, release.series)
    triton, settings = split_triton(settings, engine, release.series, origin)
    engine_path = _engine_path(sources)

    llm = None
    if options.runtime == "pytorch":
        llm = pytorch.plan_llm(settings, sources.model, engine, release)
        engine, parameters, engine_path = llm.engine, llm.parameters, None
        if "max_batch_size" in settings and triton.batch_size_origin == origin:
            triton = replace(
                triton, max_batch_size=engine.max_batch_size, batch_size_origin="--set"
            )
        if triton.engine_instance_count > 1:
            raise InputError("--set engine_instance_count: the PyTorch runtime runs one instance")
    else:
        if not options.engine:
            engine = _as_the_settings_imply(sources, settings)
        path = engine_path or f"/engines/{options.name or 'default'}"
        parameters = engine_parameters(sources, family, settings, engine, path, models["engine"])

    values = effective({entry.key: entry.value for entry in parameters}, release.series)
    contract = contract_of(engine, release, values, streaming)
    if llm:
        contract = llm.contract(contract)

    deployment = Deployment(
        name=options.name,
        runtime=options.runtime,
        trtllm=str(release),
        weights=sources.model.source,
        revision=sources.model.revision,
        engine=engine,
        engine_source=str(options.engine.resolve()) if options.engine and not llm else None,
        engine_path=engine_path,
        streaming=streaming,
        settings=dict(options.settings),
        models=models,
    )
    entries = family.plan(EnginePlan(sources, deployment, contract, values, triton, own))
    link = EngineLink(
        model=models["engine"],
        decoupled=streaming,
        echoes=contract.echoes,
        inputs=entries.wiring.bls_options,
        outputs=entries.wiring.bls_outputs,
        longest_pause_ms=triton.max_stream_delay_milliseconds,
    )
    arguments = llm.arguments if llm else None
    return Plan(sources, deployment, family, triton, parameters, contract, entries, link, arguments)


def _model_names(name: str, family: Family) -> dict[str, str]:
    stems = {role: role for role in ROLES} | {"engine": "tensorrt_llm", "bls": family.bls_name}
    return {role: f"{stem}_{name}" if name else stem for role, stem in stems.items()}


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


def _as_the_settings_imply(sources: Sources, settings: Mapping[str, str]) -> Engine:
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
