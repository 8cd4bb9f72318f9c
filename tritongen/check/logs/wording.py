"""The findings for a log's outcome, in words."""

from tritongen.check.findings import Finding, Severity, quoted
from tritongen.check.logs.advice import advice_for
from tritongen.check.logs.cascade import without_cascade
from tritongen.check.logs.matching import position
from tritongen.check.logs.occurrence import Occurrence
from tritongen.check.logs.outcome import Occurrences, Outcome
from tritongen.check.logs.signature import LogRole, Signature, signatures
from tritongen.triton.logs import Event

_EXCERPT = 300
_MOST_CONSEQUENCES = 3


def findings_of(outcome: Outcome, source: str) -> list[Finding]:
    standing = outcome.standing
    reported = without_cascade(standing)
    findings: list[Finding] = []
    for signature in reported:
        found = standing[signature]
        before = _failed_at(signature, found) if signature.severity == "error" else ""
        after = "" if findings else _consequences(reported, standing)
        findings.append(_finding(signature, found, signature.severity, source, before, after))
    return findings + [
        _finding(signature, found, "warning", source, "The run went on after this. ")
        for signature, found in outcome.survived.items()
        if signature not in standing and not found.event.message.startswith("KeyboardInterrupt")
    ]


def plain_finding(id: str, source: str) -> Finding:
    signature = signatures()[id]
    return Finding(signature.id, signature.severity, signature.summary, signature.fix, source)


def _consequences(reported: list[Signature], standing: Occurrences) -> str:
    """The crashes that were folded into the first finding, and the last sign of failure."""
    first = standing[reported[0]]
    symptoms = [each for each in standing if each.role is LogRole.SYMPTOM]
    last = sorted(symptoms, key=lambda each: standing[each].last.line)[-1:]
    crashes = [each for each in standing if each.crash and each not in reported]
    events = {standing[each].last: each for each in crashes[:_MOST_CONSEQUENCES] + last}
    excerpts = [
        _excerpt(signature, event)
        for event, signature in sorted(events.items(), key=lambda each: each[0].line)
        if event.line > first.event.line and not Occurrence(event, first.progress).repeats(first)
    ]
    return f" Then: {', '.join(excerpts)}" if excerpts else ""


def _failed_at(signature: Signature, found: Occurrence) -> str:
    stage = signature.stage or found.stage
    where = f"at the {stage.value} stage" if stage else "at an unknown stage"
    return (
        f"The PyTorch runtime failed {where}. "
        if found.runtime == "pytorch"
        else f"Failed {where}. "
    )


def _finding(
    signature: Signature,
    found: Occurrence,
    severity: Severity,
    source: str,
    before: str,
    after: str = "",
) -> Finding:
    summary, fix = advice_for(signature, found)
    seen = f"The first of {found.count} such lines" if found.count > 1 else "The line"
    quotation = f"{seen}{_origin(found)}: {_excerpt(signature, found.event)}{_raised_at(found)}"
    message = f"{before}{summary} {quotation}{after}"
    return Finding(
        signature.id, severity, message, fix, source, found.event.line if source else None
    )


def _origin(found: Occurrence) -> str:
    event = found.event
    names = (
        event.container,
        f"rank {event.rank}" * (event.rank is not None),
        f"process {event.process}" * (event.process is not None),
    )
    return f" ({', '.join(filter(None, names))})" if any(names) else ""


def _excerpt(signature: Signature, event: Event) -> str:
    message = " ".join(event.message.split())
    start = 0
    if len(message) > _EXCERPT:
        start = max(0, (position(signature, message) or 0) - _EXCERPT // 2)
    return quoted("..." * bool(start) + message[start:], _EXCERPT)


def _raised_at(found: Occurrence) -> str:
    """The innermost frame of a Python traceback, and its line of code."""
    if not found.frames:
        return ""
    path, line, function, code = found.frames[-1]
    place = f", raised in {quoted(f'{path[-100:]}:{line[:9]} in {function}', _EXCERPT)}"
    return f"{place} at {quoted(code)}." if code else f"{place}."
