"""How one kind of log line is recognised, and what it means."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

from tritongen.check.findings import Severity
from tritongen.check.logs.advice import Advice
from tritongen.check.logs.progress import Occurrence, Stage

__all__ = ["LogRole", "Signature", "Stage", "at"]


class LogRole(IntEnum):
    """What a line says about a failure. Findings are reported in this order."""

    CAUSE = 0
    """Stops a build, a load or the engine."""
    SYMPTOM = 1
    """Shows a failure, so it is reported only where no cause was logged."""
    REQUEST = 2
    """Fails one request. That is no failure of a server that went on."""
    NOTICE = 3
    """Changes behaviour, and fails nothing."""


@dataclass(frozen=True, eq=False)
class Signature:
    id: str
    role: LogRole
    patterns: tuple[str, ...]
    """Searched for in a message in lower case. Every gap is bounded: lines are others' text."""
    summary: str
    fix: str
    evidence: str
    stage: Stage | None = None
    """Where this happens at one stage only."""
    within: str = ""
    """What the traceback must hold as well."""
    advise: Callable[[Occurrence], Advice | None] | None = None
    """Replaces the summary and the fix, where the rest of the log says more."""

    @property
    def severity(self) -> Severity:
        return "warning" if self.role is LogRole.NOTICE else "error"


def at(stage: Stage, *signatures: Signature) -> tuple[Signature, ...]:
    return tuple(replace(each, stage=stage) for each in signatures)
