"""A stack as a Compose file, with what its reader has yet to do."""

import ipaddress
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tritongen.errors import InputError
from tritongen.serve.launch import is_loopback, triton_host
from tritongen.stack.gpus import Assignment, assign
from tritongen.stack.images import Image
from tritongen.stack.mounts import access_warnings
from tritongen.stack.output import Document
from tritongen.stack.plan import PORTS, Server, Stack

# The second server is published on 8010 to 8012, the third from 8020.
_PORT_STEP = 10


@dataclass(frozen=True)
class ComposeService:
    name: str
    server: Server
    published: Mapping[str, int]
    volumes: list[tuple[str, PurePosixPath]]
    device_ids: list[int]
    """Empty leaves the choice to Docker."""
    after: list[str]


def compose(
    stack: Stack, host: str, chosen_host: str | None, gpus: Sequence[str], output: Path | None
) -> Document:
    """`chosen_host` is the value of --triton-host."""
    _require_address("--host", host)
    servers_host = triton_host(host, chosen_host, has_gateway=stack.gateway is not None)
    _require_address("--triton-host", servers_host)
    services = list(_services(stack, gpus, output))
    for service in services:
        if stack.gateway and stack.gateway.port in service.published.values():
            raise InputError(
                f"--openai-port {stack.gateway.port} is a port of the service {service.name}",
                "choose another, such as 9000.",
            )
    needs_key = bool(stack.gateway and not stack.gateway.is_open and not is_loopback(host))
    # Compose's old builder, which it uses with Podman, cannot build from an inline Dockerfile.
    dockerfile = output and output.with_name(f"{output.name}.Dockerfile")
    text = stack.render(
        "compose.yml.j2",
        services=services,
        builds={image.name: _build(image, dockerfile) for image in stack.images},
        host=host,
        triton_host=servers_host,
        needs_key=needs_key,
    )
    notes = [*stack.notes(), *_notes(stack, services, servers_host, needs_key)]
    return Document(text, notes, {dockerfile: stack.dockerfile} if dockerfile else {})


def _require_address(flag: str, host: str) -> None:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        raise InputError(
            f"{flag} {host!r:.120} is not an IP address", "use 0.0.0.0 for every interface."
        ) from None


def _services(stack: Stack, gpus: Sequence[str], output: Path | None) -> Iterator[ComposeService]:
    alone = len(stack.servers) == 1
    assignments = assign(stack.servers, gpus) if gpus or not alone else {}
    for position, server in enumerate(stack.servers):
        assigned = assignments.get(server.name, Assignment([], []))
        yield ComposeService(
            name="triton" if alone else server.name,
            server=server,
            published={name: port + position * _PORT_STEP for name, port in PORTS.items()},
            volumes=[(_as_seen_from(output, m.source), m.target) for m in server.mounts],
            device_ids=assigned.device_ids,
            after=[other.name for other in assigned.after],
        )


def _build(image: Image, dockerfile: Path | None) -> dict[str, str]:
    """The keys of a service's `build`."""
    keys = {"context": _as_seen_from(dockerfile, image.context), "target": image.name}
    if dockerfile:
        keys["dockerfile"] = os.path.relpath(dockerfile.resolve(), image.context)
    return keys


def _as_seen_from(output: Path | None, source: Path) -> str:
    """Relative if it lies beside the file, so that the two can move together."""
    if output and source.is_relative_to(folder := output.parent.resolve()):
        return f"./{source.relative_to(folder).as_posix()}"
    return str(source)


def _notes(
    stack: Stack, services: Sequence[ComposeService], servers_host: str, needs_key: bool
) -> Iterator[str]:
    for service in services:
        if service.device_ids:
            ports = ", ".join(f"{name} {port}" for name, port in service.published.items())
            order = f"; starts after {' and '.join(service.after)}" if service.after else ""
            yield f"{service.name}: GPU {','.join(map(str, service.device_ids))}; {ports}{order}"
    if stack.gateway:
        condition = "It starts only" if needs_key else "It asks for a key only"
        yield (
            f"gateway: the OpenAI API on port {stack.gateway.port}, under /v1. {condition} if "
            "TRITONGEN_API_KEY holds a key where you run Compose."
        )
    if not is_loopback(servers_host):
        yield f"warning: Triton's own ports are published on {servers_host}, and ask for no key."
    for server in stack.servers:
        yield from access_warnings(server.mounts)
