"""An echo backend whose faults a test switches on with files in the folder that GATES names."""

import os
import time
from pathlib import Path

from tests.support import echo_backend

GATES = Path(os.environ["GATES"])


def wait_while(gate):
    if (GATES / gate).exists():
        (GATES / f"{gate}.reached").touch()
    while (GATES / gate).exists():
        time.sleep(0.01)


class Gated(echo_backend.ScriptedContext):
    def prefill(self):
        if (GATES / "error").exists():
            raise RuntimeError("an illegal memory access was encountered")
        with (GATES / "jobs").open("a") as jobs:
            jobs.write(f"{self.job.max_tokens} ")
        wait_while("hang")
        return super().prefill()

    def step(self, tokens, parents):
        logits = super().step(tokens, parents)
        if self.job.max_tokens > 1000 and (GATES / "ramble").exists():
            (GATES / "ramble.reached").touch()
            time.sleep(0.05)
            self.position = 0
            return self.logits(len(tokens))
        return logits


class Network(echo_backend.EchoNetwork):
    def context(self, job):
        return Gated(job.prompt[1:], job, self.vocab_size)


class TritonPythonModel(echo_backend.TritonPythonModel):
    def network(self, role):
        (GATES / "pid").write_text(str(os.getpid()))
        wait_while("load")
        return Network(role.contract.vocab_size)

    def execute(self, requests):
        wait_while("admission")
        super().execute(requests)
