"""Whether the model still answers. Triton's health endpoints stay green over a dead engine."""

import itertools
from dataclasses import replace

from tritongen.runtime import health
from tritongen.smoke.analysis import causes
from tritongen.smoke.clients.exchanges import Exchange, ModelRequest
from tritongen.smoke.clips import Clip
from tritongen.smoke.excerpts import abridged
from tritongen.smoke.prompts import Question
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import ProbeVerdict, failed

_SECONDS_AFTER_A_HANG = 3.0


def check(session: Session, when: str) -> ProbeVerdict | None:
    """Fails if the model stops answering at any point, or after the last probe. It names the
    requests before and after."""
    client = session.client
    latest = session.history[-1].failure
    has_waited = session.hang or (latest and latest.kind == "busy")
    timeout = min(client.timeout, _SECONDS_AFTER_A_HANG) if has_waited else None
    last = client.exchange(_health_request(session), timeout)
    session.history.append(last)
    if last.failure is None:
        return None
    # An overload proves nothing about the model, and neither does a gateway's own error.
    if last.failure.kind in ("busy", "gateway"):
        return causes.request_failed(last, f"it could not be reached {when}: ")

    unanswered = list(itertools.takewhile(lambda e: e.failure, reversed(session.history)))[::-1]
    answered = session.history[: -len(unanswered)][-1:]
    # Of requests in flight together, any may be the killer.
    suspects = [*answered, *unanswered[: session.width]]
    told = f"the first request that failed was {_describe(unanswered[0])}"
    if answered:
        told = f"the last request answered was {_describe(answered[0])}; {told}"
    errors = (exchange.failure.text for exchange in unanswered if exchange.failure)
    cause = causes.known("\n".join(errors)) or causes.request_failed(last).cause
    message = f"stopped answering {when} ({causes.summary(last.failure)}): {told}"
    return failed(message, cause, *suspects)


def _health_request(session: Session) -> ModelRequest:
    model = session.model
    if model.description and session.beam_width in (None, model.description.beam_width):
        return ModelRequest(model, health.probe(model.description))
    return session.request(smallest_question(session))


def smallest_question(session: Session) -> Question:
    if session.model.kind == "text":
        return replace(session.script.opening[0], max_tokens=2)
    clips = [clip for clip in (*session.clips, *session.own) if isinstance(clip, Clip)]
    return min(clips, key=lambda clip: clip.seconds)


def _describe(exchange: Exchange) -> str:
    return abridged(exchange.request.inputs, 60)
