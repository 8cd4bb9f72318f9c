"""`tritongen stack`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tritongen.results import printable

if TYPE_CHECKING:
    from tritongen.stack.platforms import Document

_SECONDS = click.IntRange(1, 86_400)
_SHARED = (
    click.argument(
        "repositories", metavar="REPO...", nargs=-1, required=True, type=click.Path(path_type=Path)
    ),
    click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
        callback=lambda _context, _option, path: None if path == Path("-") else path,
        metavar="FILE",
        help="[default: standard output]",
    ),
    click.option("--force", is_flag=True, help="Overwrite a FILE that was edited by hand."),
    click.option("--name", help="What to call the stack. [default: triton-<REPO's name>]"),
    click.option(
        "--image",
        "images",
        metavar="IMAGE",
        multiple=True,
        help="Triton's, once or for each REPO. [default: NVIDIA's for the engine's release]",
    ),
    click.option(
        "--openai-port",
        type=click.IntRange(1, 65535),
        metavar="N",
        help="Add a gateway that serves the OpenAI API for every REPO on this port.",
    ),
    click.option(
        "--templates",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="A folder with your own stack/compose.yml.j2 or stack/kubernetes.yml.j2.",
    ),
    click.option(
        "--smoke-image",
        metavar="IMAGE",
        help="Add a smoke test, run from this image. Build it from tritongen's Dockerfile.",
    ),
    click.option(
        "--load-timeout",
        type=_SECONDS,
        default=3600,
        show_default=True,
        metavar="S",
        help="How long the models may take to load.",
    ),
    click.option(
        "--stall-timeout",
        type=_SECONDS,
        default=120,
        show_default=True,
        metavar="S",
        help="An engine that has work and makes no progress for this long is unhealthy.",
    ),
)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED):
        command = option(command)
    return command


@click.group(short_help="Write the compose or Kubernetes file that serves repositories.")
def stack() -> None:
    """Write the file that serves rendered repositories on GPUs, each with a server of its own.

    It holds the image, the GPU count, the mounts, the launch command, and a health check that
    sees a dead engine.
    """


@stack.command()
@_shared_options
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="The address to publish the ports on."
)
@click.option(
    "--gpus",
    metavar="IDS",
    multiple=True,
    help="The host's GPUs, such as 0,1: once for all, or for each REPO. [default: each its own]",
)
def compose(
    output: Path | None,
    force: bool,
    templates: Path | None,
    host: str,
    gpus: tuple[str, ...],
    **options: Any,
) -> None:
    """Write a Docker Compose file with a service for each REPO."""
    from tritongen.stack import plan, platforms
    from tritongen.templating import Templates

    planned = plan.plan_stack(plan.StackOptions(**options))
    _deliver(platforms.compose(planned, Templates(templates), host, gpus, output), output, force)


@stack.command()
@_shared_options
@click.option(
    "--replicas",
    type=click.IntRange(0, 2**31 - 1),
    default=1,
    metavar="N",
    help="How many pods for each server. [default: 1]",
)
@click.option(
    "--claim",
    metavar="NAME",
    help="A PersistentVolumeClaim with the repository and engines. [default: the nodes' folders]",
)
def kubernetes(
    output: Path | None,
    force: bool,
    templates: Path | None,
    replicas: int,
    claim: str | None,
    **options: Any,
) -> None:
    """Write a Deployment, a Service and a smoke Job for each REPO.

    The Job needs --smoke-image, since tritongen's image is in no registry.
    """
    from tritongen.stack import plan, platforms
    from tritongen.templating import Templates

    planned = plan.plan_stack(plan.StackOptions(**options))
    _deliver(platforms.kubernetes(planned, Templates(templates), replicas, claim), output, force)


def _deliver(document: "Document", output: Path | None, force: bool) -> None:
    from tritongen.stack.output import file_content, save

    content = file_content(document.text)
    if output:
        save(output, content, force)
        click.echo(printable(f"wrote {output}"), err=True)
    else:
        click.echo(content, nl=False)
    for note in document.notes:
        click.echo(printable(note), err=True)
