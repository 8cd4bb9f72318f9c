"""A rehearsal backend without torch, which loads at once. It says the prompt back, then ends.

A request that has no end token hears the prompt again and again. Only the network is scripted:
tensors, sampling, beams and word lists are the product's.
"""

import os
import time
from pathlib import Path

import numpy as np

from tritongen.rehearsal import backend
from tritongen.runtime.settings import REHEARSAL_VARIABLE

_SPECIAL_IDS = 3  # Of the synthetic tokenizers, and of SmolLM2's and T5's.


class ScriptedContext:
    """A context that makes each token of `script` in turn by far the likeliest."""

    def __init__(self, script, job, vocab_size):
        self.script, self.job, self.vocab_size = script, job, vocab_size
        self.position = 0

    def prefill(self):
        return self.logits(len(self.job.prompt) if self.job.wants_context_logits else 1)

    def step(self, tokens, parents):
        self.position += 1
        return self.logits(len(tokens))

    def logits(self, rows):
        if self.position < len(self.script) or self.job.end_id is None:
            token = self.script[self.position % len(self.script)]
        else:
            token = self.job.end_id
        logits = np.tile(np.linspace(1, 0, self.vocab_size, dtype=np.float32), (rows, 1))
        logits[:, :20] = 0  # So that the runner-up is no special token.
        logits[:, token] = 12
        return logits


class Paced(ScriptedContext):
    """An endless job, which leaves a mark for each token so that a test can see it stop."""

    def step(self, tokens, parents):
        time.sleep(0.002)
        with Path(os.environ[REHEARSAL_VARIABLE]).parents[2].joinpath("steps").open("a") as marks:
            marks.write(".")
        return super().step(tokens, parents)


class EchoNetwork:
    def __init__(self, vocab_size):
        self.vocab_size = vocab_size

    def context(self, job):
        source = job.prompt if job.encoder_input is None else job.encoder_input.tolist()
        script = [token for token in source if token >= _SPECIAL_IDS] or [job.end_id]
        kind = Paced if job.end_id is None and job.max_tokens > 1000 else ScriptedContext
        return kind(script, job, self.vocab_size)


class TritonPythonModel(backend.TritonPythonModel):
    def network(self, role):
        return EchoNetwork(role.contract.vocab_size)
