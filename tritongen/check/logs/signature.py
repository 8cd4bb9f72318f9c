"""How one kind of log line is recognised, and what it means. The data is in signatures.yaml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from tritongen.check.findings import Severity
from tritongen.check.logs.progress import Stage

# The signatures that the code refers to.
PROCESS_DIED = "log-process-died"
ENGINE_ERROR = "log-executor-error"
JOB_ABORTED = "log-job-aborted"
UNREACHABLE = "log-server-unreachable"
UNKNOWN_EXCEPTION = "log-traceback"
UNEXPLAINED = "log-unexplained-error"
UNRECOGNISED = "log-unrecognized-error"
INCONCLUSIVE = "log-inconclusive"
TRUNCATED = "log-truncated"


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
    section: str
    role: LogRole
    summary: str
    fix: str
    evidence: str
    patterns: Sequence[str] = ()
    """Searched for in a message in lower case."""
    within: str = ""
    """What the traceback must hold as well."""
    stage: Stage | None = None
    """Where this happens at one stage only."""
    specific: bool = False
    """A symptom that narrows the cause down, and so is reported before other symptoms."""

    @property
    def severity(self) -> Severity:
        return "warning" if self.role is LogRole.NOTICE else "error"


@cache
def signatures() -> Mapping[str, Signature]:
    """By id, in the order in which they are tried. Only a command that reads a log loads them."""
    import yaml

    text = Path(__file__).with_name("signatures.yaml").read_text(encoding="utf-8")
    sections = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {
        entry["id"]: _signature(section, **entry)
        for section, entries in sections.items()
        for entry in entries
    }


def _signature(section: str, role: str, stage: str = "", **fields: Any) -> Signature:
    return Signature(
        section=section, role=LogRole[role.upper()], stage=Stage(stage) if stage else None, **fields
    )
