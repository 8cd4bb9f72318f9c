import sys
from pathlib import Path
from typing import Any

import click

_PATH = click.Path(path_type=Path)


@click.command("import", short_help="Write a spec for a repository made from NVIDIA's templates.")
@click.argument("repository", metavar="OLD_REPO", type=_PATH)
@click.option(
    "--hf-model",
    "hf_models",
    multiple=True,
    metavar="ID|DIR",
    help="The model that the engine was built from. [default: the config's tokenizer_dir]",
)
@click.option(
    "--engine",
    "engines",
    multiple=True,
    metavar="DIR",
    help="The engine on this machine. [default: the config's gpt_model_path]",
)
@click.option(
    "--no-engine",
    "without_engine",
    is_flag=True,
    help="Read no engine that --engine does not give, and plan its limits from the model.",
)
@click.option(
    "--runtime",
    type=click.Choice(["engine", "pytorch"]),
    default="engine",
    help="pytorch serves the weights with no engine. [default: engine]",
)
@click.option(
    "--trtllm",
    metavar="VERSION",
    help="The release that will serve. [default: the engine's; on PyTorch, as for render]",
)
@click.option(
    "-o",
    "--output",
    "spec",
    type=click.Path(path_type=Path, dir_okay=False),
    default="tritongen.yaml",
    metavar="SPEC",
    help="[default: tritongen.yaml]",
)
@click.option("--force", is_flag=True, help="Overwrite the spec.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
def importing(form: str, **given: Any) -> None:
    """Write a spec that replaces OLD_REPO, and report what becomes of each of its settings.

    OLD_REPO is only read: none of its code is run. If it has several engines, give --hf-model and
    --engine once for each, as MODEL=VALUE, where MODEL is the engine model's name.

    The exit status is 0 if the spec renders, and 1 if it does not yet.

    \b
      tritongen import triton_model_repo
      tritongen import triton_model_repo --runtime pytorch --hf-model Qwen/Qwen3-8B
    """
    from tritongen.importing import report
    from tritongen.importing.run import Request, import_repository

    outcome = import_repository(Request(**given))
    click.echo(report.as_json(outcome) if form == "json" else report.as_text(outcome))
    sys.exit(1 if outcome.failure else 0)
