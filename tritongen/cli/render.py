import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from tritongen.errors import InputError
from tritongen.results import printable

_DEFAULT_SPEC = Path("tritongen.yaml")
_OVER_A_SPEC = {"runtime", "trtllm", "allow"}
_PATH = click.Path(path_type=Path)


@click.command(short_help="Write a model repository for an engine.")
@click.argument("spec", required=False, type=_PATH)
@click.option(
    "--hf-model", "--tokenizer", metavar="ID|DIR", help="The model the engine was built from."
)
@click.option(
    "--engine",
    type=_PATH,
    metavar="DIR",
    help="An engine folder, or one with encoder/ and decoder/.",
)
@click.option(
    "-o", "--output", type=_PATH, metavar="DIR", help="[default: model_repos/<name or model>]"
)
@click.option("--name", help="--name x gives ensemble_x, preprocessing_x, tensorrt_llm_x, ...")
@click.option(
    "--engine-path",
    metavar="PATH",
    help="Where the server will see the engine. [default: --engine]",
)
@click.option(
    "--trtllm",
    metavar="VERSION",
    help="[default: the engine's, else the installed one, else the newest]",
)
@click.option(
    "--streaming/--no-streaming",
    default=None,
    help="Decoupled mode. [default: on for text, off for speech]",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="A backend parameter, or Triton's batch size, queue or instance counts.",
)
@click.option(
    "--templates", type=_PATH, metavar="DIR", help="Templates that override or extend ours."
)
@click.option(
    "--chat-template", type=_PATH, metavar="FILE", help="In place of the model's chat template."
)
@click.option(
    "--hooks",
    type=_PATH,
    metavar="FILE",
    help="A Python file whose preprocess(text) and postprocess(text) run on every route.",
)
@click.option(
    "--adapter",
    "adapters",
    multiple=True,
    metavar="NAME=DIR",
    help="A LoRA adapter in a PEFT folder, which requests choose by name. PyTorch runtime only.",
)
@click.option(
    "--served-name",
    "served_names",
    multiple=True,
    metavar="NAME",
    help="A further name for the model on the gateway, such as whisper-1.",
)
@click.option(
    "--model-name",
    "model_names",
    multiple=True,
    metavar="ROLE=NAME",
    help="Triton's name for the ensemble, preprocessing, engine, postprocessing or bls model.",
)
@click.option(
    "--runtime",
    type=click.Choice(["engine", "pytorch"]),
    help="pytorch serves the weights with no engine. [default: engine]",
)
@click.option(
    "--allow", multiple=True, metavar="RULE", help="Render although this rule finds an error."
)
@click.option("--dry-run", is_flag=True, help="Show what would be written.")
@click.option(
    "--check", is_flag=True, help="Write nothing; show the drift, and exit 1 if there is any."
)
@click.option("--force", is_flag=True, help="Overwrite hand edits and models of the same name.")
def render(spec: Path | None, dry_run: bool, check: bool, force: bool, **flags: Any) -> None:
    """Write the model repository for one engine, or for every deployment in SPEC.

    With neither SPEC nor --hf-model, ./tritongen.yaml is the spec.

    \b
      tritongen render --engine engines/llama --hf-model meta-llama/Llama-3.1-8B-Instruct
      tritongen render --engine engines/whisper --hf-model openai/whisper-large-v3
    """
    from dataclasses import replace

    from tritongen.render import run, summary
    from tritongen.render.options import from_flags, from_spec

    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if given.keys() <= _OVER_A_SPEC:
        spec = spec or _DEFAULT_SPEC
        if not spec.exists():
            raise InputError(f"there is no {spec} here", "give a spec, or --hf-model and --engine.")
        deployments = [replace(entry, **given) for entry in from_spec(spec)]
    elif spec:
        raise InputError(
            "only --runtime, --trtllm and --allow apply to a spec",
            "put the other flags into the spec: its keys are their names.",
        )
    else:
        deployments = [from_flags(**given)]
    results = run.render(deployments, write=not (dry_run or check), force=force)
    for result in results:
        revision = result.revision
        for warning in (*(finding.describe() for finding in result.warnings), *revision.warnings):
            click.echo(printable(warning), err=True)
        if check:
            _print(
                summary.drift(revision) if revision.pending else [f"{revision.folder}: no drift"]
            )
            continue
        _print(summary.derived(result))
        if dry_run:
            _print([*summary.statuses(revision), "dry run: nothing was written"])
            run.refuse_losses(revision, force)
        else:
            _print(summary.outcome(result))
    if check and any(result.revision.pending for result in results):
        sys.exit(1)


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))
