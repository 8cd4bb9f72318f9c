"""Requests at the same time, and requests that should be refused."""

import itertools
from dataclasses import replace
from typing import Any

from tritongen.smoke.analysis import causes, symptoms, transcripts
from tritongen.smoke.clips import Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import liveness
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import GENTLE_WIDTH, STRESS_WIDTH, Answer, Session, Unanswered
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned

_BATCHING = (
    "Requests in one batch disturb each other, or responses go to the wrong request."
) + on(TRITON, "look at padding and lengths in pre- and postprocessing, then try a newer release.")
_MALFORMED: dict[str, tuple[dict[str, Any], ...]] = {
    "text": (
        {"text_input": ""},
        {"text_input": "\x00\ufffe"},
        {"max_tokens": 0},
        {"beam_width": 999},
        {"temperature": -1.0, "top_p": 7.0},
        {"stop_words": ["", " "], "bad_words": [""]},
    ),
    "speech": (
        {"WAV": [0.0], "WAV_LENS": 0},
        {"WAV": [0.0] * 160, "WAV_LENS": 10**6},
        {"audio": "bm90IGF1ZGlv"},
        {"TEXT_PREFIX": "<|no such token|>", "language": "no such language"},
    ),
}


def concurrency(session: Session) -> ProbeVerdict:
    """Fails on crossed, blank, garbled or wrong answers among 4 requests at once, or 20 with
    `--stress`. Warns of a queue that stays full."""
    alone = [answer for answer in session.built_in or session.opening if not answer.is_blank]
    if not alone:
        return skipped("there is no answer to compare with")
    if session.width == 1:
        return skipped("needs --stress: a few requests at once can overfill this engine's decoder")
    for width in (GENTLE_WIDTH, STRESS_WIDTH)[: 1 + session.stress]:
        quick = [answer for answer in alone if not _is_long(answer)]
        peers = (quick or alone) if width > GENTLE_WIDTH else alone
        expected = list(itertools.islice(itertools.cycle(peers), width))
        replies = _at_once(session, expected)
        pairs = [
            pair for pair in zip(expected, replies, strict=True) if not _was_turned_away(pair[1])
        ]
        if fault := _disturbance(session, pairs, alone, f"with {width} at once, "):
            return fault
    session.width = session.shared.most_in_flight if len(pairs) == width else 1
    if len(pairs) < width:
        shed = next(reply for reply in replies if _was_turned_away(reply))
        message = f"{width - len(pairs)} of {width} requests at once are turned away"
        return warned(message, "A queue or rate limit is this low.", shed.exchange)
    reworded = sum(before.text != now.text for before, now in pairs)
    note = f"; {reworded} are worded differently, which batching may do" if reworded else ""
    if retried := sum(reply.exchange.retries > 0 for reply in replies):
        note += f"; {retried} were turned away at first, and answered when sent again"
    return passed(f"{width} requests at once each get their own answer{note}")


def _at_once(session: Session, earlier: list[Answer]) -> list[Answer]:
    # Queueing is no hang, so a larger burst has longer.
    timeout_factor = 1 if len(earlier) <= GENTLE_WIDTH else 3

    def ask(answer: Answer) -> Answer:
        try:
            return session.try_ask(answer.question, timeout_factor=timeout_factor)
        except Unanswered as unanswered:
            if _was_turned_away(reply := session.read(answer.question, unanswered.exchange)):
                return reply
            raise

    session.width = len(earlier)
    try:
        return session.overlap(ask, earlier)
    finally:
        # Until this probe has passed, a fault of batching could be blamed on any other.
        session.width = 1


def _is_long(answer: Answer) -> bool:
    return isinstance(answer.question, Clip) and answer.question.is_long


def _was_turned_away(answer: Answer) -> bool:
    failure = answer.exchange.failure
    return bool(failure and failure.kind == "busy")


def _disturbance(
    session: Session, pairs: list[tuple[Answer, Answer]], alone: list[Answer], when: str
) -> ProbeVerdict | None:
    lost = []
    for before, now in pairs:
        if now.exchange.failure:
            return causes.request_failed(now.exchange, when)
        if now.text == before.text:
            continue
        problem = None
        if now.is_blank:
            problem = "is blank"
        elif owner := next((other for other in alone if _belongs_to(now, other, before)), None):
            problem = f"belongs to {owner.label}: {quoted(now.raw)}"
        elif (found := symptoms.garbage(now.text)) and not symptoms.garbage(before.text):
            problem = f"holds {found}"
        if problem:
            return failed(f"{when}the reply to {now.label} {problem}", _BATCHING, now.exchange)
        if _became_wrong(before, now):
            lost.append(now)
    # A near tie can cost one prompt its answer, but not two different ones.
    if len({now.label for now in lost}) > (session.model.kind == "text"):
        message = f"{when}{len(lost)} replies go wrong: {lost[0].label} gave {quoted(lost[0].text)}"
        return failed(message, _BATCHING, lost[0].exchange)
    return None


def _belongs_to(now: Answer, other: Answer, before: Answer) -> bool:
    if other.question == now.question or other.text == before.text:
        return False
    if symptoms.without_spaces(now.raw) == symptoms.without_spaces(other.raw):
        return True
    as_if = replace(now, question=other.question)
    return as_if.is_right and not replace(before, question=other.question).is_right


def _became_wrong(before: Answer, now: Answer) -> bool:
    if isinstance(now.question, Clip):
        return transcripts.error_rate(before.text, now.text) > 2 * transcripts.MAX_ERROR_RATE
    return before.is_right and not now.is_right


def bad_requests(session: Session) -> ProbeVerdict:
    """Fails if the model stops answering after a malformed request."""
    model = session.model
    question = liveness.smallest_question(session)
    sent = 0
    for fields in _MALFORMED[model.kind or "text"]:
        if not any(map(model.takes, fields)):
            continue
        session.send(session.request(question, **fields))
        sent += 1
        if death := liveness.check(session, "after a malformed request"):
            return death
    return passed(f"it survives {sent} malformed requests")
