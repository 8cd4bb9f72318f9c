"""The `tritonserver` on PATH, with the real backend."""

import shutil
from pathlib import Path

from tritongen.errors import InputError
from tritongen.formats.manifest import read_manifest
from tritongen.serve.launch import Launch, ServerCommand, placements_of, triton_command
from tritongen.triton.engine_models import EngineModel, engine_models
from tritongen.trtllm.placement import Placement


def production_command(launch: Launch, shm_prefix: str) -> ServerCommand:
    if launch.weights:
        raise InputError("--weights is for a rehearsal", "add --rehearse.")
    manifest = read_manifest(launch.repository)
    placements = placements_of(manifest) if manifest else []
    placements += map(
        _placement, (m for m in engine_models(launch.repository, manifest) if not m.deployment)
    )
    executable = shutil.which("tritonserver")
    if executable is None:
        raise InputError(
            "tritonserver is not on PATH",
            "run this inside NVIDIA's Triton image (`tritongen stack compose` writes the files), "
            "or try the repository here with --rehearse.",
        )
    command = triton_command(str(Path(executable).absolute()), launch, placements, shm_prefix)
    if shutil.which(command.arguments[0]) is None:
        raise InputError("these engines need mpirun, which is not on PATH", "install Open MPI.")
    return command


def _placement(model: EngineModel) -> Placement:
    """For a model that tritongen did not render."""
    engine = model.find_engine()
    return Placement(
        model.folder.name,
        world_size=engine.decoder.world_size if engine else 1,
        instances=model.instances,
        device_ids=model.parameters.get("gpu_device_ids", ""),
        has_encoder=bool(engine and engine.encoder),
    )
