"""The user's own requests and expectations, from --cases."""

from collections.abc import Sequence

from tritongen.smoke.analysis import blanks, causes
from tritongen.smoke.cases import Case
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import Verdict, failed, passed, skipped

_MOST_LISTED = 10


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
    if answer.refused_as_too_long and not case.models:
        return None
    if answer.exchange.failure:
        return causes.broken(answer.exchange)
    if answer.is_blank and "" not in case.equals:
        message = f"the reply is {blanks.shape(answer)}"
        return failed(message, blanks.diagnose(session, answer), answer.exchange)
    if misses := list(case.misses(answer.text)):
        cause = "The model, or its quantisation, answers otherwise than the case expects."
        return failed(f"{quoted(answer.text)} {' and '.join(misses)}", cause, answer.exchange)
    return passed("")
