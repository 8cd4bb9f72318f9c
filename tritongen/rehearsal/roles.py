"""What the rehearsal backend is told about each engine that it stands in for."""

from dataclasses import replace

from tritongen.errors import InputError
from tritongen.hub import find_model
from tritongen.rehearsal.settings import Role
from tritongen.triton.engine_models import EngineModel
from tritongen.trtllm.contract import contract_of
from tritongen.trtllm.loading import refusals
from tritongen.trtllm.parameters import effective
from tritongen.trtllm.planned import plan_engine
from tritongen.trtllm.releases import OLDEST, Release, series_text
from tritongen.trtllm.tensors import INPUTS, OUTPUTS

_NOT_REHEARSED = dict.fromkeys(
    (
        "lora_task_id",
        "lora_weights",
        "prompt_embedding_table",
        "guided_decoding_guide",
    ),
    "a rehearsal runs the plain weights",
)


def role_of(model: EngineModel, weights: str | None) -> Role:
    deployment, written = model.deployment, model.parameters
    engine = model.find_engine()
    release = deployment.release if deployment else engine.release if engine else _guess(model)
    # An engine that is only planned cannot contradict the config.
    on_engine = model.config.backend == "tensorrtllm"
    errors = refusals(written, release.series, engine) if on_engine else []
    values = effective(written, release.series)

    if weights:
        found = find_model(weights)
        source, revision = found.source, found.revision
        engine = engine or plan_engine(found, release)
    elif deployment and engine:
        source, revision = deployment.weights, deployment.revision
    else:
        raise InputError(
            f"tritongen did not render {model.folder}, so its weights are unknown",
            "give --weights, the Hugging Face model that the engine was built from.",
        )
    decoupled = model.config.model_transaction_policy.decoupled
    contract = contract_of(engine, release, values, decoupled)
    return Role(
        contract=replace(contract, refused={**contract.refused, **_NOT_REHEARSED}),
        weights=source,
        revision=revision,
        max_batch_size=engine.max_batch_size,
        normalize_log_probs=on_engine and bool(values.get("normalize_log_probs", True)),
        load_errors=[refusal.reason for refusal in errors],
    )


def _guess(model: EngineModel) -> Release:
    """The oldest release that has every tensor of the config."""
    tensors = [INPUTS.get(tensor.name) for tensor in model.config.input]
    tensors += [OUTPUTS.get(tensor.name) for tensor in model.config.output]
    return Release.parse(series_text(max((t.since for t in tensors if t), default=OLDEST)))
