"""One prompt in `tensorrt_llm_bls`: the engine's responses, turned into the client's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..inputs import Tensors, beams_of, column, scalar
from .stream import TextStream
from .token_log import TokenLog

Chunk = tuple[Tensors, bool]
"""A response for the client, and whether it is the last of its sequence."""

_LOGITS = ("context_logits", "generation_logits")


@dataclass(frozen=True)
class ResponsePlan:
    """What the engine sends for this prompt, and what the client expects."""

    engine_streams: bool
    client_streams: bool
    shares_chunks: bool
    """Whether tokens that arrive together leave as one chunk."""
    beams: int
    sequences: int
    skip: int
    """How many tokens of an echoed prompt the engine puts first."""
    echo: str
    budget: int
    """The token count at which generation ends by length."""
    end_ids: frozenset[int]
    every_response: Tensors
    counts_output: bool
    logs_tokens: bool = False
    withheld: tuple[str, ...] = ()
    """Outputs of the engine that the client did not ask for."""


@dataclass
class _Beam:
    stream: TextStream
    unsent: list[str]
    log: TokenLog | None
    ends_in_end_token: bool = False


@dataclass
class _Sequence:
    beams: list[_Beam] = field(default_factory=list)
    extras: Tensors = field(default_factory=dict)
    counted: int = 0
    done: bool = False


class Generation:
    def __init__(self, plan: ResponsePlan, new_stream: Callable[[], TextStream]) -> None:
        self._plan = plan
        self._new_stream = new_stream
        self._sequences = [_Sequence() for _ in range(plan.sequences)]

    @property
    def done(self) -> bool:
        return all(sequence.done for sequence in self._sequences)

    def take(self, responses: list[Tensors]) -> Iterator[Chunk]:
        """What to send for responses that arrived together."""
        for response in responses:
            sequence = self._sequences[scalar(response, "sequence_index", 0, 0)]
            beams = beams_of(response)
            del response["output_ids"], response["sequence_length"]
            # Log-probs and metrics cover the whole sequence so far, so only the newest are kept.
            sequence.extras |= response
            yield from self._advance(sequence, beams)
            if "generation_logits" in response or not self._plan.shares_chunks:
                yield from self._streamed(sequence)
        for sequence in self._sequences:
            yield from self._streamed(sequence)

    def take_tokens(self, ids: list[int]) -> Iterator[Chunk]:
        """`take`, where there is one sequence of one beam, and no other output."""
        [sequence] = self._sequences
        if ids:
            yield from self._advance(sequence, [ids])
            yield from self._streamed(sequence)

    def finish(self) -> Iterator[Tensors]:
        """The last response of each sequence that ran until the engine ended."""
        for sequence in self._sequences:
            if not sequence.done:
                sequence.beams = sequence.beams or [self._new_beam()]
                yield self._last(sequence)

    def _advance(self, sequence: _Sequence, beams: list[list[int]]) -> Iterator[Chunk]:
        if sequence.done:
            return
        sequence.beams = sequence.beams or [self._new_beam() for _ in beams]
        for beam, sent in zip(sequence.beams, beams, strict=True):
            if ids := sent[self._plan.skip :]:
                beam.ends_in_end_token = ids[-1] in self._plan.end_ids
            if text := (beam.log or beam.stream).feed(ids):
                beam.unsent.append(text)
        if not self._plan.engine_streams or sequence.beams[0].stream.stopped:
            yield self._last(sequence), True

    def _streamed(self, sequence: _Sequence) -> Iterator[Chunk]:
        has_output = any(b.unsent for b in sequence.beams) or "generation_logits" in sequence.extras
        if self._plan.client_streams and has_output and not sequence.done:
            yield self._unsent(sequence), False

    def _new_beam(self) -> _Beam:
        stream, echo = self._new_stream(), self._plan.echo
        return _Beam(
            stream, [echo] if echo else [], TokenLog(stream) if self._plan.logs_tokens else None
        )

    def _last(self, sequence: _Sequence) -> Tensors:
        sequence.done = True
        reasons = []
        for beam in sequence.beams:
            beam.unsent.append(beam.stream.finish())
            cut_off = beam.stream.tokens >= self._plan.budget
            stopped = beam.stream.stopped or beam.ends_in_end_token or not cut_off
            reasons.append(b"stop" if stopped else b"length")
        return {**self._unsent(sequence), "finish_reason": np.array(reasons, np.object_)}

    def _unsent(self, sequence: _Sequence) -> Tensors:
        texts = ["".join(beam.unsent).encode() for beam in sequence.beams]
        for beam in sequence.beams:
            beam.unsent.clear()
        tensors = {
            "text_output": np.array(texts, np.object_),
            **sequence.extras,
            **self._plan.every_response,
        }
        if self._plan.logs_tokens:
            [log_probs] = sequence.extras.get("output_log_probs", [[[]] * len(sequence.beams)])
            logs = [b.log.take(log_probs[at]) for at, b in enumerate(sequence.beams) if b.log]
            tensors["token_log_probs"] = np.array(logs, np.object_)
        for name in self._plan.withheld:
            tensors.pop(name, None)
        # Streamed logits belong to their own tokens: they must not be repeated.
        for name in _LOGITS:
            sequence.extras.pop(name, None)
        if self._plan.counts_output:
            # The OpenAI frontend adds these up over a stream.
            total = sum(beam.stream.tokens for beam in sequence.beams)
            tensors["num_output_tokens"] = column([total - sequence.counted])
            sequence.counted = total
        return tensors
