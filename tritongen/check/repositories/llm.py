"""The models of a repository that run `LLM()`: tritongen's own, and Triton's llmapi model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tritongen.check.findings import Finding, apply, guarded, unreadable
from tritongen.check.huggingface.serving import check_runs
from tritongen.check.options import (
    MODEL_YAML,
    adapters,
    check_on_gpu,
    check_options,
    read_options_file,
    upgrade,
)
from tritongen.check.options.subject import LlmOptions
from tritongen.check.repositories.layout import ModelFolder
from tritongen.check.repositories.served import runs_an_engine
from tritongen.check.request import Request
from tritongen.errors import InputError
from tritongen.formats.manifest import Manifest
from tritongen.hub import HubModel
from tritongen.runtime import settings
from tritongen.runtime.description import Description
from tritongen.triton.engine_models import MODEL_COPY, ConfiguredEngine
from tritongen.trtllm.engine import read_engine
from tritongen.trtllm.llm_adapters import read_adapter
from tritongen.trtllm.placement import Placement
from tritongen.trtllm.releases import Release


@dataclass(frozen=True)
class LlmModel:
    folder: ModelFolder
    rendered: ConfiguredEngine | None
    """None for a model that is not tritongen's."""

    @property
    def placement(self) -> Placement:
        if self.rendered:
            return self.rendered.placement
        return Placement(self.folder.path.name, on_pytorch=True)


def find_models(
    folders: Mapping[str, ModelFolder | None],
    manifest: Manifest,
    described: Mapping[str, Description],
) -> dict[str, LlmModel]:
    found = {}
    for name, folder in folders.items():
        if not (folder and folder.config and folder.config.message is not None):
            continue
        record, description = manifest.serving(name), described.get(name)
        source = description or record
        if source and source.runtime == "pytorch" and not runs_an_engine(folder.config):
            own = ConfiguredEngine(folder.path, folder.config.message, record, description)
            found[name] = LlmModel(folder, own)
        elif folder.runs_llm_api:
            found[name] = LlmModel(folder, None)
    return found


def check_model(
    model: LlmModel, request: Request, engine: Path | None, with_weights: bool
) -> tuple[LlmOptions | None, list[Finding]]:
    """Its arguments, where they can be read, and the findings."""
    try:
        own, folder = model.rendered, model.folder
        if not (read := _read_rendered(own, request) if own else _read_llmapi(folder, request)):
            return None, []
        of_weights = _check_weights(read, request, engine) if with_weights else []
        return read.options, _check_settings(read) + of_weights
    except InputError as error:
        return None, unreadable(model.folder.path, error)


@dataclass(frozen=True)
class _Read:
    options: LlmOptions
    model: HubModel | None
    """Its configs, where the repository or this machine has them."""
    adapters: Mapping[str, str]


def _read_rendered(engine: ConfiguredEngine, request: Request) -> _Read:
    source = engine.description or engine.deployment
    assert source
    arguments, version = engine.section("LLM"), engine.folder / "1"
    model = HubModel(str(arguments.get("model")), None, version / MODEL_COPY)
    release = request.release or Release.parse(source.trtllm)
    options = LlmOptions(
        version / settings.FILE_NAME, arguments, release, model.config, rendered=True
    )
    named = engine.section("Contract").get("adapters", {})
    return _Read(options, model if model.config else None, named)


def _read_llmapi(folder: ModelFolder, request: Request) -> _Read | None:
    """None for a model that has no model.yaml."""
    paths = (folder.path / str(version) / MODEL_YAML for version in folder.served)
    if not (path := next((each for each in paths if each.is_file()), None)):
        return None
    options = read_options_file(path, request)
    weights = Path(str(options.get("model")))
    return _Read(options, HubModel(str(weights), None, weights) if options.config else None, {})


def _check_settings(llm: _Read) -> list[Finding]:
    """What `render` has not judged before it writes the files."""
    findings = check_options(llm.options)
    # A folder that this machine lacks may well be on the server.
    for folder in filter(Path.is_dir, map(Path, llm.adapters.values())):
        findings += guarded(folder, partial(_check_adapter, folder, llm))
    return findings


def _check_adapter(folder: Path, llm: _Read) -> list[Finding]:
    base = llm.model.name if llm.model else ""
    return apply(adapters.RULES, adapters.Adapted(read_adapter(folder), base, llm.options.config))


def _check_weights(llm: _Read, request: Request, engine: Path | None) -> list[Finding]:
    """Whether the model runs on the release and the GPU, and keeps what `engine` was built with."""
    options, findings = llm.options, []
    if llm.model and options.rendered:
        findings += check_runs(llm.model, "pytorch", options.release)
    if llm.model and engine:
        moved = upgrade.Upgrade(engine, read_engine(engine).decoder, llm.model, options.arguments)
        findings += apply(upgrade.RULES, moved)
    return findings + check_on_gpu(options, request.gpu)
