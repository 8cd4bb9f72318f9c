"""A backend that says the token ids in `script.json`, which a test writes beside the log."""

import json
import os
from pathlib import Path

from tests.support import echo_backend
from tritongen.runtime.settings import REHEARSAL_VARIABLE

SCRIPT = Path(os.environ[REHEARSAL_VARIABLE]).parents[2] / "script.json"


class Network(echo_backend.EchoNetwork):
    def context(self, job):
        if script := json.loads(SCRIPT.read_text()):
            return echo_backend.ScriptedContext(script, job, self.vocab_size)
        return super().context(job)


class TritonPythonModel(echo_backend.TritonPythonModel):
    def network(self, role):
        return Network(role.contract.vocab_size)
