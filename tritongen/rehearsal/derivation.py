"""What the rehearsal backend is told about each engine that it stands in for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from tritongen.errors import InputError
from tritongen.formats.manifest import read_manifest
from tritongen.hub import find_model
from tritongen.rehearsal.executor import ExecutorLimits
from tritongen.rehearsal.settings import RehearsedEngine
from tritongen.runtime.engine.contract import Contract
from tritongen.triton import pbtxt
from tritongen.triton.engine_models import ConfiguredEngine, engine_models
from tritongen.trtllm import features
from tritongen.trtllm.contract import contract_of
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.loading import refusals
from tritongen.trtllm.parameters import Value, effective, widest_window
from tritongen.trtllm.placement import conflicts
from tritongen.trtllm.planned import plan_engine
from tritongen.trtllm.releases import Release, series_text
from tritongen.trtllm.tensors import INPUTS, OUTPUTS, inputs_of

_NOT_REHEARSED = dict.fromkeys(
    ("lora_weights", "lora_task_id", "lora_config", "prompt_embedding_table", "prompt_vocab_size"),
    "a rehearsal of an engine runs the plain weights",
)
_TOKENIZER_INFO = "xgrammar_tokenizer_info_path"


def rehearsed_engines(repository: Path, weights: str | None) -> dict[str, RehearsedEngine]:
    """By model name. `weights` replace those that were rendered."""
    models = list(engine_models(repository, read_manifest(repository)))
    # A repository that no GPU server would be given may hold anything.
    exempt = any(model.rehearsal_only for model in models)
    found = [] if exempt else conflicts([model.placement for model in models])
    reasons = {each.model: f"{each.message} To mend it, {each.fix}" for each in found}
    return {
        model.folder.name: _on_pytorch(model, weights)
        if model.placement.on_pytorch
        else _on_engine(model, weights, reasons.get(model.folder.name))
        for model in models
    }


def _on_pytorch(model: ConfiguredEngine, weights: str | None) -> RehearsedEngine:
    """The rendered model enforces its own contract, and takes only its tokens from here."""
    if model.description is None:
        raise InputError(
            f"no config describes {model.folder}: an earlier tritongen rendered it, or its BLS "
            "model is missing",
            "render it again.",
        )
    contract, arguments = Contract(**model.section("Contract")), model.section("LLM")
    source, revision = arguments["model"], arguments.get("revision")
    if weights:
        found = find_model(weights)
        source, revision = found.source, found.revision
    return RehearsedEngine(
        contract,
        ExecutorLimits(contract.max_batch_size, on_pytorch=True),
        source,
        revision,
        load_errors=[
            f"the folder of the adapter {name}, {folder}, does not exist"
            for name, folder in contract.adapters.items()
            if not Path(folder).is_dir()
        ],
    )


def _on_engine(
    model: ConfiguredEngine, weights: str | None, conflict: str | None
) -> RehearsedEngine:
    deployment, written = model.deployment, model.parameters
    engine = model.find_engine()
    release = deployment.release if deployment else engine.release if engine else _guess(model)
    values = effective(written, release.series)
    # An engine that is only planned cannot contradict the config.
    errors = [refusal.reason for refusal in refusals(written, release.series, engine)]
    errors += _missing_files(model, values)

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
    if engine.encoder and engine.encoder.pp_size > 1:
        errors.append("Pipeline parallelism is currently not supported for encoder models.")
    if conflict and not engine.encoder:
        errors.append(conflict)
    decoupled = model.config.model_transaction_policy.decoupled
    contract = contract_of(engine, release, values, decoupled)
    build = engine.decoder
    can_reuse = build.use_paged_context_fmha and not build.gather_context_logits
    reuses_by_default = release.series in features.KV_REUSE_BY_DEFAULT
    return RehearsedEngine(
        contract=replace(
            contract,
            # What the executor admits. `ExecutorLimits` has an encoder-decoder's true limit.
            longest_prompt=build.longest_prompt(bool(values.get("enable_chunked_context"))),
            refused=contract.refused | _NOT_REHEARSED | _lora_refusal(model, engine),
        ),
        limits=_limits(engine, values, conflict),
        weights=source,
        revision=revision,
        normalize_log_probs=bool(values.get("normalize_log_probs", 1)),
        guide_vocabulary=_guide_vocabulary(model, values),
        reuses_kv_cache=can_reuse and bool(values.get("enable_kv_cache_reuse", reuses_by_default)),
        load_errors=errors,
    )


def _missing_files(model: ConfiguredEngine, values: Mapping[str, Value]) -> Iterator[str]:
    # An absolute path is the GPU server's, and need not exist here.
    info = Path(str(values.get(_TOKENIZER_INFO, "/")))
    missing = not info.is_absolute() and not (model.folder.parent / info).is_file()
    if missing and "guided_decoding_backend" in values:
        yield f"{_TOKENIZER_INFO} is {info}, which is not a file in the repository"


def _limits(engine: Engine, values: Mapping[str, Value], conflict: str | None) -> ExecutorLimits:
    build = engine.decoder
    evicts = values.get("batch_scheduler_policy") == "max_utilization"
    limits = ExecutorLimits(
        engine.max_batch_size,
        cache_tokens=int(values.get("max_tokens_in_paged_kv_cache", 0)) or None,
        attention_window=widest_window(values),
    )
    if engine.encoder is None:
        restarts = evicts and not values.get("enable_chunked_context")
        return replace(limits, longest_stream=build.longest_prompt() + 1 if restarts else None)

    policy = "Encoder or Encoder-Decoder model don't support max utilization scheduler yet."
    return replace(
        limits,
        failure=conflict or (policy if evicts else None),
        max_input_len=build.max_input_len,
        tokens_per_step=build.max_batch_size * max(build.max_input_len, build.max_beam_width),
    )


def _lora_refusal(model: ConfiguredEngine, engine: Engine) -> dict[str, str]:
    dtype = engine.decoder.dtype
    wanted = f"TYPE_{inputs_of(engine.release, dtype)['lora_weights'].dtype}"
    declared = {tensor.data_type for tensor in model.config.input if tensor.name == "lora_weights"}
    if declared <= {pbtxt.schema().DataType.Value(wanted)}:
        return {}
    reason = "Expected lora weights to be the same data type as base model"
    return {"lora_weights": f"{reason}: declare them {wanted}"}


def _guide_vocabulary(model: ConfiguredEngine, values: Mapping[str, Value]) -> str | None:
    file = model.folder.parent / str(values.get(_TOKENIZER_INFO, ""))
    return str(file.absolute()) if file.is_file() else None


def _guess(model: ConfiguredEngine) -> Release:
    """The oldest release that has every tensor of the config."""
    tensors = [INPUTS.get(tensor.name) for tensor in model.config.input]
    tensors += [OUTPUTS.get(tensor.name) for tensor in model.config.output]
    since = max((t.since for t in tensors if t), default=features.KNOWN_BACKEND.first)
    return Release.parse(series_text(since))
