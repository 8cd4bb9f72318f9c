"""The findings for a log's outcome: root cause first, without its cascade."""

import re

from tritongen.check.findings import Finding, Severity, quoted
from tritongen.check.logs.advice import ADVISERS, USUAL_CAUSES, Advice
from tritongen.check.logs.hints import probable_cause
from tritongen.check.logs.matching import position
from tritongen.check.logs.outcome import Occurrences, Outcome
from tritongen.check.logs.progress import Occurrence
from tritongen.check.logs.signature import (
    JOB_ABORTED,
    PROCESS_DIED,
    UNEXPLAINED,
    UNRECOGNISED,
    LogRole,
    Signature,
    signatures,
)
from tritongen.triton.logs import Event

_EXCERPT = 300
_PYTHON_FRAME = re.compile(r'File "(.*)", line (\d+), in (\S+)')


def findings_of(outcome: Outcome, source: str) -> list[Finding]:
    standing = outcome.standing
    reported = _without_cascade(standing)
    probable = _probable_cause(reported, standing)
    reported[1:1] = [each for each in probable if each not in reported]
    findings: list[Finding] = []
    for seen in reported:
        signature, found = probable.get(seen, seen), standing[seen]
        before = _failed_at(seen, found) if seen.severity == "error" else ""
        before += "Its words point to this cause. " * (seen in probable)
        after = "" if findings else _ending(found, standing)
        findings.append(_finding(signature, found, signature.severity, source, before, after))
    return findings + [
        _finding(signature, found, "warning", source, "The run went on after this. ")
        for signature, found in outcome.survived.items()
        if signature not in standing and not found.event.message.startswith("KeyboardInterrupt")
    ]


def plain_finding(id: str, source: str) -> Finding:
    signature = signatures()[id]
    return Finding(signature.id, signature.severity, signature.summary, signature.fix, source)


def _without_cascade(standing: Occurrences) -> list[Signature]:
    """Every cause. Without one, the first symptom and any death, which has advice of its own."""
    ordered = sorted(standing, key=lambda each: (each.role, standing[each].event.line))
    causes = [each for each in ordered if each.role is LogRole.CAUSE]
    symptoms = [each for each in ordered if each.role is LogRole.SYMPTOM]
    symptoms.sort(key=lambda each: _vagueness(each, standing[each].event))
    main = causes or symptoms[:1] + [each for each in symptoms[1:] if each.id == PROCESS_DIED]
    rest = [each for each in ordered if each.role > LogRole.SYMPTOM]
    return main + [each for each in rest if not (main and each.id == UNRECOGNISED)]


def _probable_cause(reported: list[Signature], standing: Occurrences) -> dict[Signature, Signature]:
    """Where no rule gave a cause: the first symptom that hints at one, and that cause."""
    if not reported or reported[0].role is not LogRole.SYMPTOM or reported[0].specific:
        return {}
    for symptom, found in sorted(standing.items(), key=lambda each: each[1].event.line):
        if symptom.role is LogRole.SYMPTOM and (cause := probable_cause(symptom, found)):
            return {symptom: cause}
    return {}


def _vagueness(signature: Signature, event: Event) -> int:
    if signature.specific:
        return 0
    return 2 if signature.id in (JOB_ABORTED, UNEXPLAINED) and not event.component else 1


def _ending(found: Occurrence, standing: Occurrences) -> str:
    """The last sign of failure, which shows what came of the first."""
    symptoms = (each for each in standing if each.role is LogRole.SYMPTOM)
    signature = max(symptoms, key=lambda each: standing[each].last.line, default=None)
    if signature is None:
        return ""
    last = standing[signature].last
    is_new = last.line >= found.event.line and last.message != found.event.message
    return f" Then: {_excerpt(signature, last)}" if is_new else ""


def _failed_at(signature: Signature, found: Occurrence) -> str:
    stage = signature.stage or found.stage
    return f"Failed at the {stage.value} stage. " if stage else "Failed, at an unknown stage. "


def _finding(
    signature: Signature,
    found: Occurrence,
    severity: Severity,
    source: str,
    before: str,
    after: str = "",
) -> Finding:
    advice = ADVISERS[signature.id](found) if signature.id in ADVISERS else None
    summary, fix = advice or Advice(signature.summary, signature.fix)
    if signature.role is LogRole.SYMPTOM and severity == "error" and not advice:
        fix = f"{fix} {USUAL_CAUSES[signature.stage or found.stage]}"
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
    frames = list(_PYTHON_FRAME.finditer(found.event.trace))
    if not frames:
        return ""
    path, line, function = frames[-1].groups()
    code = found.event.trace[frames[-1].end() :].strip().partition("\n")[0]
    place = f", raised in {quoted(f'{path[-100:]}:{line[:9]} in {function}', _EXCERPT)}"
    return f"{place} at {quoted(code)}." if code else f"{place}."
