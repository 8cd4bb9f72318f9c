import sys
from pathlib import Path
from typing import Literal

import click

allow_option = click.option(
    "--allow", multiple=True, metavar="RULE", help="Do not report this rule, or fail for it."
)


@click.command(short_help="Find faults in an engine, a checkpoint, a repository or a log.")
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option("--build", metavar="'FLAGS'", help="The trtllm-build flags, or the whole command.")
@click.option(
    "--engine",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A repository's engine, where its path is another machine's.",
)
@click.option(
    "--trtllm",
    metavar="VERSION",
    help="The release that will build or serve. [default: the engine's; otherwise the "
    "installed one, else the newest]",
)
@click.option("--gpu", metavar="NAME|SM", help="The GPU, such as H100, A100-40GB or 89.")
@click.option(
    "--gpus",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="How many of those GPUs a Hugging Face model is split over. [default: 1]",
)
@click.option(
    "--runtime",
    type=click.Choice(["engine", "pytorch"]),
    help="What will run a Hugging Face model. [default: pytorch, unless only an engine can]",
)
@click.option(
    "--against",
    type=click.Path(path_type=Path),
    metavar="OLD_REPO",
    help="Also list what a client of this older repository would lose.",
)
@allow_option
@click.option("--strict", is_flag=True, help="Exit 1 for warnings too.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
def check(
    paths: tuple[str, ...],
    build: str | None,
    engine: Path | None,
    trtllm: str | None,
    gpu: str | None,
    gpus: int | None,
    runtime: Literal["engine", "pytorch"] | None,
    against: Path | None,
    allow: tuple[str, ...],
    strict: bool,
    form: str,
) -> None:
    """Find the fault before the build, the load or the first request. Needs no GPU.

    Each PATH is an engine, a checkpoint, a Hugging Face or QServe folder, a model repository, a
    YAML file of LLM() options or a log. `-` reads a log from standard input.

    An engine or a checkpoint is compared with a Hugging Face folder that is given beside it. For a
    Hugging Face folder or hub id alone, --gpu and --trtllm ask whether it runs there.

    The exit status is 0 if all is fine and 1 for a fault. It is 2 for unreadable input, and for a
    log that shows neither a failure nor a success.

    \b
      tritongen check Qwen/Qwen3-8B --gpu L4 --trtllm 1.2.1
      tritongen check engines/llama --gpu L4
      tritongen check engines/llama models/Llama-3.1-8B
      tritongen check checkpoints/llama --trtllm 0.14.0 --build '--use_fp8_context_fmha enable'
      tritongen check model_repos/llama --engine engines/llama
      tritongen check model_repos/llama --against triton_model_repo
      docker compose logs | tritongen check -
    """
    from tritongen.check.against import check_against
    from tritongen.check.paths import check_paths
    from tritongen.check.request import Request
    from tritongen.check.verdict import Verdict, require_known
    from tritongen.trtllm.build_command import split_command
    from tritongen.trtllm.gpus import parse_gpu
    from tritongen.trtllm.releases import Release

    require_known(allow)
    if gpus and not gpu:
        raise click.UsageError("--gpus needs --gpu.")
    request = Request(
        release=None if trtllm is None else Release.parse(trtllm),
        gpu=None if gpu is None else parse_gpu(gpu),
        engine=engine,
        flags=None if build is None else split_command(build),
        runtime=runtime,
        gpus=gpus,
    )
    compared = [check_against(paths, against)] if against else []
    verdict = Verdict([*check_paths(paths, request), *compared], allow, strict)
    click.echo(verdict.as_json() if form == "json" else verdict.as_text())
    sys.exit(verdict.exit_status)
