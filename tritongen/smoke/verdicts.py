"""What a probe concludes."""

from collections.abc import Sequence
from dataclasses import dataclass

from tritongen.results import Status
from tritongen.smoke.clients.exchanges import Exchange


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str
    cause: str = ""
    evidence: Sequence[Exchange] = ()


@dataclass(frozen=True)
class Result:
    probe: str
    model: str | None
    verdict: Verdict
    seconds: float = 0.0


def passed(message: str) -> Verdict:
    return Verdict("pass", message)


def skipped(reason: str) -> Verdict:
    return Verdict("skip", reason)


def warned(message: str, cause: str, *evidence: Exchange) -> Verdict:
    return Verdict("warn", message, cause, evidence)


def failed(message: str, cause: str, *evidence: Exchange) -> Verdict:
    return Verdict("fail", message, cause, evidence)
