"""`tritongen stack`."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tritongen.results import printable
from tritongen.runtime.health import STALL_TIMEOUT_S

if TYPE_CHECKING:
    from tritongen.stack.output import Document

_Command = Callable[..., None]

_SECONDS = click.IntRange(1, 86_400)
_IMAGE_OPTIONS = (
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
        help="The Triton image to build on: once for all, or for each REPO. "
        "[default: NVIDIA's for the repository's release]",
    ),
    click.option(
        "--gateway-image",
        metavar="IMAGE",
        help="The Python image to build the gateway on. [default: Python's official slim image]",
    ),
    click.option(
        "--templates",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="A folder with your own templates under stack/, such as stack/compose.yml.j2.",
    ),
)
_SERVING_OPTIONS = (
    *_IMAGE_OPTIONS,
    click.option(
        "--openai-port",
        type=click.IntRange(1, 65535),
        metavar="N",
        help="Add a gateway that serves the OpenAI API for every REPO on this port.",
    ),
    click.option(
        "--open",
        "is_open",
        is_flag=True,
        help="Let the gateway be published beyond loopback with no API key.",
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
        default=STALL_TIMEOUT_S,
        show_default=True,
        metavar="S",
        help="An engine that has work and makes no progress for this long is unhealthy.",
    ),
    click.option(
        "--drain-timeout",
        type=_SECONDS,
        default=60,
        show_default=True,
        metavar="S",
        help="How long running requests may take when a container is stopped.",
    ),
)


def _with(options: Sequence[Callable[[_Command], _Command]]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@click.group(short_help="Write the Compose file, Kubernetes objects or Dockerfile for serving.")
def stack() -> None:
    """Write the file that serves rendered repositories on GPUs, each with a server of its own.

    It holds the image, the GPU count, the mounts, the launch command, and a health check that
    sees a dead engine.
    """


@stack.command()
@_with(_SERVING_OPTIONS)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to publish on. With --openai-port, only the gateway goes beyond loopback.",
)
@click.option(
    "--triton-host", metavar="HOST", help="Another address for Triton, which asks for no key."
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
    host: str,
    triton_host: str | None,
    gpus: tuple[str, ...],
    **options: Any,
) -> None:
    """Write a Docker Compose file that builds and runs a server for each REPO.

    With -o, its Dockerfile is written beside it. Otherwise the file holds that too, and building
    needs Docker's buildx plugin.
    """
    from tritongen.stack.compose import compose
    from tritongen.stack.plan import StackOptions, plan_stack

    planned = plan_stack(StackOptions(**options))
    _deliver(compose(planned, host, triton_host, gpus, output), output, force)


@stack.command()
@_with(_SERVING_OPTIONS)
@click.option("--registry", metavar="HOST/PATH", help="Where you will push the stack's images.")
@click.option(
    "--replicas",
    type=click.IntRange(0, 2**31 - 1),
    default=1,
    metavar="N",
    help="How many pods each server has, and the gateway. [default: 1]",
)
@click.option(
    "--surge",
    is_flag=True,
    help="In an update, start a new pod before an old one stops. It needs a spare pod's GPUs.",
)
@click.option(
    "--claim",
    metavar="NAME",
    help="A PersistentVolumeClaim with the repository and engines. [default: the nodes' folders]",
)
@click.option(
    "--cache-claim",
    metavar="NAME",
    help="A PersistentVolumeClaim that keeps weights from the hub. [default: a folder of the node]",
)
@click.option(
    "--scraper-namespace",
    metavar="NAME",
    default="monitoring",
    show_default=True,
    help="With a gateway, the namespace whose pods may read Triton's metrics.",
)
def kubernetes(output: Path | None, force: bool, **options: Any) -> None:
    """Write the Kubernetes objects that serve each REPO, and print how to build their images."""
    from tritongen.stack.kubernetes import ClusterOptions, kubernetes
    from tritongen.stack.plan import StackOptions, plan_stack

    cluster = ClusterOptions(**{f.name: options.pop(f.name) for f in fields(ClusterOptions)})
    chosen = StackOptions(**options)
    _deliver(kubernetes(plan_stack(chosen), chosen, cluster), output, force)


@stack.command()
@_with(_IMAGE_OPTIONS)
def dockerfile(output: Path | None, force: bool, **options: Any) -> None:
    """Write a Dockerfile with a stage for the gateway, and one for each REPO's server.

    A server's stage adds the pinned packages that NVIDIA's image lacks, and changes no others.
    """
    from tritongen.stack.dockerfile import dockerfile
    from tritongen.stack.plan import StackOptions

    _deliver(dockerfile(StackOptions(**options), output), output, force)


def _deliver(document: "Document", output: Path | None, force: bool) -> None:
    from tritongen.stack.output import file_content, save

    if output:
        files = {output: document.text, **document.companions}
        save(files, force)
        click.echo(printable(f"wrote {' and '.join(map(str, files))}"), err=True)
    else:
        click.echo(file_content(document.text), nl=False)
    for note in document.notes:
        click.echo(printable(note), err=True)
