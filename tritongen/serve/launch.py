"""What to serve and where, and the command line that does it. `stack` uses the same one."""

import ipaddress
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.errors import InputError
from tritongen.triton.engine_models import ConfiguredEngine
from tritongen.trtllm.placement import Placement, conflicts, gpu_count, needs_orchestrator

NO_AUTO_COMPLETE = "--disable-auto-complete-config"
LOOPBACK = "127.0.0.1"

# Every supported image has these flags. start.sh adds the key.
_RESTRICTED = [
    f"--{flag}=logging,trace,shared-memory:admin-key="
    for flag in ("http-restricted-api", "grpc-restricted-protocol")
]


@dataclass(frozen=True)
class Launch:
    repository: Path
    rehearse: bool = False
    weights: str | None = None
    host: str = LOOPBACK
    http_port: int = 0
    """0 picks a free port."""
    grpc_port: int = 0
    metrics_port: int = 0
    backend: Path | None = None
    """A `model.py` to rehearse with in place of ours."""


@dataclass(frozen=True)
class ServerCommand:
    arguments: list[str]
    environment: dict[str, str]
    """What to add to the inherited one."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def triton_host(host: str, chosen: str | None, has_gateway: bool) -> str:
    """Triton asks for no key, so behind a gateway it stays on loopback unless it is moved."""
    return chosen or (LOOPBACK if has_gateway and not is_loopback(host) else host)


def placements_of(engines: Sequence[ConfiguredEngine]) -> list[Placement]:
    """Where these engines would run on GPUs."""
    for engine in engines:
        if engine.rehearsal_only:
            raise InputError(
                f"{engine.folder} was rendered without an engine, so it is for rehearsal only",
                "run `tritongen serve --rehearse`, or render again with --engine or --engine-path.",
            )
    return [engine.placement for engine in engines]


def placement_warnings(placements: Sequence[Placement]) -> list[str]:
    """`render` refuses these, but earlier versions did not, and `--allow` overrides it."""
    return [
        f"warning: this cannot work on a GPU: {conflict.message}\n  fix: {conflict.fix}"
        for conflict in conflicts(placements)
    ]


def triton_command(
    executable: str,
    launch: Launch,
    placements: Sequence[Placement] = (),
    shm_prefix: str = "rank",
    python: str = "python3",
) -> ServerCommand:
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
            *([] if is_loopback(launch.host) else _RESTRICTED),
        ]

    mpirun = [python, "-I", "-c", _script("mpirun.py")]
    # Without --oversubscribe, Open MPI pins a rank to one core, with all its Python models.
    mpirun += ["mpirun", "--allow-run-as-root", "--oversubscribe"]
    if needs_orchestrator(placements):
        # The workers do all the GPU work, so Triton itself is kept from reserving memory there.
        pools = [f"--cuda-memory-pool-byte-size={gpu}:0" for gpu in range(gpu_count(placements))]
        pools += ["--pinned-memory-pool-byte-size=0", "--enable-peer-access=false"]
        arguments = [*mpirun, "-n", "1", *server(0), NO_AUTO_COMPLETE, *pools]
        return ServerCommand(arguments, {"TRTLLM_ORCHESTRATOR": "1"})
    engine = next((each for each in placements if not each.on_pytorch), None)
    if not engine or engine.world_size == 1:
        return ServerCommand([*server(0), *([NO_AUTO_COMPLETE] if engine else [])], {})
    arguments = [*mpirun, "-n", "1", *server(0), NO_AUTO_COMPLETE]
    for rank in range(1, engine.world_size):
        # These ranks block while they load the engine, and so never open the ports.
        arguments += [":", "-n", "1", *server(rank), NO_AUTO_COMPLETE]
        arguments += ["--model-control-mode=explicit", f"--load-model={engine.model}"]
    return ServerCommand(arguments, {})


def started(command: ServerCommand) -> list[str]:
    """The whole command line: start.sh sets the limits and the admin key, then runs `command`."""
    return ["/bin/sh", "-c", _script("start.sh"), "sh", *command.arguments]


def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def ascii_path(folder: Path, scratch: Path) -> Path:
    """`folder`, or a link to it in `scratch`: Triton's Python stub opens only ASCII paths."""
    if str(folder).isascii():
        return folder
    link = Path(tempfile.mkdtemp(dir=scratch), "link")
    link.symlink_to(folder)
    return link
