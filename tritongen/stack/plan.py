"""The containers that serve some repositories, whichever platform runs them."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.errors import InputError
from tritongen.formats.manifest import FILE_NAME, Deployment, Manifest, read_manifest
from tritongen.runtime.gateway import ARCHIVE, REQUIREMENTS
from tritongen.serve.launch import Launch, placements_of, triton_command
from tritongen.stack import health
from tritongen.stack.mounts import HOME, REPOSITORY, Mount, has_local_weights, mounts_of
from tritongen.stack.names import server_names, stack_name
from tritongen.trtllm.placement import Placement, gpu_count

PORTS = {"http": 8000, "grpc": 8001, "metrics": 8002}

_TRITON = "/opt/tritonserver/bin/tritonserver"
_HEALTH_SCRIPT = HOME / "health" / "health.py"
# The command follows as arguments, so that the shell never reads it. pip needs no network if the
# image already has the requirements.
_START = 'python3 -m pip install --quiet --requirement "$1" && shift && exec "$@"'
_PIP_ENVIRONMENT = {"PIP_BREAK_SYSTEM_PACKAGES": "1"}


@dataclass(frozen=True)
class StackOptions:
    repositories: Sequence[Path]
    name: str | None
    images: Sequence[str]
    smoke_image: str | None
    openai_port: int | None
    load_timeout: int
    stall_timeout: int


@dataclass(frozen=True)
class HealthScript:
    script: str
    path: str
    timeout: int
    """Long enough for the check to give its own verdict."""
    command: list[str]

    def of(self, server: "Server", ready: bool) -> list[str]:
        """With `ready`, it also fails until the models have loaded."""
        return [*self.command, *(["--ready"] if ready else []), *server.health_targets]


@dataclass(frozen=True)
class Server:
    """Triton on one repository."""

    name: str
    repository: Path
    image: str
    command: list[str]
    environment: Mapping[str, str]
    placements: list[Placement]
    mounts: tuple[Mount, ...]
    """The repository comes first."""
    hub_cache: str | None
    """Where the server keeps the weights that it downloads, if it downloads any."""
    health_targets: list[str]
    digest: str
    """Of the manifest, so that a repository that was rendered again restarts the server."""

    @property
    def gpus(self) -> int:
        return gpu_count(self.placements)

    @property
    def shared_memory_gib(self) -> int:
        """NVIDIA's 2 GiB, and more where many ranks talk through it."""
        return max(2, self.gpus)


@dataclass(frozen=True)
class GatewayContainer:
    """The OpenAI API before all the servers."""

    source: Server
    """The server whose image and repository it runs from."""
    port: int

    @property
    def environment(self) -> Mapping[str, str]:
        return _PIP_ENVIRONMENT

    def command(self, hosts: Sequence[str]) -> list[str]:
        urls = [word for host in hosts for word in ("--url", f"{host}:{PORTS['grpc']}")]
        gateway = ["python3", str(REPOSITORY / ARCHIVE), *urls]
        return _started(REQUIREMENTS, [*gateway, "--host", "0.0.0.0", "--port", str(self.port)])


@dataclass(frozen=True)
class Stack:
    name: str
    servers: list[Server]
    gateway: GatewayContainer | None
    smoke_image: str | None
    health: HealthScript
    load_timeout: int

    def smoke_command(self, host: str) -> list[str]:
        url = f"{host}:{PORTS['http']}"
        return ["tritongen", "smoke", "--url", url, "--wait", str(self.load_timeout)]


def plan_stack(options: StackOptions) -> Stack:
    repositories = options.repositories
    manifests = [_manifest(repository) for repository in repositories]
    names = server_names(options.name, repositories)
    images = _images(manifests, options.images)
    servers = list(map(_server, names, repositories, manifests, images))
    return Stack(
        name=stack_name(options.name, repositories),
        servers=servers,
        gateway=_gateway(servers, options.openai_port) if options.openai_port else None,
        smoke_image=_checked_image("--smoke-image", options.smoke_image),
        health=HealthScript(
            script=Path(health.__file__).read_text("utf-8"),
            path=str(_HEALTH_SCRIPT),
            timeout=options.stall_timeout + 4 * health.LOOKUP_TIMEOUT_S,
            command=["python3", str(_HEALTH_SCRIPT), f"--stall-timeout={options.stall_timeout}"],
        ),
        load_timeout=options.load_timeout,
    )


