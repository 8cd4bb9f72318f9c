"""Recording how replies end, and comparing a candidate's endings with the baseline's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tritongen.formats.baseline import Observed, Recorded
from tritongen.smoke import prompts
from tritongen.smoke.analysis.agreement import Agreement, EarlyEnd
from tritongen.smoke.probes import ending
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import LLAMA_CPP, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped

Pairs = Sequence[tuple[Recorded, Answer]]
"""The baseline's answers, each with the candidate's."""

_FEWEST = 3
_NEARLY_ALL = 0.85
ENDS_EARLY = "The server ends replies before the model does. "
_STOP_WORD = (
    "Nearly all end {}, so that is taken for the end token, or for a stop word. "
    + ending.CHECK_END_TOKEN
    + on(LLAMA_CPP, "look at --reverse-prompt too.")
)
_ANYWHERE = (
    "They end at words of every kind, as with a bias towards the end token or a limit that "
    f"is reported as `stop`. {ending.CHECK_END_TOKEN}"
)


def record(session: Session, as_messages: bool) -> list[Recorded]:
    def answer(prompt: ProbePrompt) -> Recorded | None:
        first = _ask(session, prompt, as_messages)
        ended = first.has_ended
        if "finish_reason" not in session.model.outputs:
            longer = replace(prompt, max_tokens=prompt.max_tokens + 2)
            ended = _ask(session, longer, as_messages).text == first.text
        if first.exchange.failure:
            return None
        return Recorded(
            prompt=prompt.text, max_tokens=prompt.max_tokens, text=first.text, ended=ended
        )

    if not _can_be_asked(session, as_messages):
        return []
    asked = prompts.BRIEF if as_messages else ending.written_out(session, prompts.BRIEF)
    return list(filter(None, session.overlap(answer, asked)))


def compare(
    session: Session, observed: Observed, agreement: Agreement, singles: Pairs
) -> ProbeVerdict:
    """Only a reply that agrees up to an end counts, and a few may: rounding flips one at times."""
    brief = _brief_answers(session, observed)
    changed = _changed(brief)
    same = len(brief) - len(changed)
    longer = [now.exchange for then, now in changed if now.text.strip().startswith(then)]
    if len(longer) >= max(_FEWEST, same + 1, len(brief) / 3):
        message = f"replies run past their end: {len(longer)} of {len(brief)} that ended now go on"
        return failed(message, ending.RUNS_ON, *longer[:2])
    others = _changed(singles)
    shorter, cut = _early_ends(changed), _early_ends(others)
    cut += [tally.ended_early for tally in agreement.tallies if tally.ended_early]
    # Damaged weights move an end now and then, among many other differences.
    differences = len(others) + sum(tally.differed for tally in agreement.tallies)
    if len(shorter) > max(_FEWEST, same) or len(cut) > max(_FEWEST, differences / 4):
        return _ended_early([*shorter, *cut])
    if not same:
        return skipped("no ending can be compared")
    return passed(f"{same} of {len(brief)} short replies end just as the baseline's did")


def _brief_answers(session: Session, observed: Observed) -> Pairs:
    as_messages = bool(observed.endings) and _can_be_asked(session, as_messages=True)
    recorded = observed.endings if as_messages else observed.plain_endings
    ended = [entry for entry in recorded if entry.ended and _can_be_asked(session, as_messages)]
    asked = (ProbePrompt(entry.prompt or "", entry.max_tokens) for entry in ended)
    answers = session.overlap(lambda prompt: _ask(session, prompt, as_messages).required(), asked)
    return list(zip(ended, answers, strict=True))


def _changed(pairs: Pairs) -> list[tuple[str, Answer]]:
    texts = ((entry.text.strip(), answer) for entry, answer in pairs)
    return [(then, now) for then, now in texts if now.text.strip() != then]


def _early_ends(changed: Sequence[tuple[str, Answer]]) -> list[EarlyEnd]:
    return [
        EarlyEnd.of_text(now, then.removeprefix(now.text.strip()))
        for then, now in changed
        if then.startswith(now.text.strip()) and now.exchange.value("finish_reason") != "length"
    ]


def _can_be_asked(session: Session, as_messages: bool) -> bool:
    return session.model.takes("messages") if as_messages else session.script.continues


def _ask(session: Session, prompt: ProbePrompt, as_message: bool) -> Answer:
    messages = [{"role": "user", "content": prompt.text}] if as_message else None
    return session.try_ask(prompt, messages=messages)


def _ended_early(ends: Sequence[EarlyEnd]) -> ProbeVerdict:
    # Some servers keep the token that ended a reply, and some leave it out.
    places = Counter(f"before {end.before}" for end in ends)
    places.update(f"after {end.after}" for end in ends if end.after)
    ((place, count),) = places.most_common(1)
    cause = _STOP_WORD.format(place) if count >= _NEARLY_ALL * len(ends) else _ANYWHERE
    message = f"replies end early: {len(ends)} stop where the baseline's go on"
    return failed(message, ENDS_EARLY + cause, *(end.exchange for end in ends[:2]))
