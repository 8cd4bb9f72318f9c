"""Every decision about one deployment, made without touching a file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment
from tritongen.render import pytorch
from tritongen.render.families import family_of
from tritongen.render.families.family import EnginePlan, EntryPlan, Family
from tritongen.render.names import model_names
from tritongen.render.parameters import engine_parameters
from tritongen.render.settings import Entry, TritonSettings, split, split_triton
from tritongen.render.sources import Sources
from tritongen.runtime.bls.settings import EngineLink
from tritongen.runtime.description import Description
from tritongen.runtime.engine.contract import Contract
from tritongen.triton.engine_models import placeholder_path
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
    advertised: Mapping[str, str]
    """The BLS model's parameters, which hold the `Description`."""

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
    models = model_names(options, family.bls_name)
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
        path = engine_path or placeholder_path(options.name)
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
    description = _describe(sources, deployment, family, contract)
    if description.kind == "text" and "bls_instance_count" not in options.settings:
        triton = replace(triton, bls_instance_count=description.processes)
    entries = family.plan(
        EnginePlan(sources, deployment, contract, values, triton, own, description)
    )
    link = EngineLink(
        model=models["engine"],
        decoupled=streaming,
        echoes=contract.echoes,
        inputs=entries.wiring.bls_options,
        outputs=entries.wiring.bls_outputs,
        longest_pause_ms=triton.max_stream_delay_milliseconds,
    )
    arguments = llm.arguments if llm else None
    advertised = {**description.to_parameters(), **entries.parameters}
    return Plan(
        sources,
        deployment,
        family,
        triton,
        parameters,
        contract,
        entries,
        link,
        arguments,
        advertised,
    )


def _describe(
    sources: Sources, deployment: Deployment, family: Family, contract: Contract
) -> Description:
    """All but the fields that the family supplies."""
    name = deployment.name or PurePosixPath(sources.model.name).name
    return Description(
        kind=family.name,
        runtime=deployment.runtime,
        trtllm=deployment.trtllm,
        models=deployment.models,
        served_model_name=name,
        served_names=tuple(dict.fromkeys(n for n in sources.options.served_names if n != name)),
        hf_model=sources.model.name,
        max_batch_size=contract.max_batch_size,
        max_seq_len=contract.max_seq_len,
        max_prompt_len=contract.longest_prompt,
        streaming=deployment.streaming,
        beam_width=contract.max_beam_width,
        world_size=deployment.engine.decoder.world_size,
        has_encoder=deployment.engine.encoder is not None,
        adapters=tuple(sources.options.adapters),
        greedy_only=contract.greedy_only,
        holds_streams="postprocess" in sources.hooks,
    )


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
