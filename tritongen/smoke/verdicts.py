"""What a probe concludes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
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
