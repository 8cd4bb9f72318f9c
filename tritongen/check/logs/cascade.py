"""Which of a log's errors to report: each root cause once, without what followed from it."""

from tritongen.check.logs.occurrence import Occurrence
from tritongen.check.logs.outcome import Occurrences
from tritongen.check.logs.signature import (
    JOB_ABORTED,
    LOAD_FAILED,
    PROCESS_DIED,
    UNEXPLAINED,
    UNRECOGNISED,
    WORKER_FAILED,
    LogRole,
    Signature,
)


def without_cascade(standing: Occurrences) -> list[Signature]:
    """The causes. Without one, the first real error. Then refused requests, and notices."""
    errors = _without_repeats(standing)
    causes = [each for each in errors if each.role is LogRole.CAUSE]
    symptoms = [each for each in errors if each.role is LogRole.SYMPTOM]
    rest = sorted((each for each in errors if each.role > LogRole.SYMPTOM), key=lambda s: s.role)
    causes[1:] = [each for each in causes[1:] if not each.crash]
    if causes and causes[0].crash:
        crashed = standing[causes[0]].event.line
        earlier = [each for each in symptoms if standing[each].event.line < crashed]
        causes[:0] = [each for each in earlier if standing[each].frames][:1]
    if any(each.role is LogRole.REQUEST and standing[each].fatal for each in rest):
        symptoms = [each for each in symptoms if not _is_vague(each, standing[each])]
    main = causes or _first_errors(symptoms, standing)
    return main + [each for each in rest if not (main and each.id == UNRECOGNISED)]


def _without_repeats(standing: Occurrences) -> list[Signature]:
    """In the log's order. Where one error was logged twice, its traceback tells it best."""
    kept: list[Signature] = []
    for signature in sorted(standing, key=lambda each: _rank(each, standing[each])):
        if not any(standing[signature].repeats(standing[each]) for each in kept):
            kept.append(signature)
    return sorted(kept, key=lambda each: standing[each].event.line)


def _rank(signature: Signature, found: Occurrence) -> tuple[bool, bool, bool, int]:
    is_explained = signature.role in (LogRole.CAUSE, LogRole.REQUEST)
    return not is_explained, not signature.specific, not found.frames, found.event.line


def _first_errors(symptoms: list[Signature], standing: Occurrences) -> list[Signature]:
    """The first error may have been harmless, so the first that ended the run is given too."""
    if specific := [each for each in symptoms if each.specific]:
        return specific[:1]
    real = [each for each in symptoms if not _is_vague(each, standing[each])]
    ending = (each for each in real if standing[each].fatal or standing[each].frames)
    first = list(dict.fromkeys([*real[:1], *[*ending][:1]]))
    if first[1:] and first[1].id == LOAD_FAILED:
        return first[:1]
    return first or [each for each in symptoms if each.id == PROCESS_DIED] or symptoms[:1]


def _is_vague(signature: Signature, found: Occurrence) -> bool:
    """Whether it only reports that another process failed, or has no known author."""
    if signature.id in (JOB_ABORTED, UNEXPLAINED):
        return not found.event.component
    return signature.id == WORKER_FAILED
