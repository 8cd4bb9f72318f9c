"""The `tritonserver` on PATH, with the real backend."""

import shutil
from dataclasses import replace

from tritongen.errors import InputError
from tritongen.formats.manifest import read_manifest
from tritongen.serve.launch import Command, Launch, Topology, triton_command
from tritongen.triton.engine_models import engine_models


def production_command(launch: Launch, shm_prefix: str) -> Command:
    if launch.weights:
        raise InputError("--weights is for a rehearsal", "add --rehearse.")
    manifest = read_manifest(launch.repository)
    topology = Topology.of(manifest) if manifest else Topology()
    for model in engine_models(launch.repository, manifest):
        if model.deployment is None:
            engine = model.find_engine()
            entry = (model.folder.name, engine.decoder.world_size if engine else 1)
            topology = replace(topology, engines=topology.engines + (entry,) * model.instances)
    executable = shutil.which("tritonserver")
    if executable is None:
        raise InputError(
            "tritonserver is not on PATH",
            "run this inside NVIDIA's Triton image (`tritongen stack compose` writes the files), "
            "or try the repository here with --rehearse.",
        )
    command = triton_command(executable, launch, topology, shm_prefix)
    if shutil.which(command.arguments[0]) is None:
        raise InputError("these engines need mpirun, which is not on PATH", "install Open MPI.")
    return command
