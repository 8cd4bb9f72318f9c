"""The gateway of `serve --openai-port`."""

from collections.abc import Iterator
from contextlib import contextmanager

from tritongen.errors import InputError
from tritongen.runtime.gateway.options import GatewayOptions, SetupError
from tritongen.runtime.gateway.server import Gateway, reserved


@contextmanager
def gateway(host: str, port: int, open_access: bool = False) -> Iterator[Gateway]:
    """Enter it before Triton starts, so that a busy port does not cost the loading of a model."""
    try:
        with reserved(GatewayOptions(host, port, open_access)) as waiting:
            yield waiting
    except SetupError as error:
        raise InputError(f"--openai-port: {error}") from None