def one_for_each(flag: str, values: Sequence[str], repositories: int) -> Sequence[str]:
    """A flag's values, where it is given once for all repositories or once for each."""
    if len(values) == 1 or repositories == 1:
        return [values[-1]] * repositories
    if len(values) != repositories:
        raise InputError(
            f"{flag} is given {len(values)} times for {repositories} repositories",
            "give it once for all, or once for each in their order.",
        )
    return values


def _manifest(repository: Path) -> Manifest:
    manifest = read_manifest(repository)
    if not (manifest and manifest.deployments):
        raise InputError(
            f"{repository} has no {FILE_NAME} that lists a deployment",
            "give the folder that `tritongen render` wrote.",
        )
    deployments = manifest.deployments
    if any(deployment.release != deployments[0].release for deployment in deployments):
        listed = ", ".join(f"{d.models['engine']} is for {d.trtllm}" for d in deployments)
        raise InputError(
            f"one server has one TensorRT-LLM release, but {listed}",
            "build the engines with one release, or render them into separate repositories.",
        )
    for deployment in deployments:
        if int(deployment.settings.get("num_nodes", 1)) > 1:
            raise InputError(
                f"{deployment.models['engine']} spans several machines, and a container has one",
                "launch it with your cluster's MPI, or render again without --set num_nodes.",
            )
    return manifest


def _server(name: str, repository: Path, manifest: Manifest, image: str) -> Server:
    launch = Launch(
        Path(REPOSITORY),
        host="0.0.0.0",
        http_port=PORTS["http"],
        grpc_port=PORTS["grpc"],
        metrics_port=PORTS["metrics"],
    )
    placements = placements_of(manifest)
    triton = triton_command(_TRITON, launch, placements)
    downloads = any(
        d.runtime == "pytorch" and not has_local_weights(d) for d in manifest.deployments
    )
    cache = str(HOME / "huggingface") if downloads else None
    return Server(
        name=name,
        repository=repository,
        image=image,
        command=_started("requirements.txt", triton.arguments),
        environment={
            **_PIP_ENVIRONMENT,
            **({"HF_HOME": cache} if cache else {}),
            **triton.environment,
        },
        placements=placements,
        mounts=mounts_of(repository, manifest),
        hub_cache=cache,
        health_targets=[_health_target(deployment) for deployment in manifest.deployments],
        digest=hashlib.sha256(manifest.to_bytes()).hexdigest()[:16],
    )


def _started(requirements: str, command: Sequence[str]) -> list[str]:
    return ["sh", "-c", _START, "sh", str(REPOSITORY / requirements), *command]


def _gateway(servers: Sequence[Server], port: int) -> GatewayContainer:
    for server in servers:
        files = (ARCHIVE, REQUIREMENTS)
        if missing := [name for name in files if not (server.repository / name).is_file()]:
            raise InputError(
                f"--openai-port needs {missing[0]}, which {server.repository} lacks",
                "render it again with this version of tritongen.",
            )
    return GatewayContainer(servers[0], port)


def _checked_image(flag: str, image: str | None) -> str | None:
    if image is not None and not re.fullmatch(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", image, re.ASCII):
        raise InputError(
            f"{flag} {image!r:.120} is not an image reference", "write it like REGISTRY/NAME:TAG."
        )
    return image


def _images(manifests: Sequence[Manifest], chosen: Sequence[str]) -> Sequence[str]:
    releases = [manifest.deployments[0].release for manifest in manifests]
    for image in chosen:
        _checked_image("--image", image)
    if len(chosen) == 1 and any(release != releases[0] for release in releases):
        raise InputError(
            "one image has one TensorRT-LLM release, but the repositories are for "
            + " and ".join(map(str, releases)),
            "give --image once for each repository, in their order.",
        )
    if chosen:
        return one_for_each("--image", chosen, len(manifests))
    for release in (release for release in releases if not release.image):
        raise InputError(
            f"no NVIDIA image is known to ship TensorRT-LLM {release}",
            "give --image, a Triton image with exactly that release.",
        )
    return [str(release.image) for release in releases]


def _health_target(deployment: Deployment) -> str:
    model, beams = deployment.models["ensemble"], deployment.engine.decoder.max_beam_width
    # The PyTorch runtime takes no beam width but its largest.
    return f"{model}:{beams}" if deployment.runtime == "pytorch" and beams > 1 else model
