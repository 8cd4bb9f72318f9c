"""A stack as Kubernetes objects, with what its reader has yet to do."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tritongen.errors import InputError
from tritongen.stack.dockerfile import build_command
from tritongen.stack.images import checked_reference
from tritongen.stack.mounts import Mount, access_warnings, fingerprint
from tritongen.stack.output import Document
from tritongen.stack.plan import Server, Stack, StackOptions

_NO_REGISTRY = "localhost"


@dataclass(frozen=True)
class ClusterOptions:
    replicas: int
    claim: str | None
    cache_claim: str | None
    registry: str | None
    surge: bool
    scraper_namespace: str


def kubernetes(stack: Stack, options: StackOptions, cluster: ClusterOptions) -> Document:
    _require_name("--claim", cluster.claim, "PersistentVolumeClaim")
    _require_name("--cache-claim", cluster.cache_claim, "PersistentVolumeClaim")
    _require_name("--scraper-namespace", cluster.scraper_namespace, "Namespace")
    registry = _NO_REGISTRY
    if cluster.registry is not None:
        registry = checked_reference("--registry", cluster.registry).rstrip("/")
    for mount in (mount for server in stack.servers for mount in server.mounts):
        if ":" in str(mount.target):
            raise InputError(
                f"Kubernetes cannot mount a folder at {mount.target}, which has a colon",
                "render again with another path.",
            )
    places = {server.name: _places_in_claim(server) for server in stack.servers}
    headless = [f"dns:///{server.name}-headless" for server in stack.servers]
    variables = {**vars(cluster), "registry": registry, "places": places, "headless": headless}
    text = stack.render("kubernetes.yml.j2", **variables)
    notes = [
        *stack.notes(),
        *_image_notes(stack, options, registry),
        *_storage_notes(stack, cluster, [place for each in places.values() for place in each]),
        *_other_notes(stack, cluster),
    ]
    return Document(text, notes)


def _require_name(flag: str, name: str | None, kind: str) -> None:
    if name is not None and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
        raise InputError(
            f"{flag} {name!r:.120} cannot name a {kind}",
            f"`kubectl get {kind.lower()}s` lists them.",
        )


def _places_in_claim(server: Server) -> list[tuple[Mount, str]]:
    """A path changes with its content, so the pods of an update or a rollback each find theirs.

    What is not on this machine cannot be seen to change, and so gets a new path with each render.
    """
    return [
        (m, f"{server.name}/{m.label}-{fingerprint([m]) if m.is_here else server.digest}")
        for m in server.mounts
    ]


def _image_notes(stack: Stack, options: StackOptions, registry: str) -> Iterator[str]:
    pushes = registry != _NO_REGISTRY
    if pushes:
        yield "note: build and push the images before you apply the file:"
    else:
        yield (
            "warning: without --registry, the pods start only on nodes that hold these images. "
            "Build them, and load them into each node before you apply the file:"
        )
    for image in stack.images:
        yield f"  {build_command(options, image, f'{registry}/{image}')}"
        if pushes:
            yield f"  docker push {registry}/{image}"


def _storage_notes(
    stack: Stack, cluster: ClusterOptions, places: list[tuple[Mount, str]]
) -> Iterator[str]:
    if cluster.claim:
        yield f"note: copy these into the claim {cluster.claim}, unless it has them already:"
        yield from (f"  {mount.source} as {place}" for mount, place in places)
    else:
        yield from access_warnings([mount for mount, _ in places])
        yield "note: every GPU node needs these, unless you give --claim:"
        yield from (f"  {mount.source}" for mount, _ in places)
    if any(server.hub_cache for server in stack.servers):
        yield (
            "note: for gated weights, `kubectl create secret generic huggingface "
            '--from-literal=token="$HF_TOKEN"`.'
        )


def _other_notes(stack: Stack, cluster: ClusterOptions) -> Iterator[str]:
    if stack.gateway:
        condition = "asks for a key only if it starts" if stack.gateway.is_open else "starts only"
        yield (
            f"note: the gateway, {stack.name}-gateway:{stack.gateway.port}, {condition} after "
            f"`kubectl create secret generic {stack.name}-gateway "
            '--from-literal=api-key="$TRITONGEN_API_KEY"`.'
        )
    if cluster.replicas == 1 and not cluster.surge:
        yield (
            "note: an update stops the only pod before it starts the next. To avoid that outage, "
            "give --replicas 2, or --surge if the cluster has a spare GPU."
        )
    if not stack.smoke_image:
        yield (
            "note: there is no smoke Job, since tritongen's image is in no registry. Build the "
            "Dockerfile in its checkout, push the image, and give it as --smoke-image."
        )
