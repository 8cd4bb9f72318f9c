"""Whether what a server says about a reply is true: why it ended, its size, and its framing."""

from dataclasses import replace
from typing import Any

from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import controls, streams, whole_reply
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned

_FEW_TOKENS = 3
_COUNTS = ("num_input_tokens", "num_output_tokens", "total_tokens")
_WRONG_REASON = (
    "Clients read finish_reason to tell a whole answer from one that was cut off. It must be "
    "length when max_tokens ended the reply, and stop otherwise."
)
_WRONG_USAGE = "Billing and context budgets depend on usage. It must count the engine's tokens."
_FRAMING = (
    "A stream is server-sent events of one id, each closed by a blank line. One finish_reason "
    "follows the text, and [DONE] comes last. Look at the frontend, and at any proxy after it."
)


def finish_reason(session: Session) -> ProbeVerdict:
    """Fails if truncation is reported as `stop`, or a stop word as `length`, plain or streamed."""
    full = session.longest_reply
    if len(full.text.split()) <= _FEW_TOKENS:
        return skipped("no reply is long enough to be cut")
    trials: list[tuple[str, Answer, dict[str, Any]]]
    trials = [("length", full, {"max_tokens": _FEW_TOKENS})]
    targets = controls.target_words(session, "stop_words", followed_by=2)
    if not isinstance(targets, ProbeVerdict):
        before, word = targets[0]
        trials.append(("stop", before, {"stop_words": [f" {word}", word]}))
    trials = [(r, a, fields | mode) for r, a, fields in trials for mode in streams.modes(session)]
    answers = session.overlap(lambda trial: session.ask(trial[1].prompt, **trial[2]), trials)
    for (right, uncut, _), answer in zip(trials, answers, strict=True):
        reason, text = answer.exchange.value("finish_reason"), answer.text.strip()
        # A reply that took another course, or was not cut, is for other probes to judge.
        is_cut = uncut.text.strip().startswith(text) and text != uncut.text.strip()
        if reason != right and is_cut:
            form = "stream" if answer.exchange.request.streamed else "reply"
            how = "cut by max_tokens" if right == "length" else "ended by a stop word"
            message = f"a {form} {how} has the finish_reason {reason!r:.40}, not {right!r}"
            return failed(message, _WRONG_REASON, answer.exchange)
    if cap := next(filter(None, map(whole_reply.capped, session.built_in)), None):
        return replace(cap, cause=f"{cap.cause}Otherwise the finish_reason is wrong.")
    return passed(f"{len(answers)} replies give the true reason for their end")


def usage(session: Session) -> ProbeVerdict:
    """Fails on token counts that do not add up, do not fit the texts, or differ in a stream. Warns
    if there are none."""
    full = session.longest_reply
    short = session.ask(replace(full.prompt, max_tokens=_FEW_TOKENS))
    for answer in (short, *session.built_in):
        if None in _counts(answer):
            return warned("a reply has no usage", _WRONG_USAGE, answer.exchange)
        is_cut = answer is short and len(short.text) < len(full.text)
        if problem := _miscount(answer, is_cut):
            return failed(f"usage {problem}", _WRONG_USAGE, answer.exchange)
    longer = session.ask(replace(full.prompt, text=f"Well then. {full.prompt.text}", max_tokens=1))
    if _counts(longer)[0] == _counts(short)[0]:
        return failed("usage does not grow with the prompt", _WRONG_USAGE, longer.exchange)
    told = "{} + {} = {} tokens".format(*_counts(short))
    if not streams.is_available(session):
        return passed(told)
    streamed = session.try_ask(short.prompt, stream=True, stream_usage=True)
    if None in _counts(streamed):
        message = "a stream has no usage, though stream_options asks for it"
        return warned(message, _WRONG_USAGE, streamed.exchange)
    if _counts(streamed) != _counts(short) and streamed.text == short.text:
        message = f"a stream's usage is {_counts(streamed)}, and the plain reply's {_counts(short)}"
        return failed(message, _WRONG_USAGE, streamed.exchange, short.exchange)
    return passed(f"{told}, plain and streamed")


def _counts(answer: Answer) -> list[object]:
    return [answer.exchange.value(name) for name in _COUNTS]


def _miscount(answer: Answer, is_cut: bool) -> str | None:
    given, made, total = _counts(answer)
    if not (isinstance(given, int) and isinstance(made, int)) or total != given + made:
        return f"does not add up: {given!r:.20} + {made!r:.20} is not {total!r:.20}"
    if given < len(answer.prompt.text.split()):
        return f"counts {given} tokens in the prompt {answer.label}"
    limit = answer.prompt.max_tokens
    if not (limit if is_cut else len(answer.text.split())) <= made <= limit:
        return f"counts {made} tokens in {quoted(answer.text)}, with max_tokens {limit}"
    return None


def stream_framing(session: Session) -> ProbeVerdict:
    """Fails on a stream that is no events, an event left open, not exactly one `finish_reason`, or
    text after it. Warns of several ids, and of no `[DONE]`."""
    exchange = session.ask(session.longest_reply.prompt, stream=True).exchange
    events = exchange.responses
    faults = [fault for event in events for fault in event["framing"]]
    ends = [number for number, event in enumerate(events) if "finish_reason" in event]
    if len(ends) != 1:
        faults.append(f"{len(ends)} chunks have a finish_reason")
    elif any(any(event.get("text_output", ())) for event in events[ends[0] + 1 :]):
        faults.append("text follows the finish_reason")
    if any("done" in event for event in events[:-1]):
        faults.append("events follow [DONE]")
    if faults:
        return failed(faults[0], _FRAMING, exchange)
    # OpenAI's own SDK takes both of these.
    if len({event["id"][0] for event in events if "id" in event}) > 1:
        return warned("the chunks of one stream have different ids", _FRAMING, exchange)
    if "done" not in events[-1]:
        return warned("the stream does not end with [DONE]", _FRAMING, exchange)
    return passed(f"{len(events)} events are well framed")
