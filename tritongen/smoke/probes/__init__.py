"""The probes, in the order in which they run. Each takes a session and returns a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

from tritongen.smoke.models import Kind
from tritongen.smoke.probes import opening
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import Verdict

TEXT: tuple[Kind, ...] = ("text",)
SPEECH: tuple[Kind, ...] = ("speech",)
ALWAYS = ("ready", "generate", "alive")
"""Every other probe depends on these, so --only and --skip leave them in."""


@dataclass(frozen=True)
class Probe:
    id: str
    run: Callable[[Session], Verdict]
    kinds: tuple[Kind, ...] = TEXT + SPEECH
    stress: bool = False
    """It could hurt a server, or disturb its other clients."""


PROBES = (
    Probe("generate", opening.generate),
    Probe("blank", opening.blank),
    Probe("echo", opening.echo, TEXT),
)
