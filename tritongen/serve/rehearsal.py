"""The command that serves a repository on the rehearsal backend."""

from dataclasses import replace
from pathlib import Path

from tritongen.formats.manifest import read_manifest
from tritongen.rehearsal.roles import role_of
from tritongen.rehearsal.setup import find_triton, install
from tritongen.serve.launch import (
    NO_AUTO_COMPLETE,
    Launch,
    ServerCommand,
    ascii_path,
    triton_command,
)
from tritongen.triton.engine_models import engine_models


def rehearsal_command(launch: Launch, scratch: Path, shm_prefix: str) -> ServerCommand:
    """Fills `scratch` with the backend folder that the command points to."""
    triton = find_triton(needs_torch=launch.backend is None)
    roles = {}
    for engine in engine_models(launch.repository, read_manifest(launch.repository)):
        role = role_of(engine, launch.weights)
        weights = ascii_path(Path(role.weights), scratch)
        roles[engine.folder.name] = replace(role, weights=str(weights))
    installed = install(triton, roles, launch.backend, scratch)
    command = triton_command(str(installed.executable), launch, shm_prefix=shm_prefix)
    options = [f"--backend-directory={installed.backends}", "--exit-timeout-secs=5"]
    options += [NO_AUTO_COMPLETE] if roles else []
    return ServerCommand([*command.arguments, *options], installed.environment)
