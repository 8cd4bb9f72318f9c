"""Comparing single answers with the baseline's, and weighing each divergence."""

from collections.abc import Sequence
from dataclasses import dataclass

from tritongen.formats.baseline import Recorded
from tritongen.smoke.analysis import divergence, symptoms, tokens, transcripts
from tritongen.smoke.analysis.divergence import CLEAR, EARLY, FAULT, SUSPICIOUS, TIE
from tritongen.smoke.clips import Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, warned

_MOST_LISTED = 10
# Among many prompts, a few clear divergences are the price of any quantisation.
_TOLERATED_SHARE = 0.25


@dataclass(frozen=True)
class _Divergence:
    weight: float
    place: str
    entry: Recorded
    answer: Answer

    def __str__(self) -> str:
        tie = ", tolerated" if self.weight <= TIE else ""
        texts = f"{quoted(self.answer.text)}, not {quoted(self.entry.text)}"
        return f"{self.answer.label} diverges at {self.place}{tie}: {texts}"


def by_divergences(
    session: Session, name: str, pairs: Sequence[tuple[Recorded, Answer]]
) -> ProbeVerdict:
    found = list(filter(None, session.overlap(lambda pair: _diverge(session, *pair), pairs)))
    found.sort(key=lambda each: -each.weight)
    heading = (
        f"{len(pairs) - len(found)} of {len(pairs)} answers are those of the baseline's {name}"
    )
    message = "\n".join([heading, *map(str, found[:_MOST_LISTED])])
    evidence = [each.answer.exchange for each in found[:2]]
    if sum(each.weight for each in found) >= max(FAULT, _TOLERATED_SHARE * len(pairs)):
        return failed(message, "", *evidence)
    if found and found[0].weight >= CLEAR:
        return warned(message, "", *evidence)
    return passed(message)


def _diverge(session: Session, entry: Recorded, answer: Answer) -> _Divergence | None:
    question = answer.question
    if answer.text.strip() == entry.text.strip():
        return None
    if isinstance(question, ProbePrompt) and (
        found := _by_tokens(session, entry, question, answer.text)
    ):
        return _Divergence(*found, entry, answer)

    before, now = symptoms.words(entry.text), symptoms.words(answer.text)
    index = divergence.first_difference(before, now, to_the_end=True)
    if index is None:
        return _Divergence(TIE, "punctuation, spacing or case", entry, answer)
    if isinstance(question, Clip):
        rate = transcripts.error_rate(entry.text, answer.text)
        slip = max(transcripts.MAX_ERROR_RATE / 2, 1 / max(len(before), 2))
        weight = FAULT if rate > 2 * transcripts.MAX_ERROR_RATE else CLEAR if rate > slip else TIE
    else:
        obvious = symptoms.words(question.continuation)[: index + 1] == before[: index + 1]
        weight = SUSPICIOUS if index < EARLY or obvious else TIE
    return _Divergence(weight, f"word {index + 1}", entry, answer)


def _by_tokens(
    session: Session, entry: Recorded, prompt: ProbePrompt, text: str
) -> tuple[float, str] | None:
    pipeline = tokens.pipeline(session)
    if not pipeline or not entry.tokens:
        return None
    try:
        run = pipeline.generate(pipeline.encode(prompt.text), prompt.max_tokens)
        ids, before = [token.id for token in run.tokens], entry.tokens
        if (index := divergence.first_difference(ids, before)) is None:
            # The engine agrees, so one of the texts took a near tie, unless decoding has changed.
            alike = set(symptoms.words(entry.text)) & set(symptoms.words(text))
            return (TIE, "a near tie") if alike else None
        rival = tokens.paired(before, entry.log_probs or [])[index]
        pair = (run.tokens[index], rival)
        weight = divergence.weigh(pipeline, prompt, ids[:index], pair, run, index)
    except tokens.Refused:
        return None
    if weight == divergence.UNKNOWN:
        weight = SUSPICIOUS if index < EARLY else TIE
    return weight, f"token {index + 1}"
