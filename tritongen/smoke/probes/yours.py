"""The probes that judge by the user's own standards: their cases, and their baseline."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tritongen.smoke import blanks, causes, divergence, symptoms, tokens, transcripts
from tritongen.smoke.baseline import Baseline, Entry
from tritongen.smoke.cases import Case
from tritongen.smoke.clips import Clip
from tritongen.smoke.divergence import CLEAR, EARLY, FAULT, SUSPICIOUS, TIE
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.prompts import Prompt
from tritongen.smoke.session import Answer, Question, Session
from tritongen.smoke.verdicts import Verdict, failed, passed, skipped, warned

_MOST_LISTED = 10
# Among many prompts, a few clear partings are the price of any quantisation.
_TOLERATED_SHARE = 0.25


def cases(every: Sequence[Case], session: Session) -> Verdict:
    """A case of --cases whose reply is an error, is blank, or misses an expectation."""
    mine = [case for case in every if case.is_for(session.model)]
    outcomes = session.overlap(lambda case: _try_case(session, case), mine)
    ran = [(case, verdict) for case, verdict in zip(mine, outcomes, strict=True) if verdict]
    if not ran:
        return skipped("no case is for this model")
    bad = [(case, verdict) for case, verdict in ran if verdict.status == "fail"]
    if not bad:
        return passed(f"all {len(ran)} cases meet their expectations")
    lines = [f"{len(bad)} of {len(ran)} cases fail", *(f"{c.name}: {v.message}" for c, v in bad)]
    shown = [exchange for _, verdict in bad[:_MOST_LISTED] for exchange in verdict.evidence]
    cause = "\n".join(dict.fromkeys(verdict.cause for _, verdict in bad))
    return failed("\n".join(lines), cause, *shown)


def _try_case(session: Session, case: Case) -> Verdict | None:
    try:
        question = case.question_for(session.model)
    except ValueError as error:
        cause = "Triton would ignore an unknown field without a word, so the case was not sent."
        return failed(str(error), f"{cause} Correct it, or give the case a `model`.")
    answer = session.try_ask(question)
    if answer.is_excused and not case.models:
        return None
    if answer.exchange.trouble:
        return causes.broken(answer.exchange)
    if answer.is_blank and "" not in case.equals:
        message = f"the reply is {blanks.shape(answer)}"
        return failed(message, blanks.diagnose(session, answer), answer.exchange)
    if misses := list(case.misses(answer.text)):
        cause = "The model, or its quantisation, answers otherwise than the case expects."
        return failed(f"{quoted(answer.text)} {' and '.join(misses)}", cause, answer.exchange)
    return passed("")


def _repeatable(every: Sequence[Case], session: Session) -> list[Question]:
    """What a baseline is made of. Text cases with request fields may sample, so they stay out."""
    questions = [answer.question for answer in session.opening]
    if session.model.kind == "text":
        questions += [*session.script.knowledge, *session.script.lengthy]
    for case in (case for case in every if case.is_for(session.model)):
        if isinstance(case.question, Clip) or not case.question.fields:
            with contextlib.suppress(ValueError):
                questions.append(case.question_for(session.model))
    return questions


def record(every: Sequence[Case], into: dict[str, list[Entry]], session: Session) -> Verdict:
    """Records the answers for --save-baseline."""
    pipeline = tokens.pipeline(session)

    def entry(question: Question) -> Entry | None:
        answer = session.recall(question)
        if answer.is_excused:
            return None
        text = answer.required().text
        if isinstance(question, Clip):
            return Entry(question.name, text)
        with contextlib.suppress(tokens.Refused):
            if pipeline:
                run = pipeline.generate(pipeline.encode(question.text), question.max_tokens)
                return Entry(question, text, run.tokens)
        return Entry(question, text)

    entries = list(filter(None, session.overlap(entry, _repeatable(every, session))))
    into[session.model.name] = entries
    detail = ", with their tokens" if any(entry.tokens for entry in entries) else ""
    return passed(f"recorded {len(entries)} answers{detail}")


@dataclass(frozen=True)
class _Parting:
    weight: float
    place: str
    entry: Entry
    answer: Answer

    def __str__(self) -> str:
        tie = ", tolerated" if self.weight <= TIE else ""
        texts = f"{quoted(self.answer.text)}, not {quoted(self.entry.text)}"
        return f"{self.answer.label} parts at {self.place}{tie}: {texts}"


def compare(every: Sequence[Case], baseline: Baseline, session: Session) -> Verdict:
    """Answers that part from those of --baseline, other than at near ties."""
    speech = session.model.kind == "speech"
    alike = {n: e for n, e in baseline.items() if e and isinstance(e[0].question, str) == speech}
    if not alike:
        return skipped(f"the baseline has no {session.model.kind} model")
    name = session.model.name if session.model.name in alike else next(iter(alike))
    # The run's own copy of a question knows its right answer, and may have been asked already.
    known = {_key(question): question for question in _repeatable(every, session)}
    pairs = [(entry, known.get(_key(entry.question), entry.question)) for entry in alike[name]]
    asked = [(entry, question) for entry, question in pairs if not isinstance(question, str)]
    partings = list(filter(None, session.overlap(lambda pair: _part(session, *pair), asked)))
    partings.sort(key=lambda parting: -parting.weight)

    heading = (
        f"{len(asked) - len(partings)} of {len(asked)} answers are those of the baseline's {name}"
    )
    message = "\n".join([heading, *map(str, partings[:_MOST_LISTED])])
    if partings:
        cause = "The candidate computes something else than the baseline did: suspect its "
        cause += "quantisation or calibration, or another tokenizer or other weights."
        evidence = [parting.answer.exchange for parting in partings[:2]]
        if sum(p.weight for p in partings) >= max(FAULT, _TOLERATED_SHARE * len(asked)):
            return failed(message, cause, *evidence)
        if partings[0].weight >= CLEAR:
            return warned(message, cause, *evidence)
    if missing := [question for _, question in pairs if isinstance(question, str)]:
        cause = "A baseline holds no audio. Give the same --audio and --cases as when it was saved."
        return warned(f"{message}\nnot compared: {', '.join(missing)}", cause)
    return passed(message)


def _key(question: Question | str) -> object:
    if isinstance(question, Prompt):
        return question.text, question.max_tokens
    return question if isinstance(question, str) else question.name


def _part(session: Session, entry: Entry, question: Question) -> _Parting | None:
    answer = session.recall(question)
    if answer.is_excused or answer.required().text.strip() == entry.text.strip():
        return None
    if isinstance(question, Prompt) and (
        found := _by_tokens(session, entry, question, answer.text)
    ):
        return _Parting(*found, entry, answer)

    before, now = symptoms.words(entry.text), symptoms.words(answer.text)
    index = divergence.first_difference([*before, ""], [*now, ""])
    if index is None:
        return _Parting(TIE, "punctuation, spacing or case", entry, answer)
    if isinstance(question, Clip):
        rate = transcripts.error_rate(entry.text, answer.text)
        slip = max(transcripts.MAX_ERROR_RATE / 2, 1 / max(len(before), 2))
        weight = FAULT if rate > 2 * transcripts.MAX_ERROR_RATE else CLEAR if rate > slip else TIE
    else:
        obvious = symptoms.words(question.continuation)[: index + 1] == before[: index + 1]
        weight = SUSPICIOUS if index < EARLY or obvious else TIE
    return _Parting(weight, f"word {index + 1}", entry, answer)


def _by_tokens(
    session: Session, entry: Entry, prompt: Prompt, text: str
) -> tuple[float, str] | None:
    pipeline = tokens.pipeline(session)
    if not pipeline or not entry.tokens:
        return None
    try:
        run = pipeline.generate(pipeline.encode(prompt.text), prompt.max_tokens)
        ids, before = ([token.id for token in each.tokens] for each in (run, entry))
        if (index := divergence.first_difference(ids, before)) is None:
            # The engine agrees, so one of the texts took a near tie, unless decoding has changed.
            alike = set(symptoms.words(entry.text)) & set(symptoms.words(text))
            return (TIE, "a near tie") if alike else None
        recurs = partial(pipeline.repeats, run, index + 1)
        fork = divergence.Fork(
            ids[:index], run.tokens[index], entry.tokens[index], index < EARLY, recurs
        )
        weight = divergence.weigh(pipeline, prompt, fork)
    except tokens.Refused:
        return None
    if weight == divergence.UNKNOWN:
        weight = SUSPICIOUS if index < EARLY else TIE
    return weight, f"token {index + 1}"
