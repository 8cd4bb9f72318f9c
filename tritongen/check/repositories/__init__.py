"""Checking a Triton model repository, whoever wrote it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from tritongen.check.engines import BACKEND_ONLY, RENDER_ONLY, check_engine, check_pair
from tritongen.check.engines.built import engine_without_inflight_batching
from tritongen.check.findings import Finding, apply, guarded, unreadable
from tritongen.check.options.subject import LlmOptions
from tritongen.check.repositories import (
    backend,
    ensembles,
    layout,
    llm,
    parameters,
    routes,
    server,
    settings,
)
from tritongen.check.repositories.configs import Config, read_config
from tritongen.check.repositories.graph import MAX_STEPS, Ensemble
from tritongen.check.repositories.layout import CONFIG, ModelFolder, read_folder
from tritongen.check.repositories.served import (
    DECODER,
    Served,
    configured_path,
    read_served,
    runs_an_engine,
)
from tritongen.check.request import Request
from tritongen.errors import InputError
from tritongen.formats.manifest import FILE_NAME, Deployment, Manifest, read_manifest
from tritongen.triton.engine_models import descriptions


def is_repository(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file() or any(folder.glob(f"*/{CONFIG}"))


def check_repository(
    root: Path, request: Request, rendering: Collection[str] | None = None
) -> list[Finding]:
    """With `rendering`, only those models are judged, and the server that all of them make."""
    findings: list[Finding] = []
    folders: dict[str, ModelFolder | None] = {}
    for path in sorted(entry for entry in root.iterdir() if entry.is_dir()):
        try:
            config = read_config(path / CONFIG) if (path / CONFIG).is_file() else None
            folders[path.name] = read_folder(path, config)
        except (InputError, OSError) as error:
            folders[path.name] = None
            findings += unreadable(path / CONFIG, error) if rendering is None else []
    judged = folders.keys() if rendering is None else rendering
    for folder in filter(None, map(folders.get, judged)):
        findings += guarded(folder.path, partial(apply, layout.RULES, folder))
        findings += _check_config(folder.config, folders) if folder.config else []
    configs = {name: each.config for name, each in folders.items() if each and each.config}
    served, manifest, found = _check_engines(list(configs.values()), root, request, rendering)
    described = descriptions(each.message for each in configs.values() if each.message is not None)
    for description in described.values():
        if description.models["bls"] in judged:
            findings += apply(routes.RULES, routes.Routes(root, description, folders))
    on_pytorch = llm.find_models(folders, manifest, described)
    options: dict[str, LlmOptions] = {}
    for model in (each for name, each in on_pytorch.items() if name in judged):
        engine = None if served else request.engine
        read, more = llm.check_model(model, request, engine, with_weights=rendering is None)
        options |= {model.folder.path.name: read} if read else {}
        found += more
    placements = [each.placement for each in served] + [m.placement for m in on_pytorch.values()]
    whole = server.Repository(root, configs, served, manifest, placements, options)
    findings += found + apply(server.RULES, whole)
    return sorted(findings, key=lambda finding: (finding.path, finding.line or 0))


def check_model(path: Path, request: Request) -> list[Finding]:
    """One model's folder, or only its config, without the rules that need the other models."""
    config = read_config(path / CONFIG if path.is_dir() else path)
    folder = read_folder(path, config) if path.is_dir() else None
    findings = apply(layout.RULES, folder) if folder else []
    _, manifest, found = _check_engines([config], config.folder.parent, request, None)
    for model in llm.find_models({config.name: folder}, manifest, {}).values():
        found += llm.check_model(model, request, request.engine, with_weights=True)[1]
    return findings + _check_config(config, None) + found


def _check_config(
    config: Config, folders: Mapping[str, ModelFolder | None] | None
) -> list[Finding]:
    findings = apply(settings.SYNTAX_RULES, config)
    if not config.whole:
        return findings
    findings += apply(settings.WHOLE_RULES, config)
    steps = len(config.message.ensemble_scheduling.step)
    if steps > MAX_STEPS:
        limit = f"{config.path} has {steps} steps, more than the limit of {MAX_STEPS}"
        return findings + unreadable(config.path, InputError(limit, "split the ensemble."))
    if config.message.platform == "ensemble" or config.message.HasField("ensemble_scheduling"):
        findings += apply(ensembles.RULES, Ensemble(config, folders))
    return findings


def _check_engines(
    configs: Sequence[Config], root: Path, request: Request, rendering: Collection[str] | None
) -> tuple[list[Served], Manifest, list[Finding]]:
    findings: list[Finding] = []
    try:
        manifest = read_manifest(root) or Manifest()
    except InputError as error:
        manifest, findings = Manifest(), unreadable(root / FILE_NAME, error)
    configs = [config for config in configs if runs_an_engine(config)]
    try:
        its_models = _models_of_engine(configs, request.engine)
    except InputError as error:
        its_models, findings = [], findings + unreadable(root, error)
    if request.engine and not its_models:
        found = check_engine(request.engine, request.release, request.gpu)
        findings += [each for each in found if each.rule not in BACKEND_ONLY | RENDER_ONLY]
    models = []
    for config in configs:
        given = request.engine if config in its_models else None
        try:
            served = read_served(config, given, manifest.serving(config.name), request.release)
        except InputError as error:
            findings += unreadable(config.path, error)
            continue
        models.append(served)
        if rendering is None:
            findings += _check_served(served, request)
        elif config.name in rendering and served.deployment:
            findings += _check_rendered(served, served.deployment, request)
    return models, manifest, list(dict.fromkeys(findings))


def _models_of_engine(configs: Sequence[Config], engine: Path | None) -> list[Config]:
    """The models that serve the engine in --engine: all, or those whose path has its name."""
    if engine is None:
        return []
    paths = [PurePosixPath(configured_path(config, DECODER) or "") for config in configs]
    if len(set(paths)) <= 1:
        return list(configs)
    name = engine.resolve().name
    named = [
        path for path in paths if name == (path.parent if path.name == "decoder" else path).name
    ]
    if len(set(named)) != 1:
        raise InputError(
            f"--engine {engine} could be the engine of any of {len(configs)} models",
            "give the folder of that one model, instead of the whole repository.",
        )
    return [config for config, path in zip(configs, paths, strict=True) if path in named]


def _check_rendered(served: Served, deployment: Deployment, request: Request) -> list[Finding]:
    """`render` has checked the engine that it read. One that it planned must fit `--set` too."""
    if deployment.engine_source or not served.location:
        served = replace(served, location=None, engine=deployment.engine)
    return _check_served(served, request)


def _check_served(served: Served, request: Request) -> list[Finding]:
    paths = guarded(served.path, partial(backend.engine_path.check, served))
    findings = apply(backend.ANY_RELEASE_RULES, served)
    if not served.predates_the_rules:
        findings += apply((*parameters.RULES, backend.backend_tensor), served)
    location = served.location
    if location is None or any(each.key == DECODER for each in paths):
        return paths + findings
    if location.encoder:
        engine = check_pair(location.encoder, location.decoder, request.release, request.gpu)
    else:
        engine = check_engine(location.decoder, request.release, request.gpu)
    # Here gpt_model_type decides whether in-flight batching is needed.
    waived = {engine_without_inflight_batching.id, *(() if served.deployment else RENDER_ONLY)}
    return paths + findings + [each for each in engine if each.rule not in waived]
