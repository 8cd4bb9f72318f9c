"""Why a candidate disagrees with its baseline, once token counts and endings do not say."""

from collections.abc import Sequence

from tritongen.formats.baseline import Recorded
from tritongen.smoke.analysis import counts, divergence, penalties
from tritongen.smoke.analysis.agreement import Agreement
from tritongen.smoke.probes import lengths
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.session import Answer, Session

_TRIALS, _ENOUGH = 6, 2
# A wrong RoPE base moves log-probs 1.8 times as far after a long text as after a short one.
_TIMES_WORSE, _LEAST_GROWTH = 1.5, 0.05
_WEIGHTS = "Suspect the weights: their quantisation or calibration, or another checkpoint."
_UNCHECKED = {
    "token counts": "the tokenizer",
    "penalties": "a default penalty",
    "position": "the RoPE settings",
}


def cause(
    session: Session,
    entries: Sequence[Recorded],
    short: Agreement | None,
    long: Agreement | None,
    unchanged: Sequence[str],
) -> str:
    """`unchanged` names what was found to be as in the baseline."""
    of_completions = session.shared.completions_cause if session.model.same_as else None
    if of_completions:
        return of_completions
    if _has_default_penalty(session, entries):
        return penalties.CAUSE
    if of_completions is not None:
        return f"Completions on the same model agree with the baseline. {counts.CHECK_TEMPLATE}"
    if short and long and _grows_with_position(short, long):
        return f"The difference grows with the length of the prompt. {lengths.CHECK_POSITIONS}"
    checked = [*unchanged, *["penalties"] * penalties.can_be_switched_off(session)]
    checked += ["position"] * bool(long)
    lines = [f"These were checked, and do not explain it: {', '.join(checked)}."] * bool(checked)
    lines.append(_WEIGHTS)
    if others := [suspect for name, suspect in _UNCHECKED.items() if name not in checked]:
        lines.append(f"This run cannot rule out {' or '.join(others)}.")
    return " ".join(lines)


def _has_default_penalty(session: Session, entries: Sequence[Recorded]) -> bool:
    """A penalty shows most where the baseline's reply repeats words."""

    def repeats(entry: Recorded) -> int:
        words = f"{entry.prompt} {entry.text}".split()
        return len(words) - len(set(words))

    def is_spoilt(entry: Recorded) -> bool:
        def agreed(answer: Answer) -> int:
            index = divergence.first_difference(answer.text.split(), entry.text.split())
            return len(answer.text.split()) if index is None else index

        before = session.cached_or_ask(ProbePrompt(entry.prompt or "", entry.max_tokens))
        differs = before.text.split() != entry.text.split()
        return differs and penalties.spoil(
            session, before, lambda now: agreed(now) > agreed(before)
        )

    if not penalties.can_be_switched_off(session):
        return False
    candidates = sorted((e for e in entries if "position" not in e.judged_by), key=repeats)
    return sum(session.overlap(is_spoilt, candidates[-_TRIALS:])) >= _ENOUGH


def _grows_with_position(short: Agreement, long: Agreement) -> bool:
    if short.log_prob_change is not None and long.log_prob_change is not None:
        before = short.log_prob_change
        return long.log_prob_change > max(_TIMES_WORSE * before, before + _LEAST_GROWTH)
    return long.interval[1] < short.interval[0]
