"""Whether a server penalises repetition by default, which asking without penalties shows."""

from collections.abc import Callable

from tritongen.smoke.servers import LLAMA_CPP, VLLM, on
from tritongen.smoke.session import Answer, Session

CAUSE = (
    "The server's sampler has a penalty on by default: asked for none, it answers as it should."
    + on(LLAMA_CPP, "look at --repeat-penalty, --presence-penalty, --frequency-penalty and DRY.")
    + on(VLLM, "look at the model's generation_config.json, or use --generation-config vllm.")
)
# Each is sent only to a server that takes it.
_NONE = {
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repetition_penalty": 1.0,
    "repeat_penalty": 1.0,
    "dry_multiplier": 0.0,
}


def can_be_switched_off(session: Session) -> bool:
    return any(map(session.model.takes, _NONE))


def spoil(session: Session, answer: Answer, is_better: Callable[[Answer], bool]) -> bool:
    """Whether the reply is better without penalties. A near tie would not recur both ways."""

    def improves() -> bool:
        return is_better(session.try_ask(answer.prompt, timeout_factor=1, **_NONE))

    if not can_be_switched_off(session):
        return False
    return improves() and not is_better(session.ask(answer.prompt)) and improves()
