"""A stack as a compose file or as Kubernetes objects, with what its reader has yet to do."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritongen.errors import InputError
from tritongen.stack.mounts import access_problems
from tritongen.stack.plan import PORTS, Stack
from tritongen.templating import Templates


@dataclass(frozen=True)
class Document:
    text: str
    notes: list[str]


def compose(stack: Stack, host: str, output: Path | None) -> Document:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        raise InputError(
            f"--host {host!r:.120} is not an IP address", "use 0.0.0.0 for every interface."
        ) from None
    volumes = [(_as_seen_from(output, mount.source), mount.target) for mount in stack.mounts]
    context = {"stack": stack, "ports": PORTS, "host": address, "volumes": volumes}
    text = Templates().render("stack/compose.yml.j2", context)
    return Document(text, [*_notes(stack), *_host_notes(stack)])


def _as_seen_from(output: Path | None, source: Path) -> str:
    """Relative if it lies beside the file, so that the two can move together."""
    if output and source.is_relative_to(folder := output.parent.resolve()):
        return f"./{source.relative_to(folder).as_posix()}"
    return str(source)


def kubernetes(stack: Stack, replicas: int, claim: str | None) -> Document:
    if claim is not None and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", claim):
        raise InputError(
            f"--claim {claim!r:.120} cannot name a PersistentVolumeClaim",
            "`kubectl get pvc` lists them.",
        )
    for mount in stack.mounts:
        if ":" in str(mount.target):
            raise InputError(
                f"Kubernetes cannot mount a folder at {mount.target}, which has a colon",
                "render again with another path.",
            )
    context = {"stack": stack, "ports": PORTS, "replicas": replicas, "claim": claim}
    text = Templates().render("stack/kubernetes.yml.j2", context)
    return Document(text, [*_notes(stack), *_cluster_notes(stack, claim)])


def _notes(stack: Stack) -> Iterator[str]:
    yield f"{stack.name}: {stack.image} on {stack.gpus} GPU{'s' * (stack.gpus > 1)}"
    if stack.on_pytorch:
        yield "note: tritongen's PyTorch runtime has not yet been run on TensorRT-LLM."


def _host_notes(stack: Stack) -> Iterator[str]:
    for mount in stack.mounts:
        yield from (f"warning: {problem}" for problem in access_problems(mount))


def _cluster_notes(stack: Stack, claim: str | None) -> Iterator[str]:
    if claim:
        yield f"note: copy these into the claim {claim}:"
        yield from (f"  {mount.source} as {mount.label}" for mount in stack.mounts)
    else:
        yield from _host_notes(stack)
        yield "note: every GPU node needs these, unless you give --claim:"
        yield from (f"  {mount.source}" for mount in stack.mounts)
    if stack.hub_cache:
        yield (
            "note: for gated weights, `kubectl create secret generic huggingface "
            '--from-literal=token="$HF_TOKEN"`.'
        )
    if not stack.smoke_image:
        yield (
            "note: there is no smoke Job, since tritongen's image is in no registry. Build the "
            "Dockerfile in its checkout, push the image, and give it as --smoke-image."
        )
