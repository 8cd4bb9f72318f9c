"""A plan as the bytes of its files."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment
from tritongen.render.families import FAMILIES, family_of
from tritongen.render.gateway import gateway_files
from tritongen.render.plan import Plan
from tritongen.render.runtimes import RUNTIMES
from tritongen.render.shipping import runtime_files
from tritongen.runtime import hooks, settings
from tritongen.templating import Templates
from tritongen.triton import pbtxt
from tritongen.triton.engine_models import placement_of
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION, KV_FRACTION
from tritongen.trtllm.placement import Placement

Files = dict[str, bytes]

_BUILT_IN = Templates()


def deployment_files(plan: Plan) -> Files:
    templates = _templates(plan)
    files: Files = {}
    for role, name in plan.deployment.models.items():
        files[f"{name}/config.pbtxt"] = _config(plan, role, templates)
        version = _version_folder(plan, role, templates)
        files.update((f"{name}/1/{path}", data) for path, data in version.items())
    return files


def _templates(plan: Plan) -> Templates:
    folder = plan.sources.options.templates
    return Templates(folder) if folder else _BUILT_IN


def placed(plan: Plan) -> tuple[Plan, Placement]:
    """Where its engine model's config puts it. What a template decides there is recorded."""
    folder, chosen = plan.sources.options.templates, plan.deployment.fixed_kv_fraction
    templates = _templates(plan)
    # The share of the KV cache depends on the placements, so it is still left blank.
    unshared = plan if chosen else plan.with_kv_fraction("")
    config = pbtxt.parse(_config(unshared, "engine", templates).decode())
    placement = placement_of(config.name, config, plan.deployment.engine)
    if placement.kv_fraction is None and pbtxt.parameters(config).get(KV_FRACTION) != "":
        placement = replace(placement, kv_fraction=DEFAULT_KV_FRACTION)
    if chosen and placement.kv_fraction != chosen:
        raise InputError(
            f"--set gives {KV_FRACTION} as {chosen}, and the template in {folder} as "
            f"{placement.kv_fraction}",
            "keep one of the two.",
        )
    own, usual = (_requirements(plan.deployment, each) for each in (templates, _BUILT_IN))
    recorded = plan.recording(
        template_kv_fraction=None if chosen else placement.kv_fraction,
        requirements=None if own == usual else own,
    )
    return recorded, placement


def _requirements(deployment: Deployment, templates: Templates) -> str:
    family, runtime = family_of(deployment.engine), RUNTIMES[deployment.runtime]
    lines = (*family.requirements, *runtime.requirements(deployment.release))
    context: dict[str, object] = {each.name: each is family for each in FAMILIES}
    return templates.render("requirements.txt.j2", context | {"requirements": lines})


def shared_files(deployments: Sequence[Deployment]) -> Files:
    if not deployments:
        return {}
    texts = (each.requirements or _requirements(each, _BUILT_IN) for each in deployments)
    lines = dict.fromkeys(line for text in texts for line in text.splitlines())
    requirements = "".join(f"{line}\n" for line in lines)
    return {"requirements.txt": requirements.encode(), **gateway_files()}


def _config(plan: Plan, role: str, templates: Templates) -> bytes:
    deployment, interface = plan.deployment, plan.entries.wiring.interfaces[role]
    name = deployment.models[role]
    template = f"models/{role}.pbtxt.j2"
    text = templates.render(
        template,
        {
            "model": {
                "name": name,
                "backend": plan.runtime.backend if role == "engine" else "python",
                "inputs": interface.inputs,
                "outputs": interface.outputs,
            },
            "streaming": deployment.streaming,
            "triton": plan.triton,
            "parameters": plan.engine.parameters,
            "advertised": plan.advertised,
            "steps": [
                {"model": deployment.models[step], "inputs": inputs, "outputs": outputs}
                for step in plan.entries.wiring.steps
                for inputs, outputs in [plan.entries.wiring.step(step)]
            ],
        },
    )
    try:
        data = text.encode()
        config = pbtxt.parse(text)
    except UnicodeEncodeError:
        raise InputError(f"a path or value for {name}/config.pbtxt is not valid UTF-8") from None
    except pbtxt.ConfigSyntaxError as error:
        raise InputError(
            f"{template} gives a config that Triton cannot parse, at its line {error.line}: "
            f"{error.reason}"
        ) from error
    if config.name != name:
        raise InputError(f"{template} names the model {config.name!r}, but its folder is {name}")
    return data


def _version_folder(plan: Plan, role: str, templates: Templates) -> Files:
    files = dict(plan.entries.files.get(role, {}))
    if role == "engine" and plan.runtime.backend == "python":
        model = _python_model(f"engine.{plan.runtime.name}", plan.engine.sections, templates)
        return {**files, **plan.engine.files, **model}
    if role in ("ensemble", "engine"):
        # Triton needs the version folder, and git and tar keep no empty one.
        return files | {".keep": b""}
    values = (plan.entries.settings, plan.link) if role == "bls" else (plan.entries.settings,)
    sections = {type(value).__name__: asdict(value) for value in values}
    files["tokenizer.json"] = plan.sources.tokenizer.file
    if plan.sources.hooks_file:
        files[hooks.FILE_NAME] = plan.sources.hooks_file.source
    return files | _python_model(f"{plan.family.name}.{role}", sections, templates)


def _python_model(module: str, sections: Mapping[str, Any], templates: Templates) -> Files:
    return {
        "model.py": templates.render("models/model.py.j2", {"module": module}).encode(),
        settings.FILE_NAME: (json.dumps(sections, indent=2) + "\n").encode(),
        **runtime_files(module),
    }
