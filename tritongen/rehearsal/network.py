"""What decoding needs of a neural network."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from tritongen.runtime.engine.producer import Job
from tritongen.runtime.inputs import Array


class Context(Protocol):
    """One sequence or set of beams, with its KV cache."""

    def prefill(self) -> Array:
        """Logits after the prompt's last token, or after each if the job wants them: [n, vocab]."""

    def step(self, tokens: list[int], parents: list[int]) -> Array:
        """Logits [beams, vocab] once beam i has become beam `parents[i]` plus `tokens[i]`."""


@dataclass(frozen=True)
class Feed:
    """What one context is given in an iteration. Without tokens, that is its prompt."""

    context: Any
    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)

    def run_alone(self) -> Array:
        context: Context = self.context
        return context.step(self.tokens, self.parents) if self.tokens else context.prefill()


class Network(Protocol):
    def context(self, job: Job) -> Context: ...


@runtime_checkable
class BatchingNetwork(Network, Protocol):
    def run_together(self, feeds: Sequence[Feed]) -> list[Array]:
        """The logits that `run_alone` would give for each."""
