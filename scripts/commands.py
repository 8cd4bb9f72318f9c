"""Prints docs/commands.md, from the command line's own help."""

from collections.abc import Iterator

import click

from tritongen.cli import main

HEAD = """\
# Commands

This page is generated from `tritongen COMMAND --help`. The exit status is 0 if all is well, 1 if
the thing under test is faulty, and 2 for wrong usage or unreadable input.
"""


def sections(context: click.Context) -> Iterator[str]:
    command = context.command
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            inner = command.get_command(context, name)
            assert inner
            yield from sections(click.Context(inner, context, name))
    else:
        yield f"## {context.command_path}\n\n```\n{context.get_help()}\n```\n"


def page() -> str:
    context = click.Context(
        main, info_name="tritongen", terminal_width=100, **main.context_settings
    )
    return "\n".join([HEAD, *sections(context)])


if __name__ == "__main__":
    print(page(), end="")
