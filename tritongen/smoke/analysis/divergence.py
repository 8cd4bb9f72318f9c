"""Telling a near tie from a real disagreement, where two greedy generations diverge.

Rounding, batching and kernels all move logits a little, so healthy generations diverge wherever
the two best tokens are close. Only the first differing token is judged: all after it follows.
"""

import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from tritongen.smoke.analysis.tokens import END, Encoded, GeneratedTokens, Pipeline, Refused, Token
from tritongen.smoke.prompts import ProbePrompt

# How much a divergence counts. Evidence of FAULT in all is a failure, and of CLEAR a warning.
TIE = 0.0
UNKNOWN = 0.5
SUSPICIOUS = 0.7
CLEAR = 1.0
FAULT = 2.0

# Shifts of the logits, in nats. Half precision moves them by a few tenths.
_SMALL_SHIFT = 0.5
_CLEAR_SHIFT = 2.0
_HUGE_SHIFT = 4.0
_LIKELY = math.log(0.25)
_RUNNERS_UP = 3
T = TypeVar("T")
EARLY = 3
"""A divergence within this many tokens or words is early."""


def first_difference(
    left: Sequence[T],
    right: Sequence[T],
    *,
    to_the_end: bool = False,
    differ: Callable[[T, T], object] = operator.ne,
) -> int | None:
    """Where two generations part. Only with `to_the_end` does the shorter one's end count."""
    for index, pair in enumerate(zip(left, right, strict=False)):
        if differ(*pair):
            return index
    return min(len(left), len(right)) if to_the_end and len(left) != len(right) else None


def tokens_differ(one: Token, other: Token) -> bool:
    """In their ids, or in log-probs that rounding cannot explain."""
    return one.id != other.id or bool(weight_of_shift(shift(one, other)))


def shift(one: Token, other: Token) -> float | None:
    """The least that logits must have moved for one run to give `one` and another `other`."""
    known = [token.log_prob for token in (one, other) if token.log_prob is not None]
    moved = abs(known[0] - known[1]) if len(known) == 2 else None
    if one.id == other.id or not known:
        return moved
    # A token of probability p leads every other by at least log(p / (1 - p)).
    leads = sum(max(0.0, p - math.log(-math.expm1(p))) for p in known)
    return max(leads, moved or 0.0)


def weight_of_shift(moved: float | None) -> float:
    if moved is None or moved < _CLEAR_SHIFT:
        return 0.0
    return FAULT if moved >= _HUGE_SHIFT else CLEAR


def weigh(
    pipeline: Pipeline,
    prompt: ProbePrompt,
    prefix: Sequence[int],
    tokens: tuple[Token, Token],
    run: GeneratedTokens,
    index: int,
) -> float:
    """How much it counts that, after `prefix`, the engine gives the first of `tokens` and another
    run gave the second. One of them is at `index` in `run`."""
    encoded, (chosen, rival) = pipeline.encode(prompt.text), tokens
    recurs = partial(pipeline.repeats, run, index + 1)
    weight = _by_margin(pipeline, encoded, prefix, tokens, recurs, index < EARLY)
    if weight < SUSPICIOUS and prompt.continuation and None in (chosen.log_prob, rival.log_prob):
        # A model is sure of an obvious continuation, even where nothing shows its margins.
        obvious = pipeline.encode(prompt.text + prompt.continuation).context[len(encoded.context) :]
        if obvious[: len(prefix) + 1] in ([*prefix, chosen.id], [*prefix, rival.id]):
            return SUSPICIOUS
    return weight


def _by_margin(
    pipeline: Pipeline,
    prompt: Encoded,
    prefix: Sequence[int],
    tokens: tuple[Token, Token],
    recurs: Callable[[], bool],
    is_early: bool,
) -> float:
    """Without telling log-probs, banning the engine's choices shows its runners-up."""
    chosen, rival = tokens
    if chosen.log_prob is None and "runtime_top_k" in pipeline.engine.inputs:
        # Normalised log-probs are zero for one candidate. For two, they give the margin.
        with contextlib.suppress(Refused):
            sampled = pipeline.generate(prompt, 1, prefix, top_k=2).tokens[0]
            if sampled.id == rival.id and (sampled.log_prob or -math.inf) > _LIKELY:
                return TIE
            chosen = sampled if sampled.id == chosen.id else chosen
    moved = shift(chosen, rival)
    if weight := weight_of_shift(moved):
        return weight
    both_likely = min(chosen.log_prob or -math.inf, rival.log_prob or -math.inf) > _LIKELY
    if both_likely and moved is not None and moved < _SMALL_SHIFT:
        return TIE
    if "bad_words_list" not in pipeline.engine.inputs:
        return UNKNOWN

    banned: list[int] = []
    best = chosen.id
    for _ in range(_RUNNERS_UP):
        if (token := prompt.end_id if best == END else best) is None or token in banned:
            return UNKNOWN
        banned.append(token)
        try:
            best = pipeline.generate(prompt, 1, prefix, banned).tokens[0].id
        except Refused:
            return UNKNOWN
        if best == rival.id:
            # A runner-up can be far behind. With no margin to go by, only early divergences count.
            return UNKNOWN if moved is None and is_early and recurs() else TIE
    # Among many equally unlikely tokens noise can lift a distant one, but hardly twice.
    return CLEAR if recurs() else TIE
