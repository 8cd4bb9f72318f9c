from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from tritongen.results import printable

_PORT = click.IntRange(0, 65535)


@click.command(short_help="Start Triton on a repository, with or without a GPU.")
@click.argument("repository", metavar="REPO", type=click.Path(path_type=Path))
@click.option(
    "--rehearse", is_flag=True, help="Run the Hugging Face weights in place of TensorRT-LLM."
)
@click.option(
    "--weights", metavar="ID|DIR", help="The weights to rehearse with. [default: the manifest's]"
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. With --openai-port, only the gateway goes beyond loopback.",
)
@click.option(
    "--triton-host", metavar="HOST", help="Another address for Triton, which asks for no key."
)
@click.option("--http-port", type=_PORT, metavar="N", default=8000, help="[default: 8000]")
@click.option("--grpc-port", type=_PORT, metavar="N", default=8001, help="[default: 8001]")
@click.option("--metrics-port", type=_PORT, metavar="N", default=8002, help="[default: 8002]")
@click.option("--openai-port", type=_PORT, metavar="N", help="Also serve the OpenAI API here.")
@click.option(
    "--open", "is_open", is_flag=True, help="Let the gateway listen beyond loopback with no key."
)
@click.option("--verbose", is_flag=True, help="Show Triton's own log.")
def serve(
    host: str,
    triton_host: str | None,
    openai_port: int | None,
    is_open: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Start Triton Inference Server on REPO, and stop it on Ctrl-C. Port 0 picks a free one.

    Without --rehearse this runs the `tritonserver` on PATH, under `mpirun` if the engines need it.
    """
    from tritongen.serve import launch as launching
    from tritongen.serve.server import running

    def progress(line: str) -> None:
        click.echo(printable(line), err=True)

    address = launching.triton_host(host, triton_host, has_gateway=openai_port is not None)
    launch = launching.Launch(host=address, **options)
    try:
        with ExitStack() as stack:
            api = None
            if openai_port is not None:
                from tritongen.serve.gateway import gateway

                api = stack.enter_context(gateway(host, openai_port, is_open))
            server = stack.enter_context(running(launch, progress, verbose))
            stack.callback(server.drain)
            ready = f"ready: HTTP {server.http}, gRPC {server.grpc}, metrics {server.metrics}"
            if api:
                ready += f", OpenAI {stack.enter_context(api.serving(server.grpc))}"
            click.echo(ready)
            progress(f"next: tritongen smoke --url {server.http}")
            server.wait()
    except KeyboardInterrupt:
        progress("stopped")
