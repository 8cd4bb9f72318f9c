"""Every decision about one deployment, made without touching a file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment
from tritongen.render.families import family_of
from tritongen.render.families.family import EnginePlan, EntryPlan, Family
from tritongen.render.names import model_names
from tritongen.render.runtimes import RUNTIMES
from tritongen.render.runtimes.runtime import Runtime, RuntimePlan, Wanted
from tritongen.render.settings import read_settings
from tritongen.render.sources import Sources, refuse_errors
from tritongen.render.triton_settings import TritonSettings, triton_settings
from tritongen.runtime.bls.settings import EngineLink
from tritongen.runtime.description import Description
from tritongen.runtime.engine.contract import Contract
from tritongen.trtllm.parameters import KV_FRACTION


@dataclass(frozen=True)
class Plan:
    sources: Sources
    deployment: Deployment
    """Its `files` are still empty."""
    family: Family
    runtime: Runtime
    triton: TritonSettings
    engine: RuntimePlan
    entries: EntryPlan
    advertised: Mapping[str, str]
    """The BLS model's parameters, which hold the `Description`."""

    @property
    def link(self) -> EngineLink:
        return EngineLink(
            model=self.deployment.models["engine"],
            decoupled=self.deployment.streaming,
            echoes=self.engine.contract.echoes,
            inputs=self.entries.wiring.bls_options,
            outputs=self.entries.wiring.bls_outputs,
            longest_pause_ms=self.triton.max_stream_delay_milliseconds,
        )

    def with_kv_fraction(self, text: str) -> "Plan":
        entries = [
            replace(entry, value=text) if entry.key == KV_FRACTION else entry
            for entry in self.engine.parameters
        ]
        return replace(self, engine=replace(self.engine, parameters=entries))

    def recording(self, **fields: Any) -> "Plan":
        """With these fields in its entry of the manifest."""
        return replace(self, deployment=self.deployment.model_copy(update=fields))


def make_plan(sources: Sources) -> Plan:
    options = sources.options
    family, runtime = family_of(sources.engine), RUNTIMES[options.runtime]
    streaming = family.streams_by_default if options.streaming is None else options.streaming
    models = model_names(options, family.bls_name)
    settings = read_settings(options.settings, family.settings, runtime, sources.release)
    instances = int(settings.triton.get("engine_instance_count", 1))
    engine = runtime.plan(
        Wanted(
            sources, models["engine"], settings.runtime, instances, streaming, family.searches_beams
        )
    )
    sources = replace(sources, findings=[*sources.findings, *engine.findings])
    refuse_errors(sources.findings, options.allow)
    deployment = Deployment(
        name=options.name,
        runtime=runtime.name,
        trtllm=str(sources.release),
        weights=sources.model.source,
        revision=sources.model.revision,
        engine=engine.limits,
        engine_source=engine.engine_source,
        engine_path=engine.engine_path,
        streaming=streaming,
        settings=dict(options.settings),
        models=models,
        flags=options.recorded_flags(),
        spec=options.recorded_spec(),
    )
    contract = engine.contract
    description = _describe(sources, deployment, family, contract)
    triton = triton_settings(settings.triton, description, engine.batch_size_origin)
    entries = family.plan(
        EnginePlan(
            sources, deployment, contract, engine.values, triton, settings.family, description
        )
    )
    advertised = {**description.to_parameters(), **entries.parameters}
    return Plan(sources, deployment, family, runtime, triton, engine, entries, advertised)


def _describe(
    sources: Sources, deployment: Deployment, family: Family, contract: Contract
) -> Description:
    """All but the fields that the family supplies."""
    name = deployment.name or PurePosixPath(sources.model.name).name
    if taken := {name, sources.model.name, *sources.options.served_names} & {*sources.adapters}:
        raise InputError(
            f"the adapter {min(taken)} has the base model's name, so a request could mean either",
            "give the adapter another name.",
        )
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
