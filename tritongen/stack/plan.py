"""The containers that serve some repositories, whichever platform runs them."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.errors import InputError
from tritongen.runtime.description import Description
from tritongen.runtime.health_check import LOOKUP_TIMEOUT_S
from tritongen.serve.launch import (
    Launch,
    placement_warnings,
    placements_of,
    started,
    triton_command,
)
from tritongen.stack import images
from tritongen.stack.images import Image
from tritongen.stack.mounts import HOME, REPOSITORY, Mount, fingerprint, mounts_of
from tritongen.stack.names import server_names, stack_name
from tritongen.templating import Templates
from tritongen.triton.deployments import Deployed, read_deployments
from tritongen.trtllm.placement import Placement, gpu_count
from tritongen.trtllm.releases import NEWEST_KNOWN

PORTS = {"http": 8000, "grpc": 8001, "metrics": 8002}

_TRITON = "/opt/tritonserver/bin/tritonserver"


@dataclass(frozen=True)
class StackOptions:
    repositories: Sequence[Path]
    name: str | None = None
    images: Sequence[str] = ()
    gateway_image: str | None = None
    templates: Path | None = None
    smoke_image: str | None = None
    openai_port: int | None = None
    is_open: bool = False
    load_timeout: int = 0
    stall_timeout: int = 0
    drain_timeout: int = 0


@dataclass(frozen=True)
class Server:
    """Triton on one repository."""

    name: str
    repository: Path
    descriptions: list[Description]
    image: Image
    command: list[str]
    environment: Mapping[str, str]
    placements: list[Placement]
    mounts: tuple[Mount, ...]
    """The repository comes first."""
    hub_cache: str | None
    """Where the server keeps the weights that it downloads, if it downloads any."""
    digest: str
    """Of all that is mounted, so that a new render or a new engine restarts the server."""

    @property
    def gpus(self) -> int:
        return gpu_count(self.placements)

    @property
    def processes(self) -> int:
        """The instances of its BLS models."""
        return sum(description.processes for description in self.descriptions)

    @property
    def shared_memory_gib(self) -> int:
        """NVIDIA's 2 GiB, and more where many ranks talk through it."""
        return max(2, self.gpus)


@dataclass(frozen=True)
class HealthCheck:
    stall_timeout: int

    @property
    def timeout(self) -> int:
        """Long enough for the check to give its own verdict."""
        return self.stall_timeout + 4 * LOOKUP_TIMEOUT_S

    def of(self, server: Server, ready: bool) -> list[str]:
        """With `ready`, it also fails until the models have loaded."""
        flags = [f"--stall-timeout={self.stall_timeout}", *(["--ready"] if ready else [])]
        models = (description.models["bls"] for description in server.descriptions)
        return [*_health_check(server.descriptions), *flags, *models]


@dataclass(frozen=True)
class GatewayContainer:
    """The OpenAI API before all the servers."""

    image: Image
    port: int
    """Where clients find it."""
    workers: int
    drain_timeout: int
    is_open: bool
    """Whether the user lets it be published with no key."""
    container_port = 8080

    def arguments(self, hosts: Sequence[str], needs_key: bool) -> list[str]:
        return [
            *(f"--url={host}:{PORTS['grpc']}" for host in hosts),
            "--host=0.0.0.0",
            f"--port={self.container_port}",
            f"--workers={self.workers}",
            f"--drain-seconds={self.drain_timeout}",
            *([] if needs_key else ["--open"]),
        ]


@dataclass(frozen=True)
class Stack:
    name: str
    servers: list[Server]
    gateway: GatewayContainer | None
    smoke_image: str | None
    health: HealthCheck
    load_timeout: int
    drain_timeout: int
    templates: Templates

    @property
    def images(self) -> list[Image]:
        """The gateway's is first, since Docker's old builder builds every stage before a target."""
        gateways = [self.gateway.image] if self.gateway else []
        return [*gateways, *(server.image for server in self.servers)]

    @property
    def dockerfile(self) -> str:
        return "\n".join(image.dockerfile for image in self.images)

    def smoke_command(self, host: str) -> list[str]:
        url = f"{host}:{PORTS['http']}"
        return ["tritongen", "smoke", "--url", url, "--wait", str(self.load_timeout)]

    def render(self, template: str, **variables: object) -> str:
        shared = {"stack": self, "ports": PORTS, "repository": REPOSITORY}
        return self.templates.render(f"stack/{template}", shared | variables)

    def notes(self) -> Iterator[str]:
        for server in self.servers:
            gpus = f"{server.gpus} GPU{'s' * (server.gpus > 1)}"
            yield f"{server.name}: {server.image.base} on {gpus}"
            yield from placement_warnings(server.placements)
        for image in self.images:
            if image.unpinned:
                yield (
                    f"warning: {image.name} gets the newest {', '.join(image.unpinned)} at each "
                    "build. Pin it with == in your requirements.txt.j2."
                )
        if any(each.on_pytorch for server in self.servers for each in server.placements):
            yield "note: tritongen's PyTorch runtime has not yet been run on TensorRT-LLM."


