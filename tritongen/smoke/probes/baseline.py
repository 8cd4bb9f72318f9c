"""Comparing a candidate's answers with those of --baseline."""

import contextlib
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tritongen.formats.baseline import Baseline, Recorded
from tritongen.smoke.analysis import agreement, divergence, symptoms, tokens, transcripts
from tritongen.smoke.analysis.agreement import Tally
from tritongen.smoke.analysis.divergence import CLEAR, EARLY, FAULT, SUSPICIOUS, TIE
from tritongen.smoke.clips import Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import recording
from tritongen.smoke.probes.cases import LoadedCase
from tritongen.smoke.prompts import ProbePrompt, Question
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned, worst_of

_WARN_BELOW, _FAIL_BELOW = 0.85, 0.75
_MOST_LISTED = 10
_WORST_LISTED = 3
# Among many prompts, a few clear divergences are the price of any quantisation.
_TOLERATED_SHARE = 0.25
_CAUSE = (
    "The candidate computes something else than the baseline did: suspect its quantisation or "
    "calibration, or another tokenizer or other weights."
)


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


def compare(
    every: Sequence[LoadedCase], baseline: Baseline, least: float | None, session: Session
) -> ProbeVerdict:
    """Low agreement with --baseline, or answers that diverge from it other than at near ties."""
    speech = session.model.kind == "speech"
    alike = {n: e for n, e in baseline.models.items() if e and (e[0].clip is not None) == speech}
    if baseline.version > 1 or session.model.same_as:
        chats = session.script.chats
        alike = {name: entries for name, entries in alike.items() if entries[0].chat == chats}
    if not alike:
        return skipped(f"the baseline has no {session.model.kind} model that is asked in this way")
    name = session.model.name if session.model.name in alike else next(iter(alike))
    # The run's own copy of a question knows its right answer, and may have been asked already.
    known = {_key(q): recording.unwrapped(q) for q in recording.repeatable(every, session)}
    entries = [entry for entry in alike[name] if "divergence" in entry.judged_by]
    stored = [e.clip or ProbePrompt(e.prompt or "", e.max_tokens) for e in entries]
    questions = [known.get(_key(question), question) for question in stored]
    asked = [(e, q) for e, q in zip(entries, questions, strict=True) if not isinstance(q, str)]
    answers = session.overlap(lambda pair: session.cached_or_ask(pair[1]), asked)
    pairs = [
        (e, a.required())
        for (e, _), a in zip(asked, answers, strict=True)
        if not a.is_overlong_clip
    ]

    verdicts = [_by_divergences(session, name, pairs)]
    if baseline.version > 1:
        measured = _by_words(pairs, least) if speech else _by_agreement(session, alike[name], least)
        verdicts.insert(0, measured)
    missing = [question for question in questions if isinstance(question, str)]
    if missing:
        cause = "A baseline holds no audio. Give the same --audio and --cases as when it was saved."
        verdicts.append(warned(f"not compared: {', '.join(missing)}", cause))
    message = "\n".join(verdict.message for verdict in verdicts)
    return replace(
        worst_of(verdicts) or verdicts[0], message=message, measures=verdicts[0].measures
    )


def _by_agreement(
    session: Session, entries: Sequence[Recorded], least: float | None
) -> ProbeVerdict:
    tallies, unit = _tallies(
        session, [entry for entry in entries if "agreement" in entry.judged_by]
    )
    agreed, positions = sum(t.agreed for t in tallies), sum(t.positions for t in tallies)
    if not positions:
        return failed("agreement could not be measured", "The baseline holds no reply to follow.")
    share, (low, high) = agreed / positions, agreement.interval(agreed, positions)
    changes = [change for tally in tallies for change in tally.log_prob_changes]
    change = statistics.fmean(changes) if changes else None
    worst = sorted((t for t in tallies if t.differed), key=lambda t: t.agreed / t.positions)
    worst = worst[:_WORST_LISTED]

    lines = [
        f"agreement {share:.1%} (95% interval {low:.1%} to {high:.1%}) at {positions:,} positions"
    ]
    if unit == "text":
        lines[0] += ", measured on text, since tokens cannot be seen on both sides"
    if not all(tally.was_fed for tally in tallies):
        lines.append("replies count up to their first disagreement: the model takes no long prefix")
    if change is not None:
        lines.append(f"the log-prob of an agreed token changes by {change:.3f} on average")
    lines += [f"worst: {t.agreed} of {t.positions} after {quoted(t.prompt, 50)}" for t in worst]
    measures: dict[str, Any] = {
        "agreement_interval": [round(low, 4), round(high, 4)],
        "positions": positions,
        "measured_on": unit,
        "log_prob_change": change if change is None else round(change, 4),
        "worst_prompts": [
            {"prompt": t.prompt, "agreement": round(t.agreed / t.positions, 4)} for t in worst
        ],
    }
    evidence = [tally.exchange for tally in worst[:2] if tally.exchange]
    return _judged(ProbeVerdict("pass", "\n".join(lines), _CAUSE, evidence, measures), share, least)


def _tallies(session: Session, entries: Sequence[Recorded]) -> tuple[list[Tally], str]:
    measure = partial(recording.with_progress, session, "baseline", items=entries)
    pipeline = tokens.pipeline(session)
    if pipeline and all(entry.tokens or not entry.text for entry in entries):
        key = tuple((entry.prompt, *(entry.tokens or ())) for entry in entries)
        with contextlib.suppress(tokens.Refused):
            work = partial(measure, partial(agreement.by_tokens, pipeline))
            return session.shared.memo.once(key, work), "tokens"
    glue = "" if any(entry.text.startswith(" ") for entry in entries) else " "
    return measure(lambda entry: agreement.by_text(session, entry, glue)), "text"


def _by_words(pairs: Sequence[tuple[Recorded, Answer]], least: float | None) -> ProbeVerdict:
    if not pairs:
        return skipped("no clip could be compared")
    rate = transcripts.error_rate(
        " ".join(entry.text for entry, _ in pairs), " ".join(answer.text for _, answer in pairs)
    )
    _, worst = max(pairs, key=lambda pair: transcripts.error_rate(pair[0].text, pair[1].text))
    message = f"the word error rate against the baseline is {rate:.1%}"
    measures = {"word_error_rate": round(rate, 4), "measured_on": "words"}
    verdict = ProbeVerdict("pass", message, _CAUSE, [worst.exchange], measures)
    return _judged(verdict, max(0.0, 1 - rate), least)


def _judged(verdict: ProbeVerdict, share: float, least: float | None) -> ProbeVerdict:
    verdict = replace(verdict, measures={"agreement": round(share, 4), **verdict.measures})
    fail_below, warn_below = (_FAIL_BELOW, _WARN_BELOW) if least is None else (least, least)
    if share >= warn_below:
        return replace(verdict, cause="", evidence=())
    line = fail_below if share < fail_below else warn_below
    cause = f"Agreement is below {100 * line:g}%. {verdict.cause}"
    return replace(verdict, status="fail" if share < fail_below else "warn", cause=cause)


def _by_divergences(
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
        return failed(message, _CAUSE, *evidence)
    if found and found[0].weight >= CLEAR:
        return warned(message, _CAUSE, *evidence)
    return passed(message)


def _key(question: Question | str) -> object:
    if isinstance(question, ProbePrompt):
        return question.text, question.max_tokens
    return question if isinstance(question, str) else question.name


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
