"""How one kind of log line is recognised, and what it means."""

from dataclasses import dataclass
from enum import IntEnum

from tritongen.check.findings import Severity


class Role(IntEnum):
    """What a line says about a failure. Findings are reported in this order."""

    CAUSE = 0
    """Stops a build, a load or the engine."""
    SYMPTOM = 1
    """Follows from a cause, so it is reported only where no cause was logged."""
    REQUEST = 2
    """Fails one request."""
    NOTICE = 3
    """Changes behaviour, and fails nothing."""


@dataclass(frozen=True)
class Signature:
    id: str
    role: Role
    pattern: str
    """Searched for in a line, ignoring case. Every gap is bounded: lines are others' text."""
    summary: str
    fix: str
    evidence: str

    @property
    def severity(self) -> Severity:
        return "warning" if self.role is Role.NOTICE else "error"
