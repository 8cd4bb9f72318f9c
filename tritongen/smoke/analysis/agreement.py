"""The share of positions at which a candidate's top token is the reference's.

The candidate gets the reference's prefix at every position: after each disagreement it is asked
again from there. That needs nothing but generate requests.
"""

import itertools
import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tritongen.formats.baseline import Recorded
from tritongen.smoke.analysis import divergence, tokens
from tritongen.smoke.clients.exchanges import Exchange
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.session import Answer, Session

MOST_DISAGREEMENTS = 12
"""A prompt is left after this many, which bounds the requests to a candidate that is far off."""
_FIRST_STRIDE, _STRIDE_AFTER_A_MISS = 32, 4
_FEWEST_LOG_PROBS = 12
_WORST_LISTED = 3
_Z = 1.96
# Roughly where tokenizers cut: words with their space, single marks, and runs of whitespace.
_PIECE = re.compile(r" ?[^\W\u0e00-\uffff]+| ?\S|\s+(?!\S)|\s+")


@dataclass(frozen=True)
class EarlyEnd:
    """A reply that agreed as far as it went, and ended where the reference's went on."""

    exchange: Exchange
    before: str
    """What the reference has next, in words for a message."""
    after: str = ""
    """The same for what the reply ends with, where text is compared."""

    @classmethod
    def of_text(cls, answer: Answer, rest: str) -> "EarlyEnd":
        pieces = (_PIECE.findall(rest)[0], *_PIECE.findall(answer.text.rstrip())[-1:])
        return cls(answer.exchange, *(quoted(piece.strip(" ") or piece) for piece in pieces))


@dataclass
class Tally:
    prompt: str
    agreed: int = 0
    differed: int = 0
    log_prob_changes: list[float] = field(default_factory=list)
    exchange: Exchange | None = None
    """The first request that disagreed."""
    ended_early: EarlyEnd | None = None
    was_fed: bool = True
    """False if no prefix could be given, so that the count ends at the first disagreement."""

    @property
    def positions(self) -> int:
        return self.agreed + self.differed


@dataclass(frozen=True)
class Agreement:
    """Over several prompts."""

    tallies: Sequence[Tally]
    unit: str

    @property
    def positions(self) -> int:
        return sum(tally.positions for tally in self.tallies)

    @property
    def share(self) -> float:
        return sum(tally.agreed for tally in self.tallies) / self.positions

    @property
    def interval(self) -> tuple[float, float]:
        return interval(sum(tally.agreed for tally in self.tallies), self.positions)

    @property
    def log_prob_change(self) -> float | None:
        return _mean([change for tally in self.tallies for change in tally.log_prob_changes])

    @property
    def worst(self) -> list[Tally]:
        differing = (tally for tally in self.tallies if tally.differed)
        return sorted(differing, key=lambda tally: tally.agreed / tally.positions)[:_WORST_LISTED]


def interval(agreed: int, positions: int) -> tuple[float, float]:
    """Wilson's, at 95%."""
    centre, size = agreed + _Z**2 / 2, positions + _Z**2
    margin = _Z * math.sqrt(agreed * (positions - agreed) / positions + _Z**2 / 4)
    return max(0.0, (centre - margin) / size), min(1.0, (centre + margin) / size)


Ask = Callable[[int, int], tuple[int, bool, Exchange] | None]
"""From a position, for a count: how many agree, and whether the next one differs."""


def _walk(tally: Tally, length: int, ask: Ask, takes_prefixes: bool) -> Tally:
    tally.was_fed = takes_prefixes
    stride = _FIRST_STRIDE if takes_prefixes else length
    while tally.positions < length and tally.differed < MOST_DISAGREEMENTS:
        if (step := ask(tally.positions, min(stride, length - tally.positions))) is None:
            break
        agreed, differs, exchange = step
        tally.agreed += agreed
        tally.differed += differs
        tally.exchange = tally.exchange or (exchange if differs else None)
        stride = _STRIDE_AFTER_A_MISS if differs else 2 * stride
        if not takes_prefixes:
            break
    return tally