def plan_stack(options: StackOptions) -> Stack:
    repositories, templates = options.repositories, Templates(options.templates)
    deployed = [_deployments(repository) for repository in repositories]
    names = server_names(options.name, repositories)
    bases = _base_images(deployed, options.images)
    built = [
        images.server_image(name, base, repository, templates)
        for name, base, repository in zip(names, bases, repositories, strict=True)
    ]
    servers = [
        _server(repository, deployments, image, options.drain_timeout)
        for repository, deployments, image in zip(repositories, deployed, built, strict=True)
    ]
    name = stack_name(options.name, repositories)
    if options.smoke_image is not None:
        images.checked_reference("--smoke-image", options.smoke_image)
    return Stack(
        name=name,
        servers=servers,
        gateway=_gateway(f"{name}-gateway", servers, options, templates),
        smoke_image=options.smoke_image,
        health=HealthCheck(options.stall_timeout),
        load_timeout=options.load_timeout,
        drain_timeout=options.drain_timeout,
        templates=templates,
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


def _deployments(repository: Path) -> list[Deployed]:
    deployments = read_deployments(repository)
    if not deployments:
        raise InputError(
            f"no config in {repository} describes a deployment",
            "give the folder that `tritongen render` wrote.",
        )
    if any(each.release != deployments[0].release for each in deployments):
        listed = ", ".join(f"{d.placement.model} is for {d.release}" for d in deployments)
        raise InputError(
            f"one server has one TensorRT-LLM release, but {listed}",
            "build the engines with one release, or render them into separate repositories.",
        )
    for each in deployments:
        if each.engine.parameters.get("num_nodes", "1") != "1":
            raise InputError(
                f"{each.placement.model} spans several machines, and a container has one",
                "launch it with your cluster's MPI, or render again without --set num_nodes.",
            )
    return deployments


def _code_folder(descriptions: Sequence[Description]) -> str:
    """Each BLS model's version folder holds the health check."""
    return f"{descriptions[0].models['bls']}/1"


def _health_check(descriptions: Sequence[Description]) -> list[str]:
    folder = REPOSITORY / _code_folder(descriptions)
    return ["env", f"PYTHONPATH={folder}", "python3", "-m", "runtime.health_check"]


def _server(
    repository: Path, deployments: Sequence[Deployed], image: Image, drain_timeout: int
) -> Server:
    launch = Launch(
        Path(REPOSITORY),
        host="0.0.0.0",
        http_port=PORTS["http"],
        grpc_port=PORTS["grpc"],
        metrics_port=PORTS["metrics"],
    )
    descriptions = [each.description for each in deployments]
    images.rendered_file(repository, f"{_code_folder(descriptions)}/runtime/health_check.py")
    placements = placements_of([each.engine for each in deployments])
    triton = triton_command(_TRITON, launch, placements)
    cache = str(HOME / "huggingface") if any(each.downloads for each in deployments) else None
    mounts = mounts_of(repository, deployments)
    drain = shlex.join([*_health_check(descriptions), f"--drain={drain_timeout}"])
    environment = {"TRITONGEN_DRAIN": drain, **triton.environment}
    return Server(
        name=image.name,
        repository=repository,
        descriptions=descriptions,
        image=image,
        command=started(triton),
        environment=environment | ({"HF_HOME": cache} if cache else {}),
        placements=placements,
        mounts=mounts,
        hub_cache=cache,
        digest=fingerprint(mounts),
    )


def _gateway(
    name: str, servers: Sequence[Server], options: StackOptions, templates: Templates
) -> GatewayContainer | None:
    if not options.openai_port:
        return None
    base = images.GATEWAY_BASE if options.gateway_image is None else options.gateway_image
    images.checked_reference("--gateway-image", base)
    texts = (d for server in servers for d in server.descriptions if d.kind == "text")
    return GatewayContainer(
        image=images.gateway_image(name, base, servers[0].repository, templates),
        port=options.openai_port,
        workers=max((description.processes for description in texts), default=1),
        drain_timeout=options.drain_timeout,
        is_open=options.is_open,
    )


def _base_images(deployed: Sequence[Sequence[Deployed]], chosen: Sequence[str]) -> Sequence[str]:
    releases = [deployments[0].release for deployments in deployed]
    for image in chosen:
        images.checked_reference("--image", image)
    if len(chosen) == 1 and any(release != releases[0] for release in releases):
        raise InputError(
            "one image has one TensorRT-LLM release, but the repositories are for "
            + " and ".join(map(str, releases)),
            "give --image once for each repository, in their order.",
        )
    if chosen:
        return one_for_each("--image", chosen, len(releases))
    for release in (release for release in releases if not release.image):
        raise InputError(
            f"NVIDIA has no Triton image with TensorRT-LLM {release}",
            "give --image, an image of your own with Triton and exactly that release. Or build "
            f"and render for {NEWEST_KNOWN}, the newest release that has an image.",
        )
    return [str(release.image) for release in releases]
