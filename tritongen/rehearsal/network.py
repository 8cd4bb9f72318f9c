"""What decoding needs of a neural network."""

from typing import Protocol

from tritongen.runtime.engine.producer import Job
from tritongen.runtime.inputs import Array


class Context(Protocol):
    """One sequence or set of beams, with its KV cache."""

    def prefill(self) -> Array:
        """Logits after the prompt's last token, or after each if the job wants them: [n, vocab]."""

    def step(self, tokens: list[int], parents: list[int]) -> Array:
        """Logits [beams, vocab] once beam i has become beam `parents[i]` plus `tokens[i]`."""


class Network(Protocol):
    def context(self, job: Job) -> Context: ...
