import sys
from pathlib import Path
from typing import Any

import click

from tritongen.errors import Fault, InputError

_QUANTIZATIONS = ("none", "fp8", "int8", "int4-awq", "w4a8-awq", "nvfp4")


@click.command(short_help="Say whether a model fits a GPU, and give the commands that serve it.")
@click.option("--hf-model", required=True, metavar="ID|DIR", help="Its weights are not read.")
@click.option(
    "--gpu",
    required=True,
    metavar="NAME",
    help="Such as H100 or A100-40GB, or a compute capability and memory, such as 86-24GB.",
)
@click.option(
    "--gpus",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="How many GPUs to split the model over. [default: the fewest that fit, up to 8]",
)
@click.option(
    "--quantization",
    type=click.Choice(_QUANTIZATIONS, case_sensitive=False),
    default="none",
    show_default=True,
    help="How to quantise the weights. fp8 and nvfp4 also make the KV cache FP8.",
)
@click.option(
    "--max-seq-len",
    type=click.IntRange(2, 2**24),
    metavar="N",
    help="Prompt and reply together. [default: the model's, up to 8192]",
)
@click.option(
    "--max-batch-size",
    type=click.IntRange(1, 8192),
    metavar="N",
    help="The most requests in one step. [default: 64, or 8 with an encoder]",
)
@click.option(
    "--trtllm",
    metavar="VERSION",
    help="The TensorRT-LLM release. [default: the newest that has an image]",
)
@click.option(
    "--runtime",
    type=click.Choice(["engine", "pytorch"]),
    help="[default: pytorch for text, unless the release is too old for it or the weights must "
    "be quantised first]",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="SCRIPT",
    help="Also write the commands as a shell script.",
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
def recipe(
    hf_model: str, gpu: str, trtllm: str | None, output: Path | None, form: str, **options: Any
) -> None:
    """Work out how a Hugging Face model fits on GPUs, and list the commands from its download to a
    smoke test. If it does not fit, or would make a known fault, exit 1 and say what would work.

    \b
      tritongen recipe --hf-model meta-llama/Llama-3.1-70B-Instruct --gpu H100 -o serve-llama.sh
      tritongen recipe --hf-model openai/whisper-large-v3 --gpu L4
    """
    from tritongen.hub import find_model
    from tritongen.recipe import report
    from tritongen.recipe.alternatives import alternatives_to
    from tritongen.recipe.plan import plan
    from tritongen.recipe.script import write_script
    from tritongen.recipe.setup import Wanted
    from tritongen.results import printable
    from tritongen.runtime import transformers4
    from tritongen.trtllm.gpus import parse_gpu
    from tritongen.trtllm.hf_config import SIZING_FILES
    from tritongen.trtllm.releases import NEWEST, Release

    card, release = parse_gpu(gpu), Release.parse(trtllm) if trtllm else NEWEST
    if not card.memory:
        raise InputError(f"--gpu {gpu} does not tell the memory", "add it, as in 86-24GB.")
    model = find_model(hf_model, [*SIZING_FILES, *transformers4.FILES])
    planned = plan(Wanted(model, card, release, **options))
    if output and planned.works:
        write_script(output, planned.setup)
    show = report.as_document if form == "json" else report.as_text
    click.echo(show(planned, [] if planned.works else alternatives_to(planned)))
    if output:
        outcome = f"Wrote {output}." if planned.works else "No script was written."
        click.echo(printable(outcome), err=True)
    if not planned.works:
        sys.exit(Fault.exit_status)
