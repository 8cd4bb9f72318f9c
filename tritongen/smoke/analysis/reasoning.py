"""Finding out whether a model reasons before it answers, and whether that can be switched off."""

from dataclasses import replace
from typing import Any

from tritongen.smoke import prompts
from tritongen.smoke.session import Session

_SWITCHES: tuple[dict[str, Any], ...] = (
    {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    {"reasoning_effort": "none"},
)
_FIRST_TOKENS = 6


def prepare(session: Session) -> None:
    """Probes then get its answers: with thinking off, or else with room for its thoughts."""
    model = session.model
    described = model.description and model.description.reasoning
    if not (described or (model.chats and _thinks(session))):
        return
    offered = (switch for switch in _SWITCHES if all(map(model.takes, switch)))
    session.thinking_off = next((each for each in offered if _answers_at_once(session, each)), {})
    session.reasons = True


def _thinks(session: Session) -> bool:
    return session.try_ask(replace(prompts.CAPITAL, max_tokens=_FIRST_TOKENS)).has_thoughts


def _answers_at_once(session: Session, switch: dict[str, Any]) -> bool:
    messages = [{"role": "user", "content": prompts.CAPITAL.text}]
    answer = session.try_ask(prompts.CAPITAL, messages=messages, **switch)
    return answer.is_right and not answer.has_thoughts
