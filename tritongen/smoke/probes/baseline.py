"""Comparing a candidate's answers with those of --baseline."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tritongen.formats.baseline import Baseline, Observed, Recorded
from tritongen.results import Status
from tritongen.smoke.analysis import agreement, counts, penalties, tokens, transcripts
from tritongen.smoke.analysis.agreement import Agreement
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import baseline_endings, differences, lengths, recording
from tritongen.smoke.probes.baseline_answers import by_divergences
from tritongen.smoke.probes.baseline_endings import Pairs
from tritongen.smoke.probes.cases import LoadedCase
from tritongen.smoke.prompts import ProbePrompt, Question
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, skipped, warned, worst_of

_WARN_BELOW, _FAIL_BELOW = 0.85, 0.75
# In nats. Rounding to 8 bits gives a quarter of it, and a tenth more perplexity gives more.
_MOST_LOG_PROB_CHANGE = 0.15
_OTHER_WORDS = "Suspect the quantisation, other weights, or other audio features."


def compare(
    every: Sequence[LoadedCase], baseline: Baseline, least: float | None, session: Session
) -> ProbeVerdict:
    """Fails on other token counts or endings than those of `--baseline`, on low agreement with its
    replies, and on a default penalty that leads away from them."""
    if (name := _matching_model(baseline, session)) is None:
        return skipped(f"the baseline has no {session.model.kind} model that is asked in this way")
    entries = baseline.models[name]
    pairs, missing = _answers(session, every, entries)
    one_by_one = by_divergences(session, name, pairs)
    if session.model.kind == "speech":
        verdicts = [_by_words(pairs, least)] * (baseline.version > 1) + [one_by_one]
        verdict = _joined(verdicts, lambda: _OTHER_WORDS)
    elif baseline.version == 1:
        evidence = differences.Evidence(entries)
        verdict = _joined([one_by_one], partial(differences.cause, session, evidence))
    else:
        observed = baseline.observed.get(name, Observed())
        verdict = _compare_text(session, entries, observed, pairs, one_by_one, least)
        if session.script.continues:
            session.shared.completions_cause = verdict.cause
    if missing:
        cause = "A baseline holds no audio. Give the same --audio and --cases as when it was saved."
        verdict = _joined([verdict, warned(f"not compared: {', '.join(missing)}", cause)], str)
    return verdict


def _matching_model(baseline: Baseline, session: Session) -> str | None:
    """By its name, or else by its kind."""
    speech = session.model.kind == "speech"
    alike = [n for n, e in baseline.models.items() if e and (e[0].clip is not None) == speech]
    if baseline.version > 1 or session.model.same_as:
        alike = [name for name in alike if baseline.models[name][0].chat == session.script.chats]
    return session.model.name if session.model.name in alike else next(iter(alike), None)


def _answers(
    session: Session, every: Sequence[LoadedCase], entries: Sequence[Recorded]
) -> tuple[Pairs, list[str]]:
    """The answers to compare one by one, and the names of the clips that this run lacks."""
    # The run's own copy of a question knows its right answer, and may have been asked already.
    known = {_key(q): recording.unwrapped(q) for q in recording.repeatable(every, session)}
    entries = [entry for entry in entries if "divergence" in entry.judged_by]
    stored = [e.clip or ProbePrompt(e.prompt or "", e.max_tokens) for e in entries]
    questions = [known.get(_key(question), question) for question in stored]
    asked = [(e, q) for e, q in zip(entries, questions, strict=True) if not isinstance(q, str)]
    answers = session.overlap(lambda pair: (pair[0], session.cached_or_ask(pair[1])), asked)
    pairs = [(entry, answer.required()) for entry, answer in answers if not answer.is_overlong_clip]
    return pairs, [question for question in questions if isinstance(question, str)]


def _key(question: Question | str) -> object:
    if isinstance(question, ProbePrompt):
        return question.text, question.max_tokens
    return question if isinstance(question, str) else question.name


def _joined(verdicts: Sequence[ProbeVerdict], find_cause: Callable[[], str]) -> ProbeVerdict:
    """Exact evidence comes with its own cause, which also explains the rest."""
    exact = (each for each in verdicts if each.status == "fail" and each.cause)
    worst = next(exact, None) or worst_of(verdicts) or verdicts[0]
    cause = worst.cause
    if worst.status in ("fail", "warn"):
        cause = cause or find_cause()
    message = "\n".join(each.message for each in (worst, *(v for v in verdicts if v is not worst)))
    measures = {key: value for each in verdicts for key, value in each.measures.items()}
    return replace(worst, message=message, cause=cause, measures=measures)


def _compare_text(
    session: Session,
    entries: Sequence[Recorded],
    observed: Observed,
    pairs: Pairs,
    one_by_one: ProbeVerdict,
    least: float | None,
) -> ProbeVerdict:
    counted = counts.compare(session, observed.counts, "the baseline")
    # With other prompts, agreement would say nothing about the model.
    if counted.status == "fail":
        return counted
    short = _measure(session, [entry for entry in entries if "agreement" in entry.judged_by])
    if not short.positions:
        return failed("agreement could not be measured", "The baseline holds no reply to follow.")
    agreed = _by_agreement(short, least)
    endings = baseline_endings.compare(session, observed, short, pairs)
    # A damaged model ends its replies elsewhere too, with nothing wrong in its end token.
    if short.share < _FAIL_BELOW:
        endings = replace(endings, cause="")
    verdicts = [agreed, *(verdict for verdict in (counted, endings) if verdict.status != "skip")]
    long = None
    if far := [entry for entry in entries if "position" in entry.judged_by]:
        trial = session.try_ask(ProbePrompt(far[0].prompt or "", 1), timeout_factor=2)
        if trial.refused_as_too_long:
            message = "the baseline's long prompts are refused"
            verdicts.append(warned(message, lengths.SHORT_CONTEXT, trial.exchange))
        elif (measured := _measure(session, far, width=1)).positions:
            long = measured
            verdicts.append(_by_position(long, short, least))
    unchanged = {"token counts": counted.status == "pass", "endings": endings.status == "pass"}
    checked = [name for name, is_same in unchanged.items() if is_same]
    evidence = differences.Evidence(entries, short, long, observed.first_log_probs, checked)
    # A mild penalty leaves agreement high, but can be proved.
    if least is None and (spoilt := differences.spoilt_by_penalty(session, evidence)):
        message = f"{len(spoilt)} replies follow the baseline further when asked for no penalties"
        verdicts.append(failed(message, penalties.CAUSE, *spoilt[:2]))
    return _joined([*verdicts, one_by_one], partial(differences.cause, session, evidence))


def _measure(session: Session, entries: Sequence[Recorded], width: int = 0) -> Agreement:
    measure = partial(recording.with_progress, session, "baseline", items=entries, width=width)
    pipeline = tokens.pipeline(session)
    if pipeline and all(entry.tokens or not entry.text for entry in entries):
        key = tuple((entry.prompt, *(entry.tokens or ())) for entry in entries)
        with contextlib.suppress(tokens.Refused):
            work = partial(measure, partial(agreement.by_tokens, pipeline))
            return Agreement(session.shared.memo.once(key, work), "tokens")
    glue = "" if any(entry.text.startswith(" ") for entry in entries) else " "
    return Agreement(measure(lambda entry: agreement.by_text(session, entry, glue)), "text")


def _by_agreement(measured: Agreement, least: float | None) -> ProbeVerdict:
    (low, high), change, worst = measured.interval, measured.log_prob_change, measured.worst
    lines = [
        f"agreement {measured.share:.1%} (95% interval {low:.1%} to {high:.1%}) "
        f"at {measured.positions:,} positions"
    ]
    if measured.unit == "text":
        lines[0] += ", measured on text, since tokens cannot be seen on both sides"
    if not all(tally.was_fed for tally in measured.tallies):
        lines.append("replies count up to their first disagreement: the model takes no long prefix")
    if change is not None:
        lines.append(f"the log-prob of an agreed token changes by {change:.3f} on average")
    lines += [f"worst: {t.agreed} of {t.positions} after {quoted(t.prompt, 50)}" for t in worst]
    measures: dict[str, Any] = {
        "agreement": round(measured.share, 4),
        "agreement_interval": [round(low, 4), round(high, 4)],
        "positions": measured.positions,
        "measured_on": measured.unit,
        "log_prob_change": change and round(change, 4),
        "worst_prompts": [
            {"prompt": t.prompt, "agreement": round(t.agreed / t.positions, 4)} for t in worst
        ],
    }
    evidence = [tally.exchange for tally in worst[:2] if tally.exchange]
    return _judged(
        ProbeVerdict("pass", "\n".join(lines), "", evidence, measures),
        measured.share,
        change,
        least,
    )


def _by_position(long: Agreement, short: Agreement, least: float | None) -> ProbeVerdict:
    change = long.log_prob_change
    message = f"after a long text, agreement is {long.share:.1%} at {long.positions} positions"
    if change is not None:
        message += f", and log-probs change by {change:.3f}"
    measures = {
        "long_agreement": round(long.share, 4),
        "long_log_prob_change": change and round(change, 4),
    }
    evidence = [tally.exchange for tally in long.worst[:1] if tally.exchange]
    # These positions are few, so they count only as far as chance cannot explain them.
    verdict = _judged(
        ProbeVerdict("pass", message, "", evidence, measures), long.interval[1], change, least
    )
    is_worse = long.interval[1] < min(short.interval[0], _WARN_BELOW) and least is None
    return replace(verdict, status="fail") if is_worse else verdict


def _by_words(pairs: Pairs, least: float | None) -> ProbeVerdict:
    if not pairs:
        return skipped("no clip could be compared")
    rate = transcripts.error_rate(
        " ".join(entry.text for entry, _ in pairs), " ".join(answer.text for _, answer in pairs)
    )
    _, worst = max(pairs, key=lambda pair: transcripts.error_rate(pair[0].text, pair[1].text))
    message, share = f"the word error rate against the baseline is {rate:.1%}", max(0.0, 1 - rate)
    measures = {
        "agreement": round(share, 4),
        "word_error_rate": round(rate, 4),
        "measured_on": "words",
    }
    return _judged(
        ProbeVerdict("pass", message, "", [worst.exchange], measures), share, None, least
    )


def _judged(
    verdict: ProbeVerdict, share: float, change: float | None, least: float | None
) -> ProbeVerdict:
    """A line that the user has drawn takes the place of all of ours."""
    fail_below, warn_below = (_FAIL_BELOW, _WARN_BELOW) if least is None else (least, least)
    status: Status = "fail"
    if share < fail_below:
        reason = f"agreement is below {100 * fail_below:g}%"
    elif least is None and (change or 0) > _MOST_LOG_PROB_CHANGE:
        reason = f"log-probs change by more than {_MOST_LOG_PROB_CHANGE}"
    elif share < warn_below:
        status, reason = "warn", f"agreement is below {100 * warn_below:g}%"
    else:
        return replace(verdict, evidence=())
    return replace(verdict, status=status, message=f"{reason}\n{verdict.message}")
