"""What a log shows to have happened: its failures, what it got over, and how far it came."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from tritongen.check.logs.matching import FAILURE_AT_INFO_LEVEL, position, signature_of
from tritongen.check.logs.progress import MILESTONES, LogProgress, Occurrence, Stage
from tritongen.check.logs.signature import (
    PROCESS_DIED,
    UNEXPLAINED,
    UNKNOWN_EXCEPTION,
    UNREACHABLE,
    LogRole,
    Signature,
    signatures,
)
from tritongen.triton.logs import EXCEPTION, REPLY, TRACEBACK, Event, read_events

Occurrences = dict[Signature, Occurrence]

_WANTED = re.compile(f"{MILESTONES.pattern}|{FAILURE_AT_INFO_LEVEL}")
_MOST_CONTAINERS = 256
# No client can mend these: the engine was built too small for any request, or two models disagree.
_NOT_THE_CLIENTS = re.compile(
    r"Encoder length \(3000\)|maximum input length \(1\)|Invalid tensor name"
    r"|running inference: .{0,300}(?:unexpected |inputs but got|data-type is|does not match)"
)
# The last words of a program: an exception without its traceback, or argparse's `PROG: error:`.
_LAST_WORDS = re.compile(rf"{EXCEPTION.pattern}|\S{{1,200}}: error: ")
_PASSING_SYMPTOMS = (UNKNOWN_EXCEPTION, UNEXPLAINED, UNREACHABLE)
# An uncaught exception's traceback starts in the script. A caught one's starts where it was caught.
_CAUGHT = re.compile(
    r'\nFile "(?!<frozen runpy|\S*/runpy\.py)(?:\S*-packages/|.*, in (?!<module>))'
)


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
    events = read_events(lines, _WANTED)
    outcome, request = Outcome(), Stage.REQUEST
    undecided: dict[str, Occurrences] = {}
    for event in events:
        milestone, signature = MILESTONES.match(event.message), signature_of(event)
        if not (milestone or signature):
            continue
        container = event.container
        if container not in undecided:
            if len(undecided) == _MOST_CONTAINERS:
                container = next(iter(undecided))
            else:
                outcome.progress[container], undecided[container] = LogProgress(), {}
        progress = outcome.progress[container]
        serving = progress.stage is request
        if serving and milestone and milestone.lastgroup == "serving":
            continue  # A verbose log repeats this for every request.
        if milestone and progress.note(milestone, event.process):
            _move(undecided[container], outcome.survived)
        if signature is None:
            continue
        if serving and _is_routine_when_serving(signature, event):
            among = outcome.survived
        elif (
            not serving and signature not in outcome.standing and _may_be_survived(signature, event)
        ):
            among = undecided[container]
        else:
            among = outcome.standing
        if found := among.get(signature):
            found.count += 1
            found.last = event
        else:
            among[signature] = Occurrence(event, progress.stage, progress.stopping, progress, event)
    for each in undecided.values():
        _move(each, outcome.standing)
    return outcome


def _is_routine_when_serving(signature: Signature, event: Event) -> bool:
    """A request that the server logged as refused, or Ctrl-C. A client's own failure is neither."""
    if signature.role is not LogRole.REQUEST:
        return signature.id == UNKNOWN_EXCEPTION and event.message.startswith("KeyboardInterrupt")
    if event.component == REPLY or (
        event.level != "info" and _NOT_THE_CLIENTS.search(event.message)
    ):
        return False
    return bool(event.level or _was_caught(event))


def _may_be_survived(signature: Signature, event: Event) -> bool:
    """TensorRT logs an error for a tactic that it then does without, NCCL for a transport,
    libraries for an optional import, and a script while it waits for the server."""
    if event.component not in ("", "TRT") or signature.role > LogRole.SYMPTOM:
        return False
    if TRACEBACK in event.trace:
        return _was_caught(event)
    is_last = not event.level and _LAST_WORDS.match(event.message)
    if event.level == "fatal" or (is_last and signature.id != UNREACHABLE):
        return False
    if signature.id in _PASSING_SYMPTOMS or event.component == "TRT":
        return True
    is_fatal = signature.role is LogRole.SYMPTOM or signature.stage is Stage.LAUNCH
    return not is_fatal and position(signatures()[PROCESS_DIED], event.message) is None


def _was_caught(event: Event) -> bool:
    return event.trace.startswith(TRACEBACK) and bool(_CAUGHT.match(event.trace, len(TRACEBACK)))


def _move(source: Occurrences, target: Occurrences) -> None:
    while source:
        signature, found = source.popitem()
        if other := target.get(signature):
            count = found.count + other.count
            found = min(other, found, key=lambda each: each.event.line)
            found.count = count
        target[signature] = found
