"""The container that serves a repository, whichever platform runs it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tritongen.errors import InputError
from tritongen.formats.manifest import FILE_NAME, Deployment, Manifest, read_manifest
from tritongen.serve.launch import Launch, placements_of, triton_command
from tritongen.stack import health
from tritongen.stack.mounts import HOME, REPOSITORY, Mount, has_local_weights, mounts_of
from tritongen.trtllm.placement import gpu_count

PORTS = {"http": 8000, "grpc": 8001, "metrics": 8002}

_TRITON = "/opt/tritonserver/bin/tritonserver"
_HEALTH_SCRIPT = HOME / "health" / "health.py"
# The server's command follows as arguments, so that the shell never reads it. pip needs no network
# if the image already has the requirements.
_START = 'python3 -m pip install --quiet --requirement "$1" && shift && exec "$@"'
# What Kubernetes allows a Service, with room for our suffixes.
_NAME = re.compile(r"[a-z]([a-z0-9-]{0,48}[a-z0-9])?")


@dataclass(frozen=True)
class StackOptions:
    repository: Path
    name: str | None
    image: str | None
    smoke_image: str | None
    load_timeout: int
    stall_timeout: int


@dataclass(frozen=True)
class HealthCheck:
    script: str
    path: str
    live: list[str]
    ready: list[str]
    """Like `live`, but it also fails until the models have loaded."""
    timeout: int
    """Long enough for the check to give its own verdict."""


@dataclass(frozen=True)
class Stack:
    name: str
    image: str
    smoke_image: str | None
    command: list[str]
    environment: Mapping[str, str]
    gpus: int
    mounts: tuple[Mount, ...]
    hub_cache: str | None
    """Where the server keeps the weights that it downloads, if it downloads any."""
    health: HealthCheck
    load_timeout: int
    digest: str
    """Of the manifest, so that a repository that was rendered again restarts the server."""
    on_pytorch: bool

    @property
    def shared_memory_gib(self) -> int:
        """NVIDIA's 2 GiB, and more where many ranks talk through it."""
        return max(2, self.gpus)

    def smoke_command(self, host: str) -> list[str]:
        url = f"{host}:{PORTS['http']}"
        return ["tritongen", "smoke", "--url", url, "--wait", str(self.load_timeout)]


def plan_stack(options: StackOptions) -> Stack:
    manifest = read_manifest(options.repository)
    if not (manifest and manifest.deployments):
        raise InputError(
            f"{options.repository} has no {FILE_NAME} that lists a deployment",
            "give the folder that `tritongen render` wrote.",
        )
    placements = placements_of(manifest)
    for deployment in manifest.deployments:
        if int(deployment.settings.get("num_nodes", 1)) > 1:
            raise InputError(
                f"{deployment.models['engine']} spans several machines, and a container has one",
                "launch it with your cluster's MPI, or render again without --set num_nodes.",
            )
    launch = Launch(
        Path(REPOSITORY),
        host="0.0.0.0",
        http_port=PORTS["http"],
        grpc_port=PORTS["grpc"],
        metrics_port=PORTS["metrics"],
    )
    server = triton_command(_TRITON, launch, placements)
    downloads = any(
        d.runtime == "pytorch" and not has_local_weights(d) for d in manifest.deployments
    )
    cache = str(HOME / "huggingface") if downloads else None
    return Stack(
        name=_name(options),
        image=_image(manifest, _checked_image("--image", options.image)),
        smoke_image=_checked_image("--smoke-image", options.smoke_image),
        command=["sh", "-c", _START, "sh", f"{REPOSITORY}/requirements.txt", *server.arguments],
        environment={
            "PIP_BREAK_SYSTEM_PACKAGES": "1",
            **({"HF_HOME": cache} if cache else {}),
            **server.environment,
        },
        gpus=gpu_count(placements),
        mounts=mounts_of(options.repository, manifest),
        hub_cache=cache,
        health=_health_check(manifest, options.stall_timeout),
        load_timeout=options.load_timeout,
        digest=hashlib.sha256(manifest.to_bytes()).hexdigest()[:16],
        on_pytorch=any(each.on_pytorch for each in placements),
    )


def _name(options: StackOptions) -> str:
    if options.name is None:
        words = re.findall("[a-z0-9]+", options.repository.resolve().name.lower())
        return "-".join(["triton", *words])[:50].rstrip("-")
    if not _NAME.fullmatch(options.name):
        raise InputError(
            f"--name {options.name!r:.120} cannot name a service",
            "use up to 50 lower-case letters, digits and inner hyphens, starting with a letter.",
        )
    return options.name


def _checked_image(flag: str, image: str | None) -> str | None:
    if image is not None and not re.fullmatch(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", image, re.ASCII):
        raise InputError(
            f"{flag} {image!r:.120} is not an image reference", "write it like REGISTRY/NAME:TAG."
        )
    return image


def _image(manifest: Manifest, chosen: str | None) -> str:
    deployments = manifest.deployments
    release = deployments[0].release
    if any(deployment.release != release for deployment in deployments):
        listed = ", ".join(f"{d.models['engine']} is for {d.trtllm}" for d in deployments)
        raise InputError(
            f"one server has one TensorRT-LLM release, but {listed}",
            "build the engines with one release, or render them into separate repositories.",
        )
    if image := chosen or release.image:
        return image
    raise InputError(
        f"no NVIDIA image is known to ship TensorRT-LLM {release}",
        "give --image, a Triton image with exactly that release.",
    )


def _health_check(manifest: Manifest, stall_timeout: int) -> HealthCheck:
    command = ["python3", str(_HEALTH_SCRIPT), f"--stall-timeout={stall_timeout}"]
    targets = [_target(deployment) for deployment in manifest.deployments]
    return HealthCheck(
        script=Path(health.__file__).read_text("utf-8"),
        path=str(_HEALTH_SCRIPT),
        live=[*command, *targets],
        ready=[*command, "--ready", *targets],
        timeout=stall_timeout + 4 * health.LOOKUP_TIMEOUT_S,
    )


def _target(deployment: Deployment) -> str:
    model, beams = deployment.models["ensemble"], deployment.engine.decoder.max_beam_width
    # The PyTorch runtime takes no beam width but its largest.
    return f"{model}:{beams}" if deployment.runtime == "pytorch" and beams > 1 else model
