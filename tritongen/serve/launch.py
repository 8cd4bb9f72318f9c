"""What to serve and where, and the command line that does it. `stack` uses the same one."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from tritongen.errors import InputError
from tritongen.formats.manifest import Manifest

NO_AUTO_COMPLETE = "--disable-auto-complete-config"


@dataclass(frozen=True)
class Launch:
    repository: Path
    rehearse: bool = False
    weights: str | None = None
    host: str = "127.0.0.1"
    http_port: int = 0
    """0 picks a free port."""
    grpc_port: int = 0
    metrics_port: int = 0
    backend: Path | None = None
    """A `model.py` to rehearse with in place of ours."""


@dataclass(frozen=True)
class Command:
    arguments: list[str]
    environment: dict[str, str]
    """What to add to the inherited one."""


@dataclass(frozen=True)
class Topology:
    """The engines that a server runs."""

    engines: tuple[tuple[str, int], ...] = ()
    """The name and world size of each instance of each `tensorrtllm` model."""
    spawns_workers: bool = False
    """Whether a model on the PyTorch runtime starts MPI workers of its own."""
    placed_on: frozenset[int] = frozenset()
    """The GPUs that the manifest puts ranks on."""

    @property
    def gpus(self) -> int:
        """How many the server must see. Ids count from 0, so a gap among them is counted too."""
        sizes = (size for _, size in self.engines)
        return max([*sizes, *(gpu + 1 for gpu in self.placed_on)], default=0)

    @classmethod
    def of(cls, manifest: Manifest) -> "Topology":
        for deployment in manifest.deployments:
            if deployment.rehearsal_only:
                raise InputError(
                    f"{deployment.models['engine']} was rendered without an engine, so this "
                    "repository is for rehearsal only",
                    "serve it with --rehearse, or render again with --engine or --engine-path.",
                )
        engines = tuple(
            (deployment.models["engine"], deployment.engine.decoder.world_size)
            for deployment in manifest.deployments
            if deployment.runtime == "engine"
            for _ in range(deployment.engine_instances)
        )
        return cls(
            engines,
            spawns_workers=any(d.runtime == "pytorch" for d in manifest.deployments),
            placed_on=frozenset(gpu for d in manifest.deployments for gpu in d.gpus),
        )


def triton_command(
    executable: str, launch: Launch, topology: Topology, shm_prefix: str = "rank"
) -> Command:
    """`launch.repository` is the path as the server sees it."""
    host = f"[{launch.host}]" if ":" in launch.host else launch.host

    def server(rank: int) -> list[str]:
        return [
            executable,
            f"--model-repository={launch.repository.as_posix()}",
            f"--http-address={launch.host}",
            f"--http-port={launch.http_port}",
            f"--grpc-address={host}",
            f"--grpc-port={launch.grpc_port}",
            f"--metrics-address={launch.host}",
            f"--metrics-port={launch.metrics_port}",
            f"--backend-config=python,shm-region-prefix-name={shm_prefix}{rank}_",
        ]

    # Without --oversubscribe, Open MPI pins a rank to one core, with all its Python models.
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
    engines = topology.engines
    if len(engines) > 1 or (engines and topology.spawns_workers):
        # The workers do all the GPU work, so Triton itself is kept from reserving memory there.
        pools = [f"--cuda-memory-pool-byte-size={gpu}:0" for gpu in range(topology.gpus)]
        pools += ["--pinned-memory-pool-byte-size=0", "--enable-peer-access=false"]
        arguments = [*mpirun, "-n", "1", *server(0), NO_AUTO_COMPLETE, *pools]
        return Command(arguments, {"TRTLLM_ORCHESTRATOR": "1"})
    if not engines or engines[0][1] == 1:
        return Command([*server(0), *([NO_AUTO_COMPLETE] if engines else [])], {})
    name, world_size = engines[0]
    arguments = [*mpirun, "-n", "1", *server(0), NO_AUTO_COMPLETE]
    for rank in range(1, world_size):
        # These ranks block while they load the engine, and so never open the ports.
        arguments += [":", "-n", "1", *server(rank), NO_AUTO_COMPLETE]
        arguments += ["--model-control-mode=explicit", f"--load-model={name}"]
    return Command(arguments, {})


def ascii_path(folder: Path, scratch: Path) -> Path:
    """`folder`, or a link to it in `scratch`: Triton's Python stub opens only ASCII paths."""
    if str(folder).isascii():
        return folder
    link = Path(tempfile.mkdtemp(dir=scratch), "link")
    link.symlink_to(folder)
    return link
