"""The command line of both `tritongen gateway` and a repository's `gateway.pyz`."""

import re
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from .options import DNS_SCHEME, MOST_WORKERS, GatewayOptions, SetupError

if TYPE_CHECKING:
    from .server import Gateway

_Command = Callable[..., None]
_ADDRESS = re.compile(
    rf"(?:grpc://)?((?:(?:{DNS_SCHEME})?[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{{1,5}}))/?"
)


def _addresses(context: click.Context, option: click.Parameter, urls: tuple[str, ...]) -> list[str]:
    addresses = []
    for url in urls:
        match = _ADDRESS.fullmatch(url)
        if not match or not 0 < int(match[2]) < 2**16:
            raise click.BadParameter(
                f"{url!r:.120} is not the HOST:PORT of Triton's gRPC, such as 127.0.0.1:8001"
            )
        addresses.append(match[1])
    return addresses


def _number(flag: str, low: int, high: int, text: str) -> Callable[[_Command], _Command]:
    default = getattr(GatewayOptions, flag.removeprefix("--").replace("-", "_"))
    return click.option(
        flag,
        type=click.IntRange(low, high),
        metavar="N",
        default=default,
        show_default=True,
        help=text,
    )


@click.command(short_help="Serve the OpenAI API in front of running Triton servers.")
@click.option(
    "--url",
    "addresses",
    metavar="HOST:PORT",
    multiple=True,
    required=True,
    callback=_addresses,
    help="The gRPC address of a Triton server. Give several to join them. dns:///HOST:PORT "
    "balances over every address of a name, such as a headless Service.",
)
@click.argument("more", metavar="[HOST:PORT]...", nargs=-1, callback=_addresses)
@click.option(
    "--host", default=GatewayOptions.host, show_default=True, help="The address to listen on."
)
@_number("--port", 0, 65535, "The port to listen on. 0 picks a free one.")
@click.option(
    "--open", "open_access", is_flag=True, help="Allow a --host beyond loopback with no API key."
)
@_number(
    "--workers",
    1,
    MOST_WORKERS,
    "How many processes serve. By default, one for each 128 requests of the largest batch size.",
)
@_number("--max-body-mib", 1, 1024, "The largest JSON body.")
@_number("--max-audio-mib", 1, 1024, "The largest audio upload.")
@_number(
    "--max-total-mib",
    1,
    2**20,
    "The most that all running uploads may hold. JSON bodies may hold as much again.",
)
@_number("--drain-seconds", 0, 86_400, "How long running requests may take after SIGTERM.")
def gateway(addresses: list[str], more: list[str], **options: Any) -> None:
    """Serve the OpenAI API in front of Triton servers whose repositories tritongen rendered.

    Clients need an API key if TRITONGEN_API_KEY holds any, or TRITONGEN_API_KEY_FILE names a file
    that does. Separate several keys by commas or lines. SIGTERM or Ctrl-C lets running requests
    finish, and a second one ends them.
    """
    from .server import reserved

    try:
        with reserved(GatewayOptions(**options)) as waiting:
            _serve_until_signalled(waiting, [*addresses, *more])
    except SetupError as error:
        click.echo(f"error: {error}", err=True)
        raise click.exceptions.Exit(2) from None


def _serve_until_signalled(server: "Gateway", addresses: list[str]) -> None:
    signalled = False

    def stop(*_: object) -> None:
        nonlocal signalled
        if signalled:
            server.cut_off()
        signalled = True

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    with server.serving(*addresses) as url:
        click.echo(f"listening: OpenAI API {url}")
        while not signalled:
            time.sleep(0.1)
        click.echo("stopping", err=True)
