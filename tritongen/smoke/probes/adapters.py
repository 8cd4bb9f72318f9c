"""Whether each LoRA adapter changes the replies to its own requests, and to no others."""

from collections.abc import Sequence

from tritongen.smoke import prompts
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, merged, passed

# Open-ended, so that a small change shows.
_PROMPTS = [ProbePrompt(text, 12) for text in prompts.VARIED[:3]]
_LEAST_CHANGE = 0.01
_NOT_APPLIED = (
    "The adapter is not applied to its own requests, or it is applied to all. Check that its "
    "name reaches the engine, and that its weights are loaded and are not zero."
)
_LEAKED = (
    "The adapter stays applied after its request, or within its batch, or its KV blocks are "
    "reused for the base model."
)


def adapters(session: Session) -> ProbeVerdict:
    """Fails if an adapter changes neither text nor log-probs, or if the base model gives its reply
    beside or after a request for it."""
    base = [_ask(session, prompt) for prompt in _PROMPTS]
    names = session.model.adapters
    faults = [fault for name in names if (fault := _try(session, name, base))]
    shown = f"{len(names)} of {len(names)} adapters change their own replies, and no others"
    return merged(faults) if faults else passed(shown)


def _ask(session: Session, prompt: ProbePrompt, adapter: str | None = None) -> Answer:
    answer = session.try_ask(prompt, adapter=adapter, return_log_probs=True)
    return session.ask(prompt, adapter=adapter) if answer.exchange.failure else answer


def _try(session: Session, name: str, base: Sequence[Answer]) -> ProbeVerdict | None:
    changes = False
    for before in base:
        adapted = _ask(session, before.prompt, name)
        after = _ask(session, before.prompt)
        if adapted.text == before.text:
            # The two replies of the base model show how far rounding moves its log-probs.
            noise = _log_prob_change(before, after)
            changes |= _log_prob_change(before, adapted) > _LEAST_CHANGE + 3 * noise
            continue
        changes = True
        # A near tie could do it once.
        leaks = (_leak(session, name, adapted) for _ in range(2))
        if (leak := next(leaks)) and next(leaks):
            message = f"the adapter {name} leaks: the base model now gives {quoted(leak.text)}"
            return failed(message, _LEAKED, leak.exchange, before.exchange)
    if changes:
        return None
    message = f"the adapter {name} changes nothing: {len(base)} replies are the base model's"
    return failed(message, _NOT_APPLIED, adapted.exchange, before.exchange)


def _leak(session: Session, name: str, adapted: Answer) -> Answer | None:
    """The base model's reply, beside a request for the adapter or after it, if it is adapted."""
    _, beside = session.overlap(lambda each: _ask(session, adapted.prompt, each), (name, None))
    replies = (beside, _ask(session, adapted.prompt))
    return next((reply for reply in replies if reply.text == adapted.text), None)


def _log_prob_change(one: Answer, other: Answer) -> float:
    pairs = zip(*(each.exchange.values("output_log_probs") for each in (one, other)), strict=False)
    numbers = ((a, b) for a, b in pairs if isinstance(a, float) and isinstance(b, float))
    return max((abs(a - b) for a, b in numbers), default=0.0)
