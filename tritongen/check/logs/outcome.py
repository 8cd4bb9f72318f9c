"""What a log shows to have happened: its failures, what it got over, and how far it came."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from tritongen.check.logs.matching import FAILURE_AT_INFO_LEVEL, cause_of, position, signature_of
from tritongen.check.logs.occurrence import Occurrence
from tritongen.check.logs.progress import MILESTONES, LogProgress, Stage
from tritongen.check.logs.signature import (
    JOB_ABORTED,
    LOAD_FAILED,
    PROCESS_DIED,
    UNKNOWN_EXCEPTION,
    UNREACHABLE,
    WORKER_FAILED,
    LogRole,
    Signature,
    signatures,
)
from tritongen.errors import InputError
from tritongen.triton.logs import EXCEPTION, REPLY, TRACEBACK, Event, read_events

Occurrences = dict[Signature, Occurrence]

MAX_CONTAINERS = 10_000

_WANTED = re.compile(f"{MILESTONES.pattern}|{FAILURE_AT_INFO_LEVEL}")
# No client can mend these: the engine was built too small for any request, or two models disagree.
_NOT_THE_CLIENTS = re.compile(
    r"Encoder length \(3000\)|maximum input length \(1\)|Invalid tensor name"
    r"|running inference: .{0,300}(?:unexpected |inputs but got|data-type is|does not match)"
    r"|Error in event loop"
)
# How a program ends: an exception without its traceback, or argparse's `PROG: error:`.
_EXIT_MESSAGE = re.compile(rf"{EXCEPTION.pattern}|\S{{1,200}}: error: ")
# An uncaught exception's traceback starts in the script. A caught one's starts where it was caught.
_CAUGHT = re.compile(
    r'\nFile "(?!<frozen runpy|\S*/(?:runpy|threading)\.py)(?:\S*-packages/|.*, in (?!<module>))'
)
_ENDINGS = (PROCESS_DIED, LOAD_FAILED, WORKER_FAILED, JOB_ABORTED)


@dataclass
class Outcome:
    standing: Occurrences = field(default_factory=dict)
    survived: Occurrences = field(default_factory=dict)
    """Errors that a success followed, and requests that a running server refused."""
    progress: dict[str, LogProgress] = field(default_factory=dict)

    @property
    def success(self) -> str:
        """Empty unless something succeeded, and nothing that began was left unfinished."""
        begun = [each for each in self.progress.values() if each.stage or each.success]
        return begun[-1].success if begun and all(each.success for each in begun) else ""


def outcome_of(lines: Iterable[str]) -> Outcome:
    outcome = Outcome()
    # The errors of each container that it may yet get over.
    undecided: dict[str, Occurrences] = {}
    for event in read_events(lines, _WANTED):
        milestone = MILESTONES.match(event.message)
        progress = outcome.progress.get(event.container) or LogProgress()
        found = Occurrence(event, progress)
        signature = signature_of(event, found.runtime)
        if not (milestone or signature):
            continue
        outcome.progress[event.container] = progress
        if len(outcome.progress) > MAX_CONTAINERS:
            raise InputError(
                f"the log names more than {MAX_CONTAINERS:,} containers", "check it in parts."
            )
        pending = undecided.setdefault(event.container, {})
        if milestone and progress.note(milestone, event.process):
            _move(pending, outcome.survived)
        if signature is None:
            continue
        cause = cause_of(signature, found)
        found.fatal = _is_fatal(signature, event)
        if progress.serving and _is_routine(signature, event):
            _add(outcome.survived, cause, found)
        elif signature.role is LogRole.NOTICE or progress.stage is Stage.REQUEST:
            _add(outcome.standing, cause, found)
        else:
            _add(pending, cause, found)
            if found.fatal:
                _move(pending, outcome.standing)
    for pending in undecided.values():
        _move(pending, outcome.standing)
    return outcome


def _is_routine(signature: Signature, event: Event) -> bool:
    """A request that the server logged as refused, or Ctrl-C. A client's own failure is neither."""
    if signature.role is not LogRole.REQUEST:
        return signature.id == UNKNOWN_EXCEPTION and event.message.startswith("KeyboardInterrupt")
    if event.component == REPLY or (
        event.level != "info" and _NOT_THE_CLIENTS.search(event.message)
    ):
        return False
    return bool(event.level or _was_caught(event))


def _is_fatal(signature: Signature, event: Event) -> bool:
    """Other errors may pass. TensorRT logs one for a tactic that it then does without, NCCL for a
    transport, a library for an optional import, and a script while it waits for the server."""
    if signature.crash or signature.stage is Stage.LAUNCH or event.component == REPLY:
        return True
    if any(position(signatures()[each], event.message) is not None for each in _ENDINGS):
        return True
    if TRACEBACK in event.trace:
        return not _was_caught(event)
    is_exit_message = not event.level and bool(_EXIT_MESSAGE.match(event.message))
    return event.level == "fatal" or (is_exit_message and signature.id != UNREACHABLE)


def _was_caught(event: Event) -> bool:
    return event.trace.startswith(TRACEBACK) and bool(_CAUGHT.match(event.trace, len(TRACEBACK)))


def _add(target: Occurrences, signature: Signature, found: Occurrence) -> None:
    if other := target.get(signature):
        found, later = sorted((other, found), key=lambda each: each.event.line)
        found.add(later)
    target[signature] = found


def _move(source: Occurrences, target: Occurrences) -> None:
    while source:
        _add(target, *source.popitem())
