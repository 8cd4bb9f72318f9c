"""How one kind of log line is recognised, and what it means. The data is in signatures.yaml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from tritongen.check.findings import Severity
from tritongen.check.logs.progress import Stage
from tritongen.runtime.description import Runtime

# The signatures that the code refers to.
PROCESS_DIED = "log-process-died"
ENGINE_ERROR = "log-executor-error"
LOAD_FAILED = "log-load-failed"
WORKER_FAILED = "log-worker-failed"
JOB_ABORTED = "log-job-aborted"
SETTINGS_CONFLICT = "log-settings-conflict"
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


@dataclass(frozen=True)
class Condition:
    """What an error must show. Every part that is given must hold."""

    words: str = ""
    """Searched for in lower case, in the message and in the `assert` statement that raised it."""
    within: str = ""
    """Searched for in the message and all its frames."""
    raised_in: str = ""
    """Searched for in the innermost Python frame, written as `PATH in FUNCTION: CODE`."""
    stage: Stage | None = None
    runtime: Runtime | None = None


@dataclass(frozen=True)
class Variant:
    """Another summary or fix, for an error that meets the condition."""

    when: Condition
    summary: str = ""
    fix: str = ""


@dataclass(frozen=True, eq=False)
class Signature:
    id: str
    section: str
    role: LogRole
    summary: str
    fix: str
    evidence: str
    patterns: Sequence[str] = ()
    """Words that show this by themselves. Searched for in a message in lower case."""
    within: str = ""
    """What the traceback must hold beside one of `patterns`."""
    errors: Sequence[Condition] = ()
    """These only explain an error that no signature's `patterns` explain. They never make one."""
    variants: Sequence[Variant] = ()
    """The first that fits is used."""
    runtime: Runtime | None = None
    """For `engine`, any log that does not show PyTorch. For `pytorch`, only one that does."""
    stage: Stage | None = None
    """Where this happens at one stage only."""
    crash: bool = False
    """A GPU's crash, which any earlier failure may have caused."""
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


def _signature(section: str, role: str, **fields: Any) -> Signature:
    fields["errors"] = [_condition(**each) for each in fields.get("errors", ())]
    fields["variants"] = [_variant(**each) for each in fields.get("variants", ())]
    fields["stage"] = Stage(fields["stage"]) if "stage" in fields else None
    return Signature(section=section, role=LogRole[role.upper()], **fields)


def _variant(summary: str = "", fix: str = "", **condition: Any) -> Variant:
    return Variant(_condition(**condition), summary, fix)


def _condition(stage: str = "", **fields: Any) -> Condition:
    return Condition(stage=Stage(stage) if stage else None, **fields)
