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
# Neither a near tie nor two replicas that take turns would follow this order.
_OFF_IN_TURN = (True, True, False, True, False)


def can_be_switched_off(session: Session) -> bool:
    return any(map(session.model.takes, _NONE))


def spoil(session: Session, answer: Answer, is_better: Callable[[Answer], bool]) -> bool:
    """Whether the reply is better without penalties, and only without them, time after time."""

    def is_as_expected(is_off: bool) -> bool:
        return is_better(session.try_ask(answer.prompt, **(_NONE if is_off else {}))) == is_off

    return can_be_switched_off(session) and all(map(is_as_expected, _OFF_IN_TURN))
