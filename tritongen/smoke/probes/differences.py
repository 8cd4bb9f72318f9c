"""Why a candidate disagrees with its baseline, once token counts and endings do not say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tritongen.formats.baseline import Recorded
from tritongen.smoke.analysis import agreement, counts, divergence, penalties
from tritongen.smoke.analysis.agreement import Agreement
from tritongen.smoke.clients.exchanges import Exchange
from tritongen.smoke.probes import lengths
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.session import Answer, Session

_WORST, _REPETITIVE, _ENOUGH = 8, 4, 3
_TIMES_WORSE, _LEAST_GROWTH = 1.5, 0.05
# Damage to the model costs 1 to 2 points of agreement for each 0.01 of log-prob.
_DISAGREEMENT_A_NAT = 3
_SAMPLER = (
    "Log-probs hardly change, so the model computes the same, and other tokens are chosen. Suspect "
    "the sampler's defaults: a logit bias, a penalty, or a temperature of 0 that is not greedy."
)
_WEIGHTS = (
    "Suspect the weights: their quantisation or calibration, or another checkpoint. A quantised KV "
    "cache can look the same."
)
# After two words the next token is uncertain, so damaged weights move its log-prob about 1.5 times
# as far as a usual one. A wrong RoPE setting moves it less than a usual one.
_TIMES_AT_FIRST = 1.2
_NOT_AT_FIRST = (
    "Log-probs change by {:.2f} after two words, where position hardly counts, and by {:.2f} after "
    "longer prompts. With other weights it would be the other way round."
)
_UNCHECKED = {
    "token counts": "the tokenizer",
    "penalties": "a default penalty",
    "position": "the RoPE settings",
}


@dataclass(frozen=True)
class Evidence:
    entries: Sequence[Recorded]
    short: Agreement | None = None
    long: Agreement | None = None
    first_log_probs: Mapping[str, float] = field(default_factory=dict)
    unchanged: Sequence[str] = ()
    """What was found to be as in the baseline."""


def cause(session: Session, evidence: Evidence) -> str:
    short, long = evidence.short, evidence.long
    of_completions = session.shared.completions_cause if session.model.same_as else None
    if of_completions:
        return of_completions
    if spoilt_by_penalty(session, evidence):
        return penalties.CAUSE
    if of_completions is not None and "token counts" not in evidence.unchanged:
        return f"Completions on the same model agree with the baseline. {counts.CHECK_TEMPLATE}"
    if short and long and _grows_with_position(short, long):
        return f"The difference grows with the length of the prompt. {lengths.CHECK_POSITIONS}"
    checked = [*evidence.unchanged, *["penalties"] * penalties.can_be_switched_off(session)]
    usual = short.log_prob_change if short else None
    if short and usual is not None and 1 - short.share > _DISAGREEMENT_A_NAT * usual:
        return _SAMPLER
    far = long.log_prob_change if long else None
    later = max(usual or 0, far or 0)
    if later and (first := agreement.first_log_prob_change(session, evidence.first_log_probs)):
        if first < later:
            return f"{_NOT_AT_FIRST.format(first, later)} {lengths.CHECK_POSITIONS}"
        checked += ["position"] * bool(far and first > _TIMES_AT_FIRST * later)
    lines = [f"These were checked, and do not explain it: {', '.join(checked)}."] * bool(checked)
    lines.append(_WEIGHTS)
    if others := [suspect for name, suspect in _UNCHECKED.items() if name not in checked]:
        lines.append(f"This run cannot rule out {' or '.join(others)}.")
    return " ".join(lines)


def spoilt_by_penalty(session: Session, evidence: Evidence) -> list[Exchange]:
    """The replies that prove a default penalty."""
    differed = {t.prompt: t.differed for t in evidence.short.tallies} if evidence.short else {}

    def repeats(entry: Recorded) -> int:
        words = f"{entry.prompt} {entry.text}".split()
        return len(words) - len(set(words))

    def spoilt(entry: Recorded) -> Exchange | None:
        def agreed(answer: Answer) -> int:
            index = divergence.first_difference(answer.text.split(), entry.text.split())
            return len(answer.text.split()) if index is None else index

        before = session.cached_or_ask(ProbePrompt(entry.prompt or "", entry.max_tokens))
        differs = before.text.split() != entry.text.split()
        is_spoilt = differs and penalties.spoil(
            session, before, lambda now: agreed(now) > agreed(before)
        )
        return before.exchange if is_spoilt else None

    def find() -> list[Exchange]:
        # A fixed penalty shows at near ties, and one that grows shows where words repeat.
        short = sorted((e for e in evidence.entries if "position" not in e.judged_by), key=repeats)
        others = sorted(short[:-_REPETITIVE], key=lambda e: differed.get(e.prompt or "", 0))
        found = list(filter(None, session.overlap(spoilt, short[-_REPETITIVE:] + others[-_WORST:])))
        return found if len(found) >= _ENOUGH else []

    return session.memo.once("penalty", find) if penalties.can_be_switched_off(session) else []


def _grows_with_position(short: Agreement, long: Agreement) -> bool:
    if short.log_prob_change is not None and long.log_prob_change is not None:
        before = short.log_prob_change
        return long.log_prob_change > max(_TIMES_WORSE * before, before + _LEAST_GROWTH)
    return long.interval[1] < short.interval[0]
