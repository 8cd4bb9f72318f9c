"""One engine request of `tensorrt_llm_bls`: its responses, turned into the client's."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..inputs import Array, Tensors, beams_of, column, padded
from .chat_stream import ChatStream
from .review import Review
from .stream import TextStream
from .token_log import TokenLog

_LOGITS = ("context_logits", "generation_logits")


@dataclass(frozen=True)
class ResponsePlan:
    """What the engine sends for this prompt, and what the client expects."""

    engine_streams: bool
    client_streams: bool
    shares_chunks: bool
    """Whether tokens that arrive together leave as one chunk."""
    beams: int
    skip: int
    """How many tokens of an echoed prompt the engine puts first."""
    echo: list[int]
    budget: int
    """The token count at which generation ends by length."""
    end_ids: frozenset[int]
    every_response: Tensors
    counts_output: bool
    logs_tokens: bool = False
    returns_ids: bool = False
    withheld: tuple[str, ...] = ()
    """Outputs of the engine that the client did not ask for."""


@dataclass
class _Beam:
    stream: TextStream
    log: TokenLog | None
    unsent_ids: list[int]
    unsent: list[str] = field(default_factory=list)
    sent: list[str] = field(default_factory=list)
    ends_in_end_token: bool = False


class Generation:
    def __init__(
        self, plan: ResponsePlan, new_stream: Callable[[], TextStream], review: Review
    ) -> None:
        self._plan = plan
        self._new_stream = new_stream
        self._review = review
        self._beams = [self._new_beam()]
        self._extras: Tensors = {}
        self._counted = self._counted_thoughts = 0

    @property
    def stopped(self) -> bool:
        """Whether the reply is complete, so that the engine need not go on."""
        return self._plan.engine_streams and self._beams[0].stream.stopped

    def take(self, responses: list[Tensors]) -> Iterator[Tensors]:
        """What to send for responses that arrived together."""
        for response in responses:
            if self.stopped:
                return
            beams = beams_of(response)
            del response["output_ids"], response["sequence_length"]
            # Log-probs and metrics cover the whole sequence so far, so only the newest are kept.
            self._extras |= response
            self._beams += [self._new_beam() for _ in beams[len(self._beams) :]]
            for beam, ids in zip(self._beams, beams, strict=True):
                self._feed(beam, ids)
            if "generation_logits" in response or not self._plan.shares_chunks:
                yield from self._streamed()
        yield from self._streamed()

    def take_tokens(self, ids: list[int]) -> Iterator[Tensors]:
        """`take`, where there is one beam and no other output."""
        self._feed(self._beams[0], ids)
        return self._streamed()

    def finish(self) -> Tensors:
        """The last response. It raises for a reply that does not fit its guide."""
        reasons = []
        for beam in self._beams:
            stream = beam.stream
            cut_off = stream.tokens >= self._plan.budget and not beam.ends_in_end_token
            beam.unsent.append(stream.finish(cut_off))
            called = isinstance(stream, ChatStream) and stream.has_called
            ended = b"tool_calls" if called else b"stop"
            reasons.append(b"length" if cut_off and not stream.stopped else ended)
        tensors = self._unsent()
        if reasons == [b"stop"]:
            self._review.answer("".join(self._beams[0].sent))
        if self._plan.echo:
            vocabulary = self._beams[0].stream.vocabulary
            echo = self._review.text(vocabulary.decode(self._plan.echo, opens_text=True))
            tensors["text_output"] = _strings([echo + "".join(b.sent) for b in self._beams])
        return {**tensors, "finish_reason": np.array(reasons, np.object_)}

    def _new_beam(self) -> _Beam:
        stream = self._new_stream()
        return _Beam(
            stream, TokenLog(stream) if self._plan.logs_tokens else None, [*self._plan.echo]
        )

    def _feed(self, beam: _Beam, sent: list[int]) -> None:
        if not (ids := sent[self._plan.skip :]):
            return
        beam.ends_in_end_token, before = ids[-1] in self._plan.end_ids, beam.stream.tokens
        if text := (beam.log or beam.stream).feed(ids):
            beam.unsent.append(text)
        if self._plan.returns_ids:
            beam.unsent_ids += ids[: beam.stream.tokens - before]

    def _streamed(self) -> Iterator[Tensors]:
        if self._plan.client_streams and self._plan.engine_streams and not self.stopped:
            beam = self._beams[0]
            stream = beam.stream
            if (
                beam.unsent
                or beam.unsent_ids
                or "generation_logits" in self._extras
                or (isinstance(stream, ChatStream) and (stream.thoughts or stream.calls))
            ):
                yield self._unsent()

    def _unsent(self) -> Tensors:
        for beam in self._beams:
            beam.sent.append(self._review.text("".join(beam.unsent)))
            beam.unsent.clear()
        texts = _strings([beam.sent[-1] for beam in self._beams])
        tensors = {"text_output": texts, **self._extras, **self._plan.every_response}
        if isinstance(self._beams[0].stream, ChatStream):
            tensors |= self._thoughts_and_calls()
        if self._plan.logs_tokens:
            [log_probs] = self._extras.get("output_log_probs", [[[]] * len(self._beams)])
            logs = [b.log.take(log_probs[at]) for at, b in enumerate(self._beams) if b.log]
            tensors["token_log_probs"] = np.array(logs, np.object_)
        if self._plan.returns_ids:
            rows = [beam.unsent_ids for beam in self._beams]
            tensors["output_ids"] = padded(rows, -1)[np.newaxis]
            tensors["sequence_length"] = np.array([list(map(len, rows))], np.int32)
            for ids in rows:
                ids.clear()
        if self._plan.counts_output:
            # The OpenAI frontend adds these up over a stream.
            total = sum(beam.stream.tokens for beam in self._beams)
            tensors["num_output_tokens"] = column([total - self._counted])
            self._counted = total
        if self._extras:
            for name in self._plan.withheld:
                tensors.pop(name, None)
            # Streamed logits belong to their own tokens: they must not be repeated.
            for name in _LOGITS:
                self._extras.pop(name, None)
        return tensors

    def _thoughts_and_calls(self) -> Tensors:
        streams = [beam.stream for beam in self._beams if isinstance(beam.stream, ChatStream)]
        tensors, review = {}, self._review
        if any(stream.thoughts for stream in streams):
            tensors["reasoning_output"] = _strings(
                [review.text("".join(s.thoughts)) for s in streams]
            )
        if any(stream.calls for stream in streams):
            calls = [json.dumps(list(map(review.call, stream.calls))) for stream in streams]
            tensors["tool_calls"] = _strings(calls)
        total = sum(stream.thought_tokens for stream in streams)
        if self._plan.counts_output and total > self._counted_thoughts:
            tensors["num_reasoning_tokens"] = column([total - self._counted_thoughts])
            self._counted_thoughts = total
        for stream in streams:
            stream.thoughts.clear()
            stream.calls.clear()
        return tensors


def _strings(texts: list[str]) -> Array:
    return np.array([text.encode() for text in texts], np.object_)
