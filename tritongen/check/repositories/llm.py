"""The models of a repository that run `LLM()`: tritongen's own, and Triton's llmapi model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tritongen.check.findings import Finding, apply, guarded
from tritongen.check.huggingface.serving import check_deployed, check_runs
from tritongen.check.options import MODEL_YAML, adapters, check_options, read_options_file, upgrade
from tritongen.check.options.subject import LlmOptions
from tritongen.check.repositories.layout import ModelFolder
from tritongen.check.request import Request
from tritongen.hub import HubModel
from tritongen.runtime import settings
from tritongen.triton.engine_models import MODEL_COPY, ConfiguredEngine
from tritongen.trtllm.engine import read_engine
from tritongen.trtllm.llm_adapters import read_adapter
from tritongen.trtllm.releases import Release


@dataclass(frozen=True)
class LlmModel:
    options: LlmOptions
    model: HubModel | None
    """Its configs, where the repository or this machine has them."""
    adapters: Mapping[str, str]


def read_rendered(engine: ConfiguredEngine, request: Request) -> LlmModel:
    source = engine.description or engine.deployment
    assert source
    arguments, version = engine.section("LLM"), engine.folder / "1"
    model = HubModel(str(arguments.get("model")), None, version / MODEL_COPY)
    release = request.release or Release.parse(source.trtllm)
    options = LlmOptions(
        version / settings.FILE_NAME, arguments, release, model.config, rendered=True
    )
    named = engine.section("Contract").get("adapters", {})
    return LlmModel(options, model if model.config else None, named)


def read_llmapi(folder: ModelFolder, request: Request) -> LlmModel | None:
    """None for a model that has no model.yaml."""
    paths = (folder.path / str(version) / MODEL_YAML for version in folder.served)
    if not (path := next((each for each in paths if each.is_file()), None)):
        return None
    options = read_options_file(path, request)
    weights = Path(str(options.get("model")))
    return LlmModel(options, HubModel(str(weights), None, weights) if options.config else None, {})


def check_settings(llm: LlmModel) -> list[Finding]:
    """What `render` has not judged before it writes the files."""
    findings = check_options(llm.options)
    # A folder that this machine lacks may well be on the server.
    for folder in filter(Path.is_dir, map(Path, llm.adapters.values())):
        findings += guarded(folder, partial(_check_adapter, folder, llm))
    return findings


def _check_adapter(folder: Path, llm: LlmModel) -> list[Finding]:
    base = llm.model.name if llm.model else ""
    return apply(adapters.RULES, adapters.Adapted(read_adapter(folder), base, llm.options.config))


def check_weights(llm: LlmModel, request: Request, engine: Path | None) -> list[Finding]:
    """Whether the model runs on the release and the GPU, and keeps what `engine` was built with."""
    options, findings = llm.options, []
    if llm.model and options.rendered:
        findings += check_runs(llm.model, "pytorch", options.release)
    if llm.model and engine:
        moved = upgrade.Upgrade(engine, read_engine(engine).decoder, llm.model, options.arguments)
        findings += apply(upgrade.RULES, moved)
    if request.gpu:
        revision = options.get("revision")
        findings += check_deployed(
            f"{options.get('model')}{f'@{revision}' if revision else ''}",
            options.release,
            request.gpu,
            options.number("tensor_parallel_size"),
            options.number("pipeline_parallel_size"),
            options.number("max_seq_len", 0) or None,
        )
    return findings
