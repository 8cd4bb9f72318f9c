"""Whether a reply ends only for a reason that the request or the model gave, and is only cut."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tritongen.smoke import prompts
from tritongen.smoke.analysis import copying, divergence, symptoms, tokens
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import streams
from tritongen.smoke.servers import LLAMA_CPP, TRITON, VLLM, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, merged, passed

# Past 128 tokens and 500 characters, where limits are commonly set.
LONG_TOKENS = 132
_SHORT_TOKENS = 3
_ROUNDS = 3
CAPPED = (
    "The server, or a gateway before it, caps the length of replies below what was asked for."
    + on(TRITON, "look for a limit in the entry model and in preprocessing, and at max_seq_len.")
    + on(LLAMA_CPP, "look at --n-predict and --ctx-size.")
    + on(VLLM, "look at max_new_tokens in the generation config.")
)
_MISCOUNTED = "Tokens are lost or added at an end of every reply." + on(
    TRITON, "look at sequence_length in postprocessing, and at max_tokens' way to the engine."
)
_NOT_A_CUT = (
    "Ending a reply changes its text. Look at how the last token is handled, and at text that is "
    "held back for a stop word and never released."
) + on(TRITON, "look at sequence_length in postprocessing, and at a stream's final response.")


@dataclass(frozen=True)
class _Cut:
    name: str
    fields: dict[str, Any] = field(default_factory=dict)
    least: str = ""
    """What must be left of the reply."""


def whole_reply(session: Session) -> ProbeVerdict:
    """Fails if replies are capped below 132 tokens, or if a limit, stop word or `end_id` does more
    than cut the text."""
    copied = copying.copied(session)
    full = copied or max(session.built_in, key=lambda answer: len(answer.text))
    cuts = [
        replace(cut, fields=cut.fields | mode)
        for cut, mode in itertools.product(
            _cuts(session, full, bool(copied)), streams.modes(session)
        )
    ]
    trials: list[Callable[[], ProbeVerdict | None]] = []
    if copied:
        trials.append(partial(_to_the_limit, session, copied))
    # A chat route has the same cap as the completions route beside it.
    elif session.script.chats and not session.model.same_as:
        essay = replace(session.script.lengthy[0], max_tokens=LONG_TOKENS)
        trials.append(lambda: capped(session.try_ask(essay, timeout_factor=2)))
    trials += [partial(_only_cuts, session, full, cut) for cut in cuts]
    verdicts = list(filter(None, session.overlap(lambda trial: trial(), trials)))
    if faults := [verdict for verdict in verdicts if verdict.status == "fail"]:
        return merged(faults)
    shown = [verdict.message for verdict in verdicts]
    return passed("; ".join([*shown, f"{len(cuts)} ways to end a reply only cut it"]))


def capped(answer: Answer) -> ProbeVerdict | None:
    """The server itself says that a limit ended the reply, and counts too few tokens for ours."""
    count, asked = answer.exchange.value("num_output_tokens"), answer.prompt.max_tokens
    is_short = isinstance(count, int) and 0 < count < asked - 1
    if is_short and answer.exchange.value("finish_reason") == "length":
        message = f"replies are capped: asked for {asked} tokens, it stops at {count}"
        return failed(message, CAPPED, answer.exchange)
    return None


def _to_the_limit(session: Session, short: Answer) -> ProbeVerdict | None:
    long = session.try_ask(prompts.cycling(LONG_TOKENS), timeout_factor=2)
    if long.refused_as_too_long:
        return None
    if cap := capped(long):
        return cap
    said, known = long.required().text.split(), long.prompt.continuation.split()
    lacking = short.prompt.max_tokens - len(short.text.split())
    if lacking and lacking == LONG_TOKENS - len(said):
        message = f"asked for {short.prompt.max_tokens} words of one token each, it gave "
        return failed(message + quoted(short.text), _MISCOUNTED, short.exchange)
    if said == known:
        return passed(f"a reply runs to its limit of {LONG_TOKENS} tokens")
    right = divergence.first_difference(said, known, to_the_end=True) or 0
    # Words of several tokens cannot be counted, and a model that strays has not been cut off.
    if lacking or right == LONG_TOKENS or len(said) - right > _SHORT_TOKENS:
        return None
    text = " ".join([long.prompt.text, *known[:right]])
    onward = session.try_ask(replace(long.prompt, text=text, max_tokens=_SHORT_TOKENS))
    if (
        onward.text.split()[:1] != [known[right]]
        or session.ask(long.prompt, timeout_factor=2).text != long.text
    ):
        return None
    message = f"asked for {LONG_TOKENS} tokens, the reply ends after {right}: {quoted(long.text)}"
    return failed(
        message, f"It goes on when the reply is fed back. {CAPPED}", long.exchange, onward.exchange
    )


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
