"""A stack as a compose file or as Kubernetes objects, with what its reader has yet to do."""

import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tritongen.errors import InputError
from tritongen.serve.launch import placement_warnings
from tritongen.stack.gpus import Assignment, assign
from tritongen.stack.mounts import REPOSITORY, Mount, access_problems
from tritongen.stack.plan import PORTS, Server, Stack
from tritongen.templating import Templates

# The second server is published on 8010 to 8012, the third from 8020.
_PORT_STEP = 10


@dataclass(frozen=True)
class Document:
    text: str
    notes: list[str]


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
    stack: Stack, templates: Templates, host: str, gpus: Sequence[str], output: Path | None
) -> Document:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        raise InputError(
            f"--host {host!r:.120} is not an IP address", "use 0.0.0.0 for every interface."
        ) from None
    services = list(_services(stack, gpus, output))
    for service in services:
        if stack.gateway and stack.gateway.port in service.published.values():
            raise InputError(
                f"--openai-port {stack.gateway.port} is a port of the service {service.name}",
                "choose another, such as 9000.",
            )
    context = {**_shared_context(stack), "services": services, "host": address}
    text = templates.render("stack/compose.yml.j2", context)
    notes = [*_notes(stack), *_compose_notes(stack, services, address.is_loopback)]
    return Document(text, [*notes, *_host_notes(stack)])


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


def _as_seen_from(output: Path | None, source: Path) -> str:
    """Relative if it lies beside the file, so that the two can move together."""
    if output and source.is_relative_to(folder := output.parent.resolve()):
        return f"./{source.relative_to(folder).as_posix()}"
    return str(source)


def kubernetes(stack: Stack, templates: Templates, replicas: int, claim: str | None) -> Document:
    if claim is not None and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", claim):
        raise InputError(
            f"--claim {claim!r:.120} cannot name a PersistentVolumeClaim",
            "`kubectl get pvc` lists them.",
        )
    places = {server.name: _places_in_claim(stack, server) for server in stack.servers}
    for mount in (mount for server in stack.servers for mount in server.mounts):
        if ":" in str(mount.target):
            raise InputError(
                f"Kubernetes cannot mount a folder at {mount.target}, which has a colon",
                "render again with another path.",
            )
    context = {**_shared_context(stack), "replicas": replicas, "claim": claim, "places": places}
    text = templates.render("stack/kubernetes.yml.j2", context)
    return Document(text, [*_notes(stack), *_cluster_notes(stack, claim)])


def _places_in_claim(stack: Stack, server: Server) -> list[tuple[Mount, str]]:
    folder = f"{server.name}/" if len(stack.servers) > 1 else ""
    return [(mount, folder + mount.label) for mount in server.mounts]


def _shared_context(stack: Stack) -> dict[str, object]:
    return {"stack": stack, "ports": PORTS, "repository": REPOSITORY}


def _notes(stack: Stack) -> Iterator[str]:
    for server in stack.servers:
        yield f"{server.name}: {server.image} on {server.gpus} GPU{'s' * (server.gpus > 1)}"
        yield from placement_warnings(server.placements)
    if any(each.on_pytorch for server in stack.servers for each in server.placements):
        yield "note: tritongen's PyTorch runtime has not yet been run on TensorRT-LLM."


def _compose_notes(
    stack: Stack, services: Sequence[ComposeService], on_loopback: bool
) -> Iterator[str]:
    for service in services:
        if service.device_ids:
            ports = ", ".join(f"{name} {port}" for name, port in service.published.items())
            order = f"; starts after {' and '.join(service.after)}" if service.after else ""
            yield f"{service.name}: GPU {','.join(map(str, service.device_ids))}; {ports}{order}"
    if stack.gateway:
        yield (
            f"gateway: the OpenAI API on port {stack.gateway.port}, under /v1. It asks for a key "
            "only if TRITONGEN_API_KEY is set where you run Compose."
        )
        if not on_loopback:
            yield "warning: --host also publishes Triton's own ports, which ask for no key."


def _host_notes(stack: Stack) -> Iterator[str]:
    for mount in (mount for server in stack.servers for mount in server.mounts):
        yield from (f"warning: {problem}" for problem in access_problems(mount))


def _cluster_notes(stack: Stack, claim: str | None) -> Iterator[str]:
    places = [place for server in stack.servers for place in _places_in_claim(stack, server)]
    if claim:
        yield f"note: copy these into the claim {claim}:"
        yield from (f"  {mount.source} as {place}" for mount, place in places)
    else:
        yield from _host_notes(stack)
        yield "note: every GPU node needs these, unless you give --claim:"
        yield from (f"  {mount.source}" for mount, _ in places)
    if any(server.hub_cache for server in stack.servers):
        yield (
            "note: for gated weights, `kubectl create secret generic huggingface "
            '--from-literal=token="$HF_TOKEN"`.'
        )
    if stack.gateway:
        yield (
            f"note: the gateway, {stack.name}-gateway:{stack.gateway.port}, asks for a key only if "
            f"it starts after `kubectl create secret generic {stack.name}-gateway "
            '--from-literal=api-key="$TRITONGEN_API_KEY"`.'
        )
    if not stack.smoke_image:
        yield (
            "note: there is no smoke Job, since tritongen's image is in no registry. Build the "
            "Dockerfile in its checkout, push the image, and give it as --smoke-image."
        )