def by_tokens(pipeline: tokens.Pipeline, entry: Recorded) -> Tally:
    """Raises `Refused` only if the steps take not even the prompt."""
    tally, encoded = Tally(entry.prompt or ""), pipeline.encode(entry.prompt)
    reference = tokens.paired(entry.tokens or [], entry.log_probs or [])
    reference = [token for token in reference if token.id != tokens.END]
    ids = [token.id for token in reference]

    def ask(start: int, count: int) -> tuple[int, bool, Exchange] | None:
        try:
            run = pipeline.generate(encoded, count, ids[:start])
        except tokens.Refused:
            if start:
                return None  # The engine may take fewer tokens than the reference's did.
            raise
        index = divergence.first_difference([token.id for token in run.tokens], ids[start:])
        same = run.tokens[:index]
        if index is not None and run.tokens[index].id == tokens.END:
            tally.ended_early = EarlyEnd(run.exchange, f"token {ids[start + index]}")
        tally.log_prob_changes += _changes(same, reference[start:])
        return len(same), index is not None, run.exchange

    return _walk(tally, len(ids), ask, pipeline.takes_prefix(encoded, len(ids) - 1))


def by_text(session: Session, entry: Recorded, glue: str) -> Tally:
    """`glue` is the space that the reference's server strips from the start of its replies."""
    prompt = ProbePrompt(entry.prompt or "", entry.max_tokens)
    tally = Tally(prompt.text)
    # The token limit may have cut the last piece.
    pieces = _PIECE.findall(entry.text)[:-1]

    def ask(start: int, count: int) -> tuple[int, bool, Exchange] | None:
        prefix = "".join(pieces[:start])
        text = prompt.text + (glue if start else "") + prefix
        # No piece has more tokens than bytes, so even the longest is reached.
        limit = max(2 * count, len(pieces[start].encode()) + 1) if start else entry.max_tokens
        answer = session.try_ask(
            replace(prompt, text=text, max_tokens=limit), return_log_probs=True
        )
        if start and answer.refused_as_too_long:
            return None
        said, known = _PIECE.findall(answer.required().text), pieces[start:]
        if said and said[0].lstrip(" ") == known[0].lstrip(" "):
            said[0] = known[0]
        tally.log_prob_changes += _changes_while_agreed(answer, entry, prefix)
        index = divergence.first_difference(said, known)
        if index is None:
            if answer.has_ended and len(said) < len(known):
                tally.ended_early = EarlyEnd.of_text(answer, known[len(said)])
            return min(len(said), len(known)), not said, answer.exchange
        is_cut = 0 < index == len(said) - 1 and known[index].startswith(
            said[index].rstrip("\ufffd")
        )
        return index, not is_cut, answer.exchange

    return _walk(tally, len(pieces), ask, session.script.continues)


def _changes_while_agreed(answer: Answer, entry: Recorded, prefix: str) -> list[float]:
    """As far as two texts are the same, so are their tokens."""
    ours = answer.exchange.values("output_log_probs")
    theirs = entry.log_probs or []
    texts = [str(text) for text in answer.exchange.values("token_texts")]
    if prefix:
        # Only the reference's own token texts say which of its tokens the prefix ends with.
        starts = [text.lstrip() for text in itertools.accumulate(entry.token_texts or ())]
        if not texts or prefix.lstrip() not in starts:
            return []
        theirs = theirs[starts.index(prefix.lstrip()) + 1 :]
    if prefix or answer.text != entry.text:
        so_far = itertools.accumulate(texts or [answer.text[:4]])
        ours = ours[: sum(entry.text.startswith(prefix + text) for text in so_far)]
    return _changes(*(tokens.paired([0] * len(p), p) for p in (ours, theirs)))


def first_log_probs(session: Session, texts: Sequence[str]) -> dict[str, float]:
    """The top token's log-prob after each text, where the server shows it."""
    session = session.completions() or session
    if not (session.script.continues and session.model.takes("return_log_probs")):
        return {}
    ask = partial(session.try_ask, return_log_probs=True)
    answers = session.overlap(ask, (ProbePrompt(text, 1) for text in texts))
    shown = (tokens.paired([0], answer.exchange.values("output_log_probs")) for answer in answers)
    return {text: top.log_prob for text, (top,) in zip(texts, shown, strict=True) if top.log_prob}


def first_log_prob_change(session: Session, reference: Mapping[str, float]) -> float | None:
    ours = first_log_probs(session, list(reference))
    return _mean([abs(log_prob - reference[text]) for text, log_prob in ours.items()])


def _mean(changes: Sequence[float]) -> float | None:
    return statistics.fmean(changes) if len(changes) >= _FEWEST_LOG_PROBS else None


def _changes(ours: Sequence[tokens.Token], theirs: Sequence[tokens.Token]) -> list[float]:
    pairs = ((one.log_prob, other.log_prob) for one, other in zip(ours, theirs, strict=False))
    return [abs(one - other) for one, other in pairs if one is not None and other is not None]
