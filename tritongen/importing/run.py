"""`tritongen import` from end to end: read, translate, prove by a trial render, write the spec."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from tritongen.check.against import compare
from tritongen.check.against.pipelines import Pipeline, Repository, read_repository
from tritongen.check.findings import Finding
from tritongen.documents import write_bytes
from tritongen.errors import InputError, TritongenError
from tritongen.importing.locating import Given, Located, locate
from tritongen.importing.settings import Setting, Translator
from tritongen.render.families.speech import SPEECH
from tritongen.render.families.text import TEXT
from tritongen.render.names import model_names
from tritongen.render.options import DEFAULT_OUTPUTS, Options, from_spec
from tritongen.render.run import render
from tritongen.trtllm.releases import NEWEST, Release, Runtime, installed


@dataclass(frozen=True)
class Request:
    repository: Path
    spec: Path
    runtime: Runtime = "engine"
    hf_models: Sequence[str] = ()
    engines: Sequence[str] = ()
    trtllm: str | None = None
    without_engine: bool = False
    force: bool = False


@dataclass(frozen=True)
class Imported:
    """One pipeline as a deployment of the spec."""

    key: str
    pipeline: Pipeline
    located: Located
    flags: Mapping[str, Any]
    """The spec's entry, but for `set`."""
    settings: Sequence[Setting]

    @property
    def entry(self) -> dict[str, Any]:
        chosen = {s.new_key: s.new_value for s in self.settings if s.new_value is not None}
        return {**self.flags, "set": chosen}


@dataclass(frozen=True)
class Outcome:
    request: Request
    old: Repository
    output: Path
    """Where the spec renders to."""
    deployments: Sequence[Imported]
    findings: Sequence[Finding] = ()
    """What a client would notice, and render's warnings."""
    failure: TritongenError | None = None
    """Why the spec does not render."""


def import_repository(request: Request) -> Outcome:
    old = _read(request)
    key = re.sub(r"[^A-Za-z0-9_]+", "-", old.path.resolve().name).strip("_-")[:60] or "imported"
    output = request.spec.parent / DEFAULT_OUTPUTS / key
    if output.resolve() == old.path.resolve():
        output = output.with_name(key := f"{key}-new")
    if output.resolve().is_relative_to(old.path.resolve()):
        raise InputError(
            f"{request.spec} would render into the old repository", "choose another place with -o."
        )
    deployments = [_import(pipeline, old, request, key) for pipeline in old.pipelines]
    outcome = _proven(Outcome(request, old, output, deployments))
    text = _spec_text(outcome.deployments).encode()
    if request.spec.is_file() and request.spec.read_bytes() != text and not request.force:
        raise InputError(f"{request.spec} exists", "choose another with -o, or add --force.")
    write_bytes(request.spec, text)
    return outcome


def _read(request: Request) -> Repository:
    old = read_repository(request.repository)
    if any(pipeline.is_rendered for pipeline in old.pipelines):
        raise InputError(f"tritongen rendered {old.path}", "change its spec or flags instead.")
    if not old.pipelines:
        raise InputError(
            f"none of the models in {old.path} runs a TensorRT-LLM engine",
            "for an llmapi model, give its weights to `tritongen render --runtime pytorch`.",
        )
    return old


def _import(pipeline: Pipeline, old: Repository, request: Request, key: str) -> Imported:
    model, several = pipeline.core.name, len(old.pipelines) > 1
    engine = _value_for(model, request.engines, "--engine", old)
    given = Given(
        request.runtime,
        _value_for(model, request.hf_models, "--hf-model", old),
        Path(engine) if engine else None,
        Release.parse(request.trtllm) if request.trtllm else None,
        request.without_engine,
        f"{model}=" if several else "",
    )
    located = locate(pipeline, given)
    on_engine = request.runtime == "engine"
    release = given.release or (located.old_release if on_engine else installed() or NEWEST)
    translator = Translator(pipeline, request.runtime, located.old_release, release)
    name = re.sub(r"^tensorrt_llm(_|$)", "", model) if several else ""
    is_folder = Path(located.hf_model).is_dir()
    flags: dict[str, Any] = {
        "hf-model": _from_spec(request, located.hf_model) if is_folder else located.hf_model,
        "engine": located.engine and _from_spec(request, located.engine),
        "engine-path": on_engine and located.engine_path,
        "runtime": not on_engine and request.runtime,
        "trtllm": request.trtllm or (on_engine and not located.engine and str(located.old_release)),
        "output": several and f"{DEFAULT_OUTPUTS}/{key}",
        "name": name,
        "model-names": _names(pipeline, old, name),
    }
    flags = {flag: value for flag, value in flags.items() if value}
    if translator.streaming is not None:
        flags["streaming"] = translator.streaming
    return Imported(model if several else key, pipeline, located, flags, [*translator.settings()])


