"""Driving an ensemble's steps one by one, to see the tokens behind the text."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritongen.smoke.clients.exchanges import Exchange, ModelRequest
from tritongen.smoke.models import ServedModel, Step
from tritongen.smoke.session import Session

END = -1
"""Stands for the end token, which the backend leaves out of its output."""
_PREPROCESSED = (
    "input_ids",
    "decoder_input_ids",
    "end_id",
    "pad_id",
    "stop_words_list",
    "bad_words_list",
)


class Refused(Exception):
    """A step would not be called directly, or not with this input. That alone is no fault."""


@dataclass(frozen=True)
class Token:
    id: int
    log_prob: float | None = None


@dataclass(frozen=True)
class Encoded:
    """What preprocessing hands to the engine, under the engine's names."""

    tensors: Mapping[str, list[int]]
    context_name: str
    """The input that generation continues: the decoder's, if there is an encoder."""
    exchange: Exchange

    @property
    def context(self) -> list[int]:
        return self.tensors.get(self.context_name) or self.tensors.get("pad_id", [0])

    def words(self, name: str) -> list[list[int]]:
        """A word list's token sequences. Its first row holds the ids, its second their ends."""
        flat = self.tensors.get(name, [])
        ends = [end for end in flat[len(flat) // 2 :] if end > 0]
        return [flat[start:end] for start, end in itertools.pairwise([0, *ends])]

    @property
    def end_id(self) -> int | None:
        return next((token for token in self.tensors.get("end_id", []) if token >= 0), None)


@dataclass(frozen=True)
class GeneratedTokens:
    tokens: list[Token]
    """Closed by END if the engine stopped before the limit."""
    exchange: Exchange
    echoed: int
    """How many of the reply's ids were the prompt's."""

    @property
    def ids(self) -> list[int]:
        return [token.id for token in self.tokens if token.id != END]


@dataclass(frozen=True)
class Pipeline:
    session: Session
    entry: ServedModel
    preprocessing: Step
    engine_step: Step
    postprocessing: Step | None

    @property
    def engine(self) -> ServedModel:
        return self.session.models[self.engine_step.model]

    def takes_prefix(self, prompt: Encoded, length: int) -> bool:
        limit = self.session.model.decoder_limit
        return self.session.may_feed_decoder and len(prompt.context) + length <= (limit or math.inf)

    def ids_of(self, text: str) -> list[int]:
        return self.encode(text).tensors["input_ids"]

    def encode(self, text: str | None, **fields: Any) -> Encoded:
        plain = {"text_input": text, "max_tokens": 1, "raw_text": text and True}
        given = self.entry.declared({**plain, **fields})
        exchange = self._call(self.preprocessing, given)
        made = {
            tensor: exchange.values(name) for name, tensor in self.preprocessing.outputs.items()
        }
        tensors = {
            name: _integers(made.get(self.engine_step.inputs.get(name, ""), []))
            for name in _PREPROCESSED
        }
        if not tensors["input_ids"]:
            raise Refused("preprocessing gave no input_ids")
        # The engine alone must not be sent a decoder prompt, which some preprocessors always make.
        context_name = "decoder_input_ids" if self.engine.has_encoder else "input_ids"
        return Encoded({name: ids for name, ids in tensors.items() if ids}, context_name, exchange)

    def generate(
        self,
        prompt: Encoded,
        count: int,
        prefix: Sequence[int] = (),
        banned: Sequence[int] = (),
        stop_words: bool = False,
        top_k: int | None = None,
    ) -> GeneratedTokens:
        """Up to `count` tokens after the prompt and `prefix`, none of them in `banned`."""
        if prefix and not self.takes_prefix(prompt, len(prefix)):
            raise Refused("the decoder is not known to take a prompt this long")
        if self.session.searches_beams:
            raise Refused("a greedy request could end the beam searches in progress")
        context = [*prompt.context, *prefix]
        fields: dict[str, Any] = {**prompt.tensors, prompt.context_name: context}
        if prompt.context_name == "input_ids":
            fields.pop("decoder_input_ids", None)
        else:
            fields["decoder_input_lengths"] = len(context)
        if not stop_words:
            fields.pop("stop_words_list", None)
        if top_k:
            fields["runtime_top_k"] = top_k
        if banned:
            fields["bad_words_list"] = [*banned, *range(1, len(banned) + 1)]
        fields |= {"input_lengths": len(fields["input_ids"]), "request_output_len": count}
        inputs = self.engine.declared({**fields, "return_log_probs": True})
        exchange = self._send(ModelRequest(self.engine, inputs))

        ids = [token for token in _integers(exchange.values("output_ids")) if token >= 0]
        ids = ids[: next(iter(_integers(exchange.values("sequence_length"))), None)]
        echoed = len(context) if ids[: len(context)] == context else 0
        ids = ids[echoed:]
        tokens = paired(ids, exchange.values("output_log_probs"))
        return GeneratedTokens([*tokens, Token(END)][:count], exchange, echoed)

    def repeats(self, generation: GeneratedTokens, count: int) -> bool:
        """Whether the same request gives the same first `count` tokens again."""
        again = self._send(generation.exchange.request).values("output_ids")
        before = generation.exchange.values("output_ids")
        echoed = generation.echoed
        return again[echoed : echoed + count] == before[echoed : echoed + count]

    def decode(self, ids: Sequence[int]) -> str:
        if self.postprocessing is None:
            raise Refused("the ensemble has no postprocessing step")
        made = {"output_ids": list(ids), "sequence_length": [len(ids)]}
        # As the only and last response of a stream, where postprocessing tells streams apart.
        made |= {"arrival_time_ns": [0], "last_token_time_ns": [1]}
        given = {
            tensor: made[name] for name, tensor in self.engine_step.outputs.items() if name in made
        }
        exchange = self._call(self.postprocessing, given)
        names = [
            name for name, tensor in self.postprocessing.outputs.items() if tensor == "text_output"
        ]
        return "".join(str(text) for name in names for text in exchange.values(name))

    def _call(self, step: Step, given: Mapping[str, Any]) -> Exchange:
        inputs = {name: given[tensor] for name, tensor in step.inputs.items() if tensor in given}
        model = self.session.models[step.model]
        return self._send(ModelRequest(model, model.declared(inputs)))

    def _send(self, request: ModelRequest) -> Exchange:
        exchange = self.session.send(request)
        if exchange.failure:
            raise Refused(exchange.failure.text)
        return exchange


def pipeline(session: Session) -> Pipeline | None:
    """The model's own steps or, for an orchestrating model, those of an ensemble on its engine."""
    engine = session.engine
    if engine is None or session.model.kind != "text":
        return None
    if description := session.model.description:
        # Its ensemble may have the BLS as its only step, but a tensor has one name throughout.
        names = [description.models[role] for role in ("preprocessing", "engine", "postprocessing")]
        if not all(name in session.models for name in names):
            return None
        first, middle, last = (_unmapped(session.models[name]) for name in names)
        return Pipeline(session, session.model, first, middle, last)
    for ensemble in [session.model] if session.model.steps else session.models.values():
        steps = [step for step in ensemble.steps if step.model in session.models]
        for engine_step in (step for step in steps if step.model == engine.name):
            ids_in, ids_out = (
                engine_step.inputs.get("input_ids"),
                engine_step.outputs.get("output_ids"),
            )
            before = next((step for step in steps if ids_in in step.outputs.values()), None)
            after = next((step for step in steps if ids_out in step.inputs.values()), None)
            if before and "text_input" in before.inputs.values():
                return Pipeline(session, ensemble, before, engine_step, after)
    return None


def _unmapped(model: ServedModel) -> Step:
    return Step(model.name, {n: n for n in model.inputs}, {n: n for n in model.outputs})


def paired(ids: Sequence[int], log_probs: Sequence[Any]) -> list[Token]:
    padded = [*log_probs, *[None] * len(ids)]
    return [Token(token, _usable(p)) for token, p in zip(ids, padded, strict=False)]


def holds(ids: Sequence[int], part: Sequence[int]) -> bool:
    return any(ids[start : start + len(part)] == part for start in range(len(ids)))


def _integers(values: list[Any]) -> list[int]:
    return [value for value in values if isinstance(value, int)]


def _usable(log_prob: Any) -> float | None:
    """Normalised greedy log-probs, and the stand-ins of old releases, are all zero."""
    if isinstance(log_prob, float) and math.isfinite(log_prob) and log_prob < 0:
        return log_prob
    return None
