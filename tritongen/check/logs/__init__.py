"""Judging a server log, a build log or an error reply: the outcome first, then the cause."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from tritongen.check.findings import Finding, Report
from tritongen.check.logs.outcome import outcome_of
from tritongen.check.logs.signature import (
    INCONCLUSIVE,
    TRUNCATED,
    UNEXPLAINED,
    UNKNOWN_EXCEPTION,
    UNREACHABLE,
    signatures,
)
from tritongen.check.logs.wording import findings_of, plain_finding
from tritongen.errors import InputError
from tritongen.triton.logs import TruncatedLog, read_log, read_stream

__all__ = ["check_log", "explain", "known_causes", "signatures"]


def explain(lines: Iterable[str], source: str = "") -> list[Finding]:
    """What went wrong in `lines`, root cause first. An empty list does not mean a success."""
    return findings_of(outcome_of(lines), source)


def known_causes(error: str) -> list[Finding]:
    """For a caller that knows of the failure already: only what adds something to that."""
    unhelpful = (UNKNOWN_EXCEPTION, UNEXPLAINED, UNREACHABLE)
    findings = explain(error.splitlines())
    return [each for each in findings if each.severity == "error" and each.rule not in unhelpful]


def check_log(source: Path | IO[bytes], name: str) -> Report:
    """What a log in any form says. `name` is how the findings refer to it."""
    count = 0
    truncated: TruncatedLog | None = None

    def readable() -> Iterator[str]:
        nonlocal count, truncated
        lines = read_log(source) if isinstance(source, Path) else read_stream(source, name)
        try:
            for count, line in enumerate(lines, 1):  # noqa: B007
                yield line
        except TruncatedLog as error:
            truncated = error

    outcome = outcome_of(readable())
    findings = findings_of(outcome, name)
    subject = f"a log of {count:,} line{'s' * (count != 1)}"
    if any(finding.severity == "error" for finding in findings):
        notes = [plain_finding(TRUNCATED, name)] if truncated else []
        return Report(name, subject, findings + notes)
    if truncated:
        raise truncated
    if count == 0:
        raise InputError(f"{name} is empty", "Triton logs to standard error: add 2>&1.")
    if outcome.success:
        return Report(name, f"{subject}, in which {outcome.success}", findings)
    unknown = plain_finding(INCONCLUSIVE, name)
    for container, progress in outcome.progress.items():
        if progress.stage and not progress.success:
            ending = f"{container or 'It'} ends at the {progress.stage.value} stage."
            unknown = replace(unknown, message=f"{unknown.message} {ending}")
            break
    return Report(name, subject, [unknown, *findings], conclusive=False)
