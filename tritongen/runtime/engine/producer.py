"""The interface between tensor handling and whatever produces the tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..inputs import Array
from ..wordlists import Word


@dataclass(frozen=True)
class Guide:
    """What the output must match."""

    kind: str
    """One of `GUIDE_TYPES`."""
    text: str = ""


@dataclass(frozen=True)
class Job:
    """One row of a request, validated."""

    prompt: list[int]
    """The decoder's tokens."""
    max_tokens: int
    encoder_input: Array | None = None
    """Token ids, features as [frames, mels], or a waveform of floats."""
    end_id: int | None = None
    stop_words: Sequence[Word] = ()
    bad_words: Sequence[Word] = ()
    bias: Array | None = None
    guide: Guide | None = None
    adapter: str = ""
    """One of the contract's adapters, or empty for the base model."""
    beam_width: int = 1
    sequences: int = 1
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 0.0
    length_penalty: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    min_tokens: int = 1
    seed: int | None = None
    streaming: bool = False
    wants_log_probs: bool = False
    wants_context_logits: bool = False
    wants_generation_logits: bool = False

    @property
    def greedy(self) -> bool:
        """Without top-k or top-p the backend does not sample, whatever the temperature."""
        return self.top_k == 1 or self.temperature == 0 or not (self.top_k or self.top_p)

    def seed_of(self, sequence: int) -> int:
        """As the executor seeds the sequences of a request. Without a seed it starts from 0."""
        return ((self.seed or 0) + sequence) % 2**64

    @property
    def responders(self) -> int:
        """How many sequences report on their own. Beams report together."""
        return self.sequences if self.beam_width == 1 else 1


@dataclass
class Beam:
    """All that was generated so far: without the end token, with a matched stop word."""

    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    logits: list[Array] = field(default_factory=list)


@dataclass(frozen=True)
class Progress:
    beams: Sequence[Beam]
    done: bool
    sequence: int = 0
    context_logits: Array | None = None
    cancelled: bool = False
    """Done because the job was cancelled, not because the sequence ended."""


Listener = Callable[[Progress | Exception], None]
Cancel = Callable[[], None]


class Producer(Protocol):
    def start(self, job: Job, listen: Listener) -> Cancel:
        """Returns at once. Even if cancelled, each sequence ends `done` or with an error."""

    def close(self) -> None: ...
