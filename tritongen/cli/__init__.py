"""The command line. A command's module imports its logic only when it runs, so --help is quick."""

import importlib
import sys
from typing import Any

import click

from tritongen import __version__
from tritongen.cli import streams
from tritongen.errors import InputError, TritongenError
from tritongen.results import printable

_COMMANDS = ("recipe", "import", "build", "render", "check", "serve", "stack", "gateway", "smoke")
# As a shell reports it. Click's own 1 would read as a verdict.
_INTERRUPTED = 130


class _Tritongen(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = "importing" if cmd_name == "import" else cmd_name  # A keyword names no module.
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        return command

    def main(self, *arguments: Any, **options: Any) -> Any:
        streams.harden()
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            sys.exit(_INTERRUPTED)
        except TritongenError as error:
            failure = error
        except (OSError, RuntimeError) as error:
            # Before Python 3.13, `Path.resolve` wraps a loop of symbolic links in a RuntimeError.
            cause = error if isinstance(error, OSError) else error.__context__
            if not isinstance(cause, OSError):
                raise
            place = f"{cause.filename}: " if cause.filename else ""
            failure = InputError(f"{place}{cause.strerror or cause}")
        click.echo(printable(f"error: {failure.message}"), err=True)
        if failure.fix:
            click.echo(printable(f"  fix: {failure.fix}"), err=True)
        sys.exit(failure.exit_status)


@click.group(cls=_Tritongen, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tritongen")
def main() -> None:
    """Put TensorRT-LLM engines behind Triton Inference Server, and prove that they answer.

    Exit status: 0 fine, 1 the thing under test is faulty, 2 wrong usage or unreadable input.
    """
