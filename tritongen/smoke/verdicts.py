"""What a probe concludes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tritongen.results import Status
from tritongen.smoke.clients.exchanges import Exchange


@dataclass(frozen=True)
class ProbeVerdict:
    status: Status
    message: str
    cause: str = ""
    evidence: Sequence[Exchange] = ()
    measures: Mapping[str, Any] = field(default_factory=dict)
    """Figures for the JSON report."""


@dataclass(frozen=True)
class Result:
    probe: str
    model: str | None
    verdict: ProbeVerdict
    seconds: float = 0.0
    is_withheld: bool = False
    """It was skipped for the user's options or for an earlier failure."""
    is_listed: bool = True
    accept: Sequence[str] = ()
    """The values of --accept that would accept this finding."""


def passed(message: str) -> ProbeVerdict:
    return ProbeVerdict("pass", message)


def skipped(reason: str) -> ProbeVerdict:
    return ProbeVerdict("skip", reason)


def warned(message: str, cause: str, *evidence: Exchange) -> ProbeVerdict:
    return ProbeVerdict("warn", message, cause, evidence)


def failed(message: str, cause: str, *evidence: Exchange) -> ProbeVerdict:
    return ProbeVerdict("fail", message, cause, evidence)


def worst_of(verdicts: Iterable[ProbeVerdict | None]) -> ProbeVerdict | None:
    """The first failure, or else the first warning, pass or skip."""
    order = ("fail", "warn", "pass", "skip")
    return min(filter(None, verdicts), key=lambda each: order.index(each.status), default=None)


def merged(verdicts: Sequence[ProbeVerdict]) -> ProbeVerdict:
    """The worst of several findings, with a line of the message for each."""
    worst = worst_of(verdicts)
    assert worst
    message = "\n".join(dict.fromkeys(verdict.message for verdict in verdicts))
    cause = "\n".join(dict.fromkeys(verdict.cause for verdict in verdicts))
    return replace(worst, message=message, cause=cause)
