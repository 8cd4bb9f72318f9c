"""Recording a trusted server's answers, and comparing a candidate's with them."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tritongen.formats.baseline import Baseline, Recorded
from tritongen.smoke.analysis import divergence, symptoms, tokens, transcripts
from tritongen.smoke.analysis.divergence import CLEAR, EARLY, FAULT, SUSPICIOUS, TIE
from tritongen.smoke.clips import Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes.cases import LoadedCase
from tritongen.smoke.prompts import Question, TextPrompt
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned

_MOST_LISTED = 10
# Among many prompts, a few clear divergences are the price of any quantisation.
_TOLERATED_SHARE = 0.25


def _repeatable(every: Sequence[LoadedCase], session: Session) -> list[Question]:
    """What a baseline is made of. Text cases with request fields may sample, so they stay out."""
    questions = [answer.question for answer in session.opening]
    if session.model.kind == "text":
        questions += [*session.script.knowledge, *session.script.lengthy]
    for case in (case for case in every if case.is_for(session.model)):
        if isinstance(case.question, Clip) or not case.question.fields:
            with contextlib.suppress(ValueError):
                questions.append(case.question_for(session.model))
    return questions


def record(
    every: Sequence[LoadedCase], into: dict[str, list[Recorded]], session: Session
) -> ProbeVerdict:
    """Records the answers for --save-baseline."""
    pipeline = tokens.pipeline(session)

    def entry(question: Question) -> Recorded | None:
        answer = session.recall(question)
        if answer.refused_as_too_long:
            return None
        text = answer.required().text
        if isinstance(question, Clip):
            return Recorded(clip=question.name, text=text)
        fields: dict[str, Any] = {"prompt": question.text, "max_tokens": question.max_tokens}
        with contextlib.suppress(tokens.Refused):
            if pipeline:
                run = pipeline.generate(pipeline.encode(question.text), question.max_tokens)
                fields["tokens"] = [token.id for token in run.tokens]
                fields["log_probs"] = [token.log_prob for token in run.tokens]
        return Recorded(text=text, **fields)

    entries = list(filter(None, session.overlap(entry, _repeatable(every, session))))
    into[session.model.name] = entries
    detail = ", with their tokens" if any(entry.tokens for entry in entries) else ""
    return passed(f"recorded {len(entries)} answers{detail}")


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


def compare(every: Sequence[LoadedCase], baseline: Baseline, session: Session) -> ProbeVerdict:
    """Answers that diverge from those of --baseline, other than at near ties."""
    speech = session.model.kind == "speech"
    alike = {n: e for n, e in baseline.models.items() if e and (e[0].clip is not None) == speech}
    if not alike:
        return skipped(f"the baseline has no {session.model.kind} model")
    name = session.model.name if session.model.name in alike else next(iter(alike))
    # The run's own copy of a question knows its right answer, and may have been asked already.
    known = {_key(question): question for question in _repeatable(every, session)}
    stored = [(e, e.clip or TextPrompt(e.prompt or "", e.max_tokens)) for e in alike[name]]
    pairs = [(entry, known.get(_key(question), question)) for entry, question in stored]
    asked = [(entry, question) for entry, question in pairs if not isinstance(question, str)]
    divergences = list(filter(None, session.overlap(lambda pair: _diverge(session, *pair), asked)))
    divergences.sort(key=lambda each: -each.weight)

    same = len(asked) - len(divergences)
    heading = f"{same} of {len(asked)} answers are those of the baseline's {name}"
    message = "\n".join([heading, *map(str, divergences[:_MOST_LISTED])])
    if divergences:
        cause = "The candidate computes something else than the baseline did: suspect its "
        cause += "quantisation or calibration, or another tokenizer or other weights."
        evidence = [each.answer.exchange for each in divergences[:2]]
        if sum(p.weight for p in divergences) >= max(FAULT, _TOLERATED_SHARE * len(asked)):
            return failed(message, cause, *evidence)
        if divergences[0].weight >= CLEAR:
            return warned(message, cause, *evidence)
    if missing := [question for _, question in pairs if isinstance(question, str)]:
        cause = "A baseline holds no audio. Give the same --audio and --cases as when it was saved."
        return warned(f"{message}\nnot compared: {', '.join(missing)}", cause)
    return passed(message)


def _key(question: Question | str) -> object:
    if isinstance(question, TextPrompt):
        return question.text, question.max_tokens
    return question if isinstance(question, str) else question.name


def _diverge(session: Session, entry: Recorded, question: Question) -> _Divergence | None:
    answer = session.recall(question)
    if answer.refused_as_too_long or answer.required().text.strip() == entry.text.strip():
        return None
    if isinstance(question, TextPrompt) and (
        found := _by_tokens(session, entry, question, answer.text)
    ):
        return _Divergence(*found, entry, answer)

    before, now = symptoms.words(entry.text), symptoms.words(answer.text)
    index = divergence.first_difference([*before, ""], [*now, ""])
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
    session: Session, entry: Recorded, prompt: TextPrompt, text: str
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
        recurs = partial(pipeline.repeats, run, index + 1)
        fork = divergence.Fork(
            ids[:index],
            run.tokens[index],
            tokens.paired(before, entry.log_probs or [])[index],
            index < EARLY,
            recurs,
        )
        weight = divergence.weigh(pipeline, prompt, fork)
    except tokens.Refused:
        return None
    if weight == divergence.UNKNOWN:
        weight = SUSPICIOUS if index < EARLY else TIE
    return weight, f"token {index + 1}"
