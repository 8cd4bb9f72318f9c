import sys

import click

from tritongen.cli.check import allow_option


@click.command(
    short_help="Check the flags, run trtllm-build, then check the engine.",
    context_settings={"ignore_unknown_options": True},
)
@allow_option
@click.argument("flags", nargs=-1, required=True, metavar="-- FLAGS")
def build(allow: tuple[str, ...], flags: tuple[str, ...]) -> None:
    """Check a checkpoint against FLAGS, run `trtllm-build FLAGS`, and check the engine.

    The flags reach trtllm-build unchanged, and its output and exit status come back. tritongen's
    own reports go to standard error.

    \b
      tritongen build -- --checkpoint_dir checkpoints/llama --output_dir engines/llama
    """
    from tritongen.build import run_build

    sys.exit(run_build(flags, allow, lambda text: click.echo(text, err=True)))
