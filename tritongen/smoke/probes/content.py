"""Whether the replies are language, and the right language for their prompts."""

import math

from tritongen.smoke import prompts
from tritongen.smoke.analysis import symptoms
from tritongen.smoke.analysis.copying import cause_of_nonsense
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, warned

_LEAKED_TOKENS = (
    "Special tokens are not skipped when the reply is decoded, or generation runs past an end "
    "token that the engine was not given."
) + on(TRITON, "look at skip_special_tokens in postprocessing.")
_FINE_TUNE = "For a narrow fine-tune, use --skip known-answers and give your own with --cases."


def garbage(session: Session) -> ProbeVerdict:
    """Fails on runs of one character, random tokens, U+FFFD, control tokens, NaN log-probs, and
    loops in two replies or in a count. Warns of one tight loop."""
    lengthy = session.ask_all(session.script.lengthy, return_log_probs=True)
    for answer in lengthy:
        values = [
            *answer.exchange.values("output_log_probs"),
            *answer.exchange.values("cum_log_probs"),
        ]
        if any(v is None or (isinstance(v, float) and not math.isfinite(v)) for v in values):
            message = f"the log-probs for {answer.label} are NaN or infinite"
            return failed(message, cause_of_nonsense(session), answer.exchange)
    if symptoms.end_in_random_tokens([answer.text for answer in lengthy]):
        message = f"long replies turn into random tokens: {quoted(lengthy[0].text)}"
        return failed(message, cause_of_nonsense(session), lengthy[0].exchange)
    answers = session.opening + lengthy
    return (
        find_corruption(session, answers)
        or _loops(session, answers)
        or passed(f"{len(answers)} replies are clean")
    )


def find_corruption(session: Session, answers: list[Answer]) -> ProbeVerdict | None:
    for answer in answers:
        asked = answer.question.text if isinstance(answer.question, prompts.ProbePrompt) else ""
        # What the user's own prompt holds, such as a chat template, its reply may repeat.
        found = symptoms.corruption(answer.text if symptoms.corruption(asked) else answer.raw)
        if found:
            # In a wrong chat template, a model writes that template's markers and answers nothing.
            answers_some = not session.model.chats or any(a.is_right for a in session.built_in)
            is_leak = "control token" in found and answers_some
            cause = _LEAKED_TOKENS if is_leak else cause_of_nonsense(session)
            judge = warned if symptoms.corruption(asked) else failed
            return judge(f"the reply to {answer.label} holds {found}", cause, answer.exchange)
    return None


def _loops(session: Session, answers: list[Answer]) -> ProbeVerdict | None:
    """One loop is a small model's habit. Two, or one in the middle of a count, is a fault."""
    loops = [(answer, found) for answer in answers if (found := symptoms.loop(answer.text))]
    telling = [(answer, loop) for answer, loop in loops if loop.is_tight or _is_counting(answer)]
    if not telling:
        return None
    answer, loop = telling[0]
    message = f"the reply to {answer.label} is stuck on {quoted(loop.unit)}, {loop.repeats} times"
    if len(loops) > 1 or (_is_counting(answer) and loop.is_tight):
        return failed(
            f"{message}; {len(loops)} of {len(answers)} loop",
            cause_of_nonsense(session),
            answer.exchange,
        )
    return warned(
        message,
        f"A small model may do this. Otherwise: {cause_of_nonsense(session)}",
        answer.exchange,
    )


def _is_counting(answer: Answer) -> bool:
    return answer.is_right and answer.text.strip()[:1].isdigit()


def known_answers(session: Session) -> ProbeVerdict:
    """Fails if all 5 easy answers are missed. Warns if 4 are."""
    answers = session.built_in + session.ask_all(session.script.knowledge)
    missed = [answer for answer in answers if not answer.is_right]
    score = f"{len(answers) - len(missed)} of {len(answers)} easy answers are right"
    if len(missed) < len(answers) - 1:
        return passed(score)
    judge = failed if len(missed) == len(answers) else warned
    example = f"{missed[0].label} gave {quoted(missed[0].text)}"
    return judge(
        f"{score}: {example}",
        f"{cause_of_nonsense(session)} {_FINE_TUNE}",
        *(a.exchange for a in missed[:2]),
    )
