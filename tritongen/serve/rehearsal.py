"""The command that serves a repository on the rehearsal backend."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tritongen.rehearsal.derivation import rehearsed_engines
from tritongen.rehearsal.download import download_weights
from tritongen.rehearsal.setup import find_triton, install
from tritongen.serve.launch import (
    NO_AUTO_COMPLETE,
    Launch,
    ServerCommand,
    ascii_path,
    triton_command,
)


def rehearsal_command(
    launch: Launch,
    scratch: Path,
    shm_prefix: str,
    progress: Callable[[str], None] = lambda line: None,
) -> ServerCommand:
    """Fills `scratch` with the backend folder that the command points to."""
    triton = find_triton(needs_torch=launch.backend is None)
    engines = rehearsed_engines(launch.repository, launch.weights)
    for name, rehearsed in engines.items():
        if launch.backend is None and not rehearsed.load_errors:
            download_weights(rehearsed.weights, rehearsed.revision, progress)
        adapters = {
            adapter: str(ascii_path(Path(folder), scratch))
            for adapter, folder in rehearsed.contract.adapters.items()
        }
        engines[name] = replace(
            rehearsed,
            contract=replace(rehearsed.contract, adapters=adapters),
            weights=str(ascii_path(Path(rehearsed.weights), scratch)),
        )
    installed = install(triton, engines, launch.backend, scratch)
    command = triton_command(str(installed.executable), launch, shm_prefix=shm_prefix)
    options = [f"--backend-directory={installed.backends}", "--exit-timeout-secs=5"]
    options += [NO_AUTO_COMPLETE] if engines else []
    return ServerCommand([*command.arguments, *options], installed.environment)
