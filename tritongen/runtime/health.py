"""The one policy on whether a deployment is alive. Triton's health routes miss a dead engine.

The evidence is an answer to a small request, the probe, or tokens that the engine makes for other
clients. The stacks' health check, the gateway and `smoke` each gather it over their own transport.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

from . import error_codes
from .description import Description

STALL_TIMEOUT_S = 120

State = Literal["answers", "busy", "waiting", "stalled", "failed"]

# Silence would not reach Whisper's engine.
_TONE = [0.1 * math.sin(sample / 6) for sample in range(1600)]
_OTHER_BEAM_WIDTH = "same beam width"


@dataclass(frozen=True)
class Evidence:
    answered: bool = False
    """Whether the probe has had a whole answer."""
    error: str | None = None
    """The text of the error that ended the probe, as Triton sent it."""
    waited: float = 0
    """The seconds since the check began."""
    since_progress: float = math.inf
    """The seconds since the engine was last seen to make tokens for another request."""


@dataclass(frozen=True)
class Verdict:
    state: State
    """`waiting` means that there is no evidence yet, either way."""
    detail: str

    @property
    def healthy(self) -> bool:
        return self.state in ("answers", "busy")


def probe(description: Description) -> dict[str, Any]:
    """The inputs of a small request that reaches the engine, through either entry model.

    It has the deployment's own beam width, since an engine that is given two widths at once can
    end every request. The second token is the first that reads the KV cache.
    """
    prompt = {"WAV": _TONE} if description.kind == "speech" else {"text_input": "Hi"}
    beams = {"beam_width": description.beam_width} if description.beam_width > 1 else {}
    return {**prompt, **beams, "max_tokens": 2}


def ping(description: Description) -> dict[str, Any]:
    """An invalid request for the BLS model. Its error shows that it is alive, at no GPU time."""
    return {**probe(description), "max_tokens": 0}


def is_pong(error: str) -> bool:
    """Whether the BLS model itself has refused the ping, and not Triton in its place."""
    return error_codes.split(error)[1] == error_codes.INVALID_REQUEST


def should_probe(has_work: bool, waited: float, stall_timeout: float = STALL_TIMEOUT_S) -> bool:
    """An engine that holds requests first gets time to show progress, which costs it nothing.

    It is still probed in the end, since a dead engine goes on reporting the requests that it held.
    """
    return not has_work or waited > stall_timeout / 4


def is_overload(error: str) -> bool:
    """Whether other clients' requests caused this refusal, so that it proves nothing."""
    code = error_codes.split(error)[1]
    return (
        error_codes.QUEUE_FULL in (code, error_codes.of_triton(error))
        or _OTHER_BEAM_WIDTH in error.lower()
    )


def judge(evidence: Evidence, stall_timeout: float = STALL_TIMEOUT_S) -> Verdict:
    if evidence.error is not None and not is_overload(evidence.error):
        return Verdict("failed", evidence.error)
    if evidence.answered:
        return Verdict("answers", "answers")
    if evidence.since_progress < stall_timeout:
        return Verdict("busy", "busy, and making progress")
    if evidence.waited >= stall_timeout:
        return Verdict("stalled", f"stalled: no answer and no progress in {stall_timeout:g} s")
    return Verdict("waiting", "no answer and no progress yet")
