"""The model that Triton loads in place of the `tensorrtllm` backend."""

import os
from pathlib import Path

from tritongen.rehearsal.network import Network
from tritongen.rehearsal.scheduler import Scheduler
from tritongen.rehearsal.settings import Role
from tritongen.runtime import settings
from tritongen.runtime.engine.contract import Contract
from tritongen.runtime.engine.model import EngineModel
from tritongen.runtime.engine.producer import Producer


class TritonPythonModel(EngineModel):
    def open(self, args: dict[str, str]) -> tuple[Contract, Producer]:
        folder = Path(os.environ[settings.REHEARSAL_VARIABLE]).parent
        section = settings.read_section(folder, args["model_name"])
        role = Role(**{**section, "contract": Contract(**section["contract"])})
        if role.load_errors:
            raise ValueError("; ".join(role.load_errors))
        return role.contract, self.producer(role)

    def producer(self, role: Role) -> Producer:
        return Scheduler(self.network(role), role.max_batch_size, role.normalize_log_probs)

    def network(self, role: Role) -> Network:
        from .weights import Weights

        return Weights(role.weights, role.revision)
