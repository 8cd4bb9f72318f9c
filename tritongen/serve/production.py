"""The `tritonserver` on PATH, with the real backend."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from tritongen.errors import InputError
from tritongen.formats.manifest import read_manifest
from tritongen.serve.launch import (
    Launch,
    ServerCommand,
    placement_warnings,
    placements_of,
    triton_command,
)
from tritongen.triton.engine_models import engine_models


def production_command(
    launch: Launch, shm_prefix: str, warn: Callable[[str], None]
) -> ServerCommand:
    if launch.weights:
        raise InputError("--weights is for a rehearsal", "add --rehearse.")
    manifest = read_manifest(launch.repository)
    placements = placements_of([*engine_models(launch.repository, manifest)])
    for warning in placement_warnings(placements):
        warn(warning)
    executable = shutil.which("tritonserver")
    if executable is None:
        raise InputError(
            "tritonserver is not on PATH",
            "run this inside NVIDIA's Triton image (`tritongen stack compose` writes the files), "
            "or try the repository here with --rehearse.",
        )
    executable = str(Path(executable).absolute())
    command = triton_command(executable, launch, placements, shm_prefix, sys.executable)
    if "mpirun" in command.arguments and shutil.which("mpirun") is None:
        raise InputError("these engines need mpirun, which is not on PATH", "install Open MPI.")
    return command
