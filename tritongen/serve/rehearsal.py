"""The command that serves a repository on the rehearsal backend."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tritongen.rehearsal.download import download_weights
from tritongen.rehearsal.roles import roles_in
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
    roles = roles_in(launch.repository, launch.weights)
    for name, role in roles.items():
        if launch.backend is None and not role.load_errors:
            download_weights(role.weights, role.revision, progress)
        roles[name] = replace(role, weights=str(ascii_path(Path(role.weights), scratch)))
    installed = install(triton, roles, launch.backend, scratch)
    command = triton_command(str(installed.executable), launch, shm_prefix=shm_prefix)
    options = [f"--backend-directory={installed.backends}", "--exit-timeout-secs=5"]
    options += [NO_AUTO_COMPLETE] if roles else []
    return ServerCommand([*command.arguments, *options], installed.environment)
