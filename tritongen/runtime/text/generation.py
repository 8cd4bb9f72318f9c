"""One prompt in `tensorrt_llm_bls`: the engine's responses, turned into the client's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..inputs import Tensors, beams_of, column, scalar
from .stream import TextStream


@dataclass(frozen=True)
class Shape:
    """What the engine sends for this prompt, and what the client expects."""

    engine_streams: bool
    client_streams: bool
    sequences: int
    skip: int
    """How many tokens of an echoed prompt the engine puts first."""
    echo: str
    budget: int
    """The token count at which generation ends by length."""
    end_ids: frozenset[int]
    every_response: Tensors
    counts_output: bool


@dataclass
class _Sequence:
    streams: list[TextStream] = field(default_factory=list)
    unsent: list[list[str]] = field(default_factory=list)
    extras: Tensors = field(default_factory=dict)
    lengths: list[int] = field(default_factory=list)
    ended: list[bool] = field(default_factory=list)
    counted: int = 0
    done: bool = False


class Generation:
    def __init__(self, shape: Shape, new_stream: Callable[[], TextStream]) -> None:
        self._shape = shape
        self._new_stream = new_stream
        self._sequences = [_Sequence() for _ in range(shape.sequences)]

    @property
    def done(self) -> bool:
        return all(sequence.done for sequence in self._sequences)

    def take(self, response: Tensors) -> tuple[Tensors, bool] | None:
        """What to send for one engine response, if anything, and whether it ends a sequence."""
        sequence = self._sequences[scalar(response, "sequence_index", 0, 0)]
        if sequence.done:
            return None
        beams = beams_of(response)
        del response["output_ids"], response["sequence_length"]
        sequence.extras = response
        if not sequence.streams:
            self._begin(sequence, len(beams))
        for beam, ids in enumerate(beams):
            ids = ids[self._shape.skip :]
            if ids:
                sequence.lengths[beam] += len(ids)
                sequence.ended[beam] = ids[-1] in self._shape.end_ids
            if text := sequence.streams[beam].feed(ids):
                sequence.unsent[beam].append(text)
        if not self._shape.engine_streams or sequence.streams[0].stopped:
            return self._last(sequence), True
        if self._shape.client_streams and (sequence.unsent[0] or "generation_logits" in response):
            return self._unsent(sequence), False
        return None

    def finish(self) -> Iterator[Tensors]:
        """The last response of each sequence that ran until the engine ended."""
        for sequence in self._sequences:
            if not sequence.done:
                if not sequence.streams:
                    self._begin(sequence, 1)
                yield self._last(sequence)

    def _begin(self, sequence: _Sequence, beams: int) -> None:
        sequence.streams = [self._new_stream() for _ in range(beams)]
        sequence.unsent = [[self._shape.echo] if self._shape.echo else [] for _ in range(beams)]
        sequence.lengths, sequence.ended = [0] * beams, [False] * beams

    def _last(self, sequence: _Sequence) -> Tensors:
        sequence.done = True
        reasons = []
        for beam, stream in enumerate(sequence.streams):
            sequence.unsent[beam].append(stream.finish())
            cut_off = sequence.lengths[beam] >= self._shape.budget
            by_choice = stream.stopped or sequence.ended[beam] or not cut_off
            reasons.append(b"stop" if by_choice else b"length")
        return {**self._unsent(sequence), "finish_reason": np.array(reasons, np.object_)}

    def _unsent(self, sequence: _Sequence) -> Tensors:
        texts = ["".join(parts).encode() for parts in sequence.unsent]
        for parts in sequence.unsent:
            parts.clear()
        tensors = {
            "text_output": np.array(texts, np.object_),
            **sequence.extras,
            **self._shape.every_response,
        }
        # Streamed logits belong to their own tokens: they must not be repeated.
        sequence.extras.pop("generation_logits", None)
        if self._shape.counts_output:
            # The OpenAI frontend adds these up over a stream.
            total = sum(sequence.lengths)
            tensors["num_output_tokens"] = column([total - sequence.counted])
            sequence.counted = total
        return tensors
