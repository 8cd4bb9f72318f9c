"""A plan as the bytes of its files."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment
from tritongen.render.families import FAMILIES, family_of
from tritongen.render.families.family import Family
from tritongen.render.gateway import gateway_files
from tritongen.render.plan import Plan
from tritongen.render.shipping import runtime_files
from tritongen.runtime import hooks, settings
from tritongen.templating import Templates
from tritongen.triton import pbtxt
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION, KV_FRACTION, PARAMETERS

Files = dict[str, bytes]


def deployment_files(plan: Plan) -> Files:
    templates = Templates(plan.sources.options.templates)
    files: Files = {}
    for role, name in plan.deployment.models.items():
        files[f"{name}/config.pbtxt"] = _config(plan, role, templates)
        version = _version_folder(plan, role, templates)
        files.update((f"{name}/1/{path}", data) for path, data in version.items())
    return files


def with_templates_choices(plan: Plan) -> Plan:
    """Records what the user's templates decide that concerns the whole repository."""
    if (folder := plan.sources.options.templates) is None:
        return plan
    templates, chosen = Templates(folder), plan.deployment.placement.kv_fraction
    # A template that passes the plan's share on gives this unlikely value back.
    trial = chosen or 0.123456
    config = pbtxt.parse(_config(plan.with_kv_fraction(trial), "engine", templates).decode())
    written = PARAMETERS[KV_FRACTION].as_backend_reads(
        pbtxt.parameters(config).get(KV_FRACTION, "")
    )
    fraction = DEFAULT_KV_FRACTION if written is None else float(written)
    if chosen and fraction != chosen:
        raise InputError(
            f"--set gives {KV_FRACTION} as {chosen}, and the template in {folder} as {fraction}",
            "keep one of the two.",
        )
    requirements = requirements_of(plan.family, templates)
    return plan.recording(
        template_kv_fraction=None if fraction == trial else fraction,
        requirements=None if requirements == requirements_of(plan.family) else requirements,
    )


def requirements_of(family: Family, templates: Templates | None = None) -> str:
    context = {"requirements": family.requirements} | {f.name: f is family for f in FAMILIES}
    return (templates or Templates()).render("requirements.txt.j2", context)


def shared_files(deployments: Sequence[Deployment]) -> Files:
    texts = (d.requirements or requirements_of(family_of(d.engine)) for d in deployments)
    lines = dict.fromkeys(line for text in texts for line in text.splitlines())
    requirements = "".join(f"{line}\n" for line in lines)
    return {"requirements.txt": requirements.encode(), **gateway_files()}


def _config(plan: Plan, role: str, templates: Templates) -> bytes:
    deployment, interface = plan.deployment, plan.entries.wiring.interfaces[role]
    name = deployment.models[role]
    on_engine = role == "engine" and deployment.runtime == "engine"
    template = f"models/{role}.pbtxt.j2"
    text = templates.render(
        template,
        {
            "model": {
                "name": name,
                "backend": "tensorrtllm" if on_engine else "python",
                "inputs": interface.inputs,
                "outputs": interface.outputs,
            },
            "streaming": deployment.streaming,
            "triton": plan.triton,
            "parameters": plan.parameters,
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
    if role == "engine" and plan.llm_arguments is not None:
        sections = {"Contract": asdict(plan.contract), "LLM": plan.llm_arguments}
        return files | _python_model("engine.pytorch", sections, templates)
    if role in ("ensemble", "engine"):
        # Triton needs the version folder, and git and tar keep no empty one.
        return files | {".keep": b""}
    values = (plan.entries.settings, plan.link) if role == "bls" else (plan.entries.settings,)
    sections = {type(value).__name__: asdict(value) for value in values}
    files["tokenizer.json"] = plan.sources.tokenizer.file
    if plan.sources.hooks_file:
        files[hooks.FILE_NAME] = plan.sources.hooks_file.source
    return files | _python_model(f"{plan.family.name}.{role}", sections, templates)


def _python_model(module: str, sections: dict[str, Any], templates: Templates) -> Files:
    return {
        "model.py": templates.render("models/model.py.j2", {"module": module}).encode(),
        settings.FILE_NAME: (json.dumps(sections, indent=2) + "\n").encode(),
        **runtime_files(module),
    }
