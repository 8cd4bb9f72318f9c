"""What a probe can need of a model or of the run. A probe whose need is not met is skipped."""

from collections.abc import Callable
from dataclasses import dataclass

from tritongen.smoke.analysis import copying
from tritongen.smoke.probes import streams
from tritongen.smoke.session import Session


@dataclass(frozen=True)
class Need:
    is_met: Callable[[Session], object]
    otherwise: str
    """The reason for the skip."""
    is_option: bool = False
    """The user's options decide it, and not the server."""
    is_listed: bool = True
    """False if few servers meet it, so that a report is not full of skips."""


def takes(name: str) -> Need:
    return Need(lambda session: session.model.takes(name), f"the model declares no {name}")


def gives(name: str) -> Need:
    return Need(lambda session: name in session.model.outputs, f"the model gives no {name}")


STRESS = Need(lambda session: session.stress, "needs --stress", is_option=True)
DECODER_ROOM = Need(
    lambda session: session.may_feed_decoder,
    "needs --stress: a long decoder prompt can end other clients' requests",
    is_option=True,
)
GREEDY = Need(
    lambda session: not session.searches_beams,
    "the model serves beam search, and this probe needs greedy replies",
    is_option=True,
)
CLIPS = Need(lambda session: session.clips, "the bundled clips are left out", is_option=True)
HF_MODEL = Need(lambda session: session.reference, "needs --hf-model", is_option=True)
STREAMS = Need(streams.is_available, "the model does not stream through this URL")
SAMPLES = Need(lambda session: session.model.can_sample, "the model cannot be asked to sample")
COPIES = Need(copying.copied, copying.CANNOT_COPY)
BEAMS = Need(
    lambda s: s.model.takes("beam_width") and s.engine and s.engine.max_beam_width > 1,
    "no config shows a max_beam_width over 1",
)


ADAPTERS = Need(lambda s: s.model.adapters, "the model has no adapters", is_listed=False)
OPENAI = Need(lambda s: s.client.protocol == "openai", "it is not OpenAI's API", is_listed=False)
CHAT_ROUTE = Need(lambda s: s.model.chats, "it is not OpenAI's chat route", is_listed=False)
STATES_CONTEXT = Need(lambda s: s.model.context_length, "no limit is stated", is_listed=False)
