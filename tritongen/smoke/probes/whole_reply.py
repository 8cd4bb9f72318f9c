"""Whether a reply ends only for a reason that the request or the model gave, and is only cut."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tritongen.smoke import prompts
from tritongen.smoke.analysis import copying, divergence, symptoms, tokens
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import streams
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed

# Past 128 tokens and 500 characters, where limits are commonly set.
_LONG_TOKENS = 132
_SHORT_TOKENS = 3
_ROUNDS = 3
_CAPPED = (
    "The model goes on when the reply is fed back, so it did not end it. Look for a limit on "
    "tokens or characters that is applied in silence: in a gateway, the entry model or the steps."
)
_MISCOUNTED = (
    "Tokens are lost or added at an end of every reply. Look at how postprocessing uses "
    "sequence_length, and at max_tokens' way to the engine."
)
_NOT_A_CUT = (
    "Ending a reply changes its text. Look at how the last token is handled: sequence_length in "
    "postprocessing, text held back for a stop word, and the final response of a stream."
)


@dataclass(frozen=True)
class _Cut:
    name: str
    fields: dict[str, Any] = field(default_factory=dict)
    least: str = ""
    """What must be left of the reply."""


def whole_reply(session: Session) -> ProbeVerdict:
    """A silent limit on length, or a limit, stop word or end token that changes the text."""
    copied = copying.copied(session)
    full = copied or max(session.built_in, key=lambda answer: len(answer.text))
    cuts = [
        replace(cut, fields=cut.fields | mode)
        for cut, mode in itertools.product(
            _cuts(session, full, bool(copied)), streams.modes(session)
        )
    ]
    trials = [partial(_to_the_limit, session, copied)] if copied else []
    trials += [partial(_only_cuts, session, full, cut) for cut in cuts]
    verdicts = list(filter(None, session.overlap(lambda trial: trial(), trials)))
    if fault := next((verdict for verdict in verdicts if verdict.status == "fail"), None):
        return fault
    shown = [verdict.message for verdict in verdicts]
    return passed("; ".join([*shown, f"{len(cuts)} ways to end a reply only cut it"]))


def _to_the_limit(session: Session, short: Answer) -> ProbeVerdict | None:
    long = session.try_ask(prompts.cycling(_LONG_TOKENS), timeout_factor=2)
    if long.refused_as_too_long:
        return None
    said, known = long.required().text.split(), long.prompt.continuation.split()
    lacking = short.prompt.max_tokens - len(short.text.split())
    if lacking and lacking == _LONG_TOKENS - len(said):
        message = f"asked for {short.prompt.max_tokens} words of one token each, it gave "
        return failed(message + quoted(short.text), _MISCOUNTED, short.exchange)
    if said == known:
        return passed(f"a reply runs to its limit of {_LONG_TOKENS} tokens")
    right = divergence.first_difference(said, known, to_the_end=True) or 0
    # Words of several tokens cannot be counted, and a model that strays has not been cut off.
    if lacking or right == _LONG_TOKENS or len(said) - right > _SHORT_TOKENS:
        return None
    text = " ".join([long.prompt.text, *known[:right]])
    onward = session.try_ask(replace(long.prompt, text=text, max_tokens=_SHORT_TOKENS))
    if (
        onward.text.split()[:1] != [known[right]]
        or session.ask(long.prompt, timeout_factor=2).text != long.text
    ):
        return None
    message = f"asked for {_LONG_TOKENS} tokens, the reply ends after {right}: {quoted(long.text)}"
    return failed(message, _CAPPED, long.exchange, onward.exchange)


def _cuts(session: Session, full: Answer, is_copy: bool) -> Iterator[_Cut]:
    model, words = session.model, full.text.split()
    yield _Cut(f"max_tokens {_SHORT_TOKENS}", {"max_tokens": _SHORT_TOKENS})
    if model.takes("stop_words") and is_copy and len(words) > 4:
        stop, unmet = words[3], f" {words[-1]} zebra"
        yield _Cut(f"the stop word {stop!r}", {"stop_words": [f" {stop}", stop]}, words[2])
        # Its first half is generated last, so a stream has to let go of what it held back.
        yield _Cut("a stop word that never comes", {"stop_words": [unmet]}, full.text.strip())
    if not model.takes("end_id"):
        return
    if is_copy:
        yield _Cut("an end_id that never comes", {"end_id": 2}, full.text.strip())
    if pipeline := tokens.pipeline(session):
        with contextlib.suppress(tokens.Refused):
            ids = pipeline.generate(pipeline.encode(full.prompt.text), _SHORT_TOKENS + 1).ids
            if len(ids) > _SHORT_TOKENS:
                yield _Cut(f"end_id {ids[-1]}", {"end_id": ids[-1]}, words[2] if is_copy else "")


def _only_cuts(session: Session, full: Answer, cut: _Cut) -> ProbeVerdict | None:
    """A near tie can lead a reply elsewhere, but not every time while the full one stays put."""
    seen = set()
    for round_ in range(_ROUNDS):
        if round_ and session.ask(full.prompt).text != full.text:
            return None
        answer = session.try_ask(full.prompt, **cut.fields)
        if answer.exchange.failure and session.model.assumed:
            return None  # It may not have this input.
        text = answer.required().text.rstrip(symptoms.REPLACEMENT).strip()
        seen.add(text)
        if len(seen) > 1 or (full.text.lstrip().startswith(text) and cut.least in text):
            return None
    form = "stream" if answer.exchange.request.streamed else "reply"
    message = f"with {cut.name}, the {form} is {quoted(answer.text)}; without, {quoted(full.text)}"
    return failed(message, _NOT_A_CUT, answer.exchange, full.exchange)