def _value_for(model: str, values: Sequence[str], flag: str, old: Repository) -> str | None:
    """A value is `MODEL=VALUE`, or bare where the repository has only one engine."""
    models = [pipeline.core.name for pipeline in old.pipelines]
    chosen: dict[str, str] = {}
    for value in values:
        name, equals, rest = value.partition("=")
        if not (equals and name in models):
            if len(models) > 1:
                raise InputError(
                    f"{flag} {value} could be for any of {', '.join(models)}",
                    f"give {flag} MODEL=VALUE for each.",
                )
            name, rest = model, value
        if chosen.setdefault(name, rest) != rest:
            raise InputError(f"{flag} is given twice for {name}")
    return chosen.get(model)


def _from_spec(request: Request, path: str | Path) -> str:
    """Relative where it lies in the spec's folder, so that both can move together."""
    whole, base = (Path(os.path.normpath(p.absolute())) for p in (Path(path), request.spec.parent))
    return f"./{whole.relative_to(base)}" if whole.is_relative_to(base) else str(whole)


def _names(pipeline: Pipeline, old: Repository, name: str) -> dict[str, str]:
    """Each role's old name where render's differs. A new model leaves the old names free."""
    family = SPEECH if pipeline.is_speech else TEXT
    names = {}
    for role, default in model_names(Options("", Path(), name), family.bls_name).items():
        unused = f"{default}_new" if default in (*old.configs, *old.others) else default
        chosen = pipeline.models[role].name if role in pipeline.models else unused
        if chosen != default:
            names[role] = chosen
    return names


def _spec_text(deployments: Sequence[Imported]) -> str:
    document = {"version": 1, "deployments": {each.key: each.entry for each in deployments}}
    return yaml.safe_dump(document, sort_keys=False, width=1000)


def _proven(outcome: Outcome) -> Outcome:
    """Renders the spec in a scratch folder, and drops each setting that render refuses."""
    deployments, first_failure = outcome.deployments, None
    while True:
        try:
            findings = _trial(outcome, deployments)
        except TritongenError as error:
            first_failure = first_failure or error
            fewer = _without_refused(deployments, error)
            if fewer is None:
                return replace(outcome, failure=first_failure)
            deployments = fewer
        else:
            return replace(outcome, deployments=deployments, findings=findings)


def _trial(outcome: Outcome, deployments: Sequence[Imported]) -> list[Finding]:
    base = outcome.request.spec.parent.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        spec, folder = Path(scratch, "spec.yaml"), Path(scratch, "repository")
        moved = [replace(each, flags=_anchored(each.flags, base)) for each in deployments]
        spec.write_text(_spec_text(moved), encoding="utf-8")
        try:
            [rendered] = render([replace(each, output=folder) for each in from_spec(spec)])
        except TritongenError as error:
            error.message = error.message.replace(str(folder), str(outcome.output))
            raise
        entries = [entry.name for each in deployments for entry in each.pipeline.entries]
        findings = [*compare(outcome.old, read_repository(folder), entries), *rendered.warnings]
    return [replace(f, path=f.path.replace(str(folder), str(outcome.output))) for f in findings]


def _anchored(flags: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """With absolute paths, for a spec in another folder."""
    relative = (key for key in ("hf-model", "engine") if flags.get(key, "").startswith("./"))
    return {**flags, **{key: str(base / flags[key]) for key in relative}}


def _without_refused(
    deployments: Sequence[Imported], error: TritongenError
) -> list[Imported] | None:
    """Without the setting that the error names first. None if it names none."""
    for line in error.message.splitlines():
        words = re.findall(r"\w+(?:\.\w+)*", line)
        keys = {key for each in deployments for key in each.entry["set"]}
        if refused := next((word for word in words if word in keys), None):
            reason = f"render refuses it: {line.strip().rstrip('.')}"
            named = [each.key for each in deployments if _is_named(each, refused, error.message)]
            return [
                _dropping(each, refused, reason) if each.key in named or not named else each
                for each in deployments
            ]
    return None


def _is_named(imported: Imported, key: str, message: str) -> bool:
    """Whether the message is about this deployment's value of the key."""
    value, folder = imported.entry["set"].get(key), f"/{imported.pipeline.core.name}/"
    return value is not None and (f"{key}={value}:" in message or folder in message)


def _dropping(imported: Imported, key: str, reason: str) -> Imported:
    settings = (
        each.dropped(reason) if each.new_value is not None and each.new_key == key else each
        for each in imported.settings
    )
    return replace(imported, settings=list(settings))
