"""The lines of a log as events, with tracebacks and backtraces whole."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tritongen.triton.logs.collectors import STARTS_AS_JSON
from tritongen.triton.logs.files import MAX_LINE
from tritongen.triton.logs.lines import EXCEPTION, INFO_HEADER, TRACEBACK, Event, Part, parse

_MOST_FRAMES = 64
_LONG_MESSAGE = 600
_MOST_WRITERS = 256
_DIGITS = re.compile(r"\d")
# pydantic goes on with a line for each field's name, and indented lines for what is wrong with it.
_VALIDATION_ERROR = re.compile(r"\d validation errors? for \w")
_FIELD_OR_REASON = re.compile(r"[a-z_][\w.\[\]-]{0,200}$| {0,4}\w.{0,2000} \[type=")
_ANY = re.compile("")
_ANY_EXCEPTION = re.compile(r"(?:\w+\.)*[A-Z][a-z]+(?:[A-Z]\w*)+(?::|$)")


def read_events(lines: Iterable[str], wanted: re.Pattern[str] = _ANY) -> Iterator[Event]:
    """In constant memory. A line at info level may be left out unless its message starts with
    `wanted`."""
    return _with_backtraces(_with_tracebacks(_single_lines(lines, wanted)))


def _single_lines(lines: Iterable[str], wanted: re.Pattern[str]) -> Iterator[Event]:
    remaining = iter(lines)
    for number, line in enumerate(remaining, 1):
        if len(line) == MAX_LINE and not line.endswith("\n"):
            yield from _long_line(number, line, remaining)
        elif not (header := INFO_HEADER.match(line)) or wanted.match(line, header.end()):
            yield from parse(number, line)


def _long_line(number: int, piece: str, remaining: Iterator[str]) -> Iterator[Event]:
    """JSON is cut between its records. The rest of any other line keeps the level of its start."""
    is_json = bool(STARTS_AS_JSON.match(piece))
    carried, last = "", None
    while piece:
        ended = len(piece) < MAX_LINE or piece.endswith("\n")
        text = carried + piece
        cut = text.rfind('{"' if is_json else " ", -MAX_LINE // 2)
        text, carried = (text, "") if ended or cut < 1 else (text[:cut], text[cut:])
        start = 0 if last is None else text.find('{"') if is_json else -1
        if last is not None and start:
            yield last._replace(message=text[:start] if start > 0 else text, part=Part.NONE)
        for event in parse(number, text[start:]) if start >= 0 else ():
            last = event
            yield event
        if ended:
            return
        piece = next(remaining, "") or "\n"


@dataclass
class _Traceback:
    first: Event
    outermost: str = ""
    frames: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_FRAMES))
    after_frame: bool = False

    def without_prefix(self, event: Event) -> Event:
        """What stood before the heading is a prefix, of a kind that the reader does not know."""
        width = self.first.message.find(TRACEBACK)
        prefixes = {_DIGITS.sub("", each.message[:width]) for each in (self.first, event)}
        if width < 1 or len(prefixes) > 1:
            return event
        inner = next(parse(event.line, event.message[width:]), None)
        return event._replace(message=inner.message, part=inner.part) if inner else event

    def takes(self, event: Event) -> bool:
        """Frames and their lines of code. A pasted traceback may have lost its indentation."""
        is_code = not event.component and (self.after_frame or event.message.startswith("  "))
        is_frame = event.part is Part.PYTHON_FRAME
        if is_frame and not self.outermost:
            self.outermost = event.message.strip()
        elif is_frame or (is_code and self.after_frame):
            self.frames.append(event.message.strip()[:400])
        self.after_frame = is_frame
        return is_frame or is_code or event.part is Part.HEADING

    def is_ended_by(self, event: Event) -> bool:
        if self.first.level == "info" and not self.outermost:
            return False
        return bool(EXCEPTION.match(event.message.lstrip()) or _ANY_EXCEPTION.match(event.message))

    def ended_by(self, event: Event) -> Event:
        heading = self.first.message if self.first.part is Part.HEADING else TRACEBACK
        # Python goes on after these two, which it prints in place of raising.
        level = self.first.level if heading.endswith((TRACEBACK, f"{TRACEBACK}:")) else "warning"
        trace = "\n".join((TRACEBACK, self.outermost, *self.frames))
        return event._replace(level=level, part=Part.NONE, trace=trace)

    def unfinished(self) -> Iterator[Event]:
        """Frames with neither a heading nor an exception are only a printed stack."""
        if self.first.part is Part.HEADING:
            yield self.ended_by(self.first)


def _with_tracebacks(events: Iterable[Event]) -> Iterator[Event]:
    """A Python traceback becomes the event of its last line, the exception."""
    started: dict[tuple[str, int | None], _Traceback] = {}
    for event in events:
        if event.part is Part.NONE and not started:
            yield event
            continue
        writer = event.container, event.rank
        traceback = started.get(writer)
        if traceback is None:
            if event.part in (Part.HEADING, Part.PYTHON_FRAME) and len(started) < _MOST_WRITERS:
                started[writer] = _Traceback(event)
                started[writer].takes(event)
            else:
                yield event
        elif traceback.is_ended_by(event := traceback.without_prefix(event)):
            yield started.pop(writer).ended_by(event)
        elif event.part is Part.HEADING and event.level != traceback.first.level:
            yield from traceback.unfinished()
            started[writer] = _Traceback(event)
        elif not traceback.takes(event):
            # A heading in a routine line may be a user's text, with no traceback after it.
            if traceback.first.level == "info":
                del started[writer]
            yield event
    for traceback in started.values():
        yield from traceback.unfinished()


def _with_backtraces(events: Iterable[Event]) -> Iterator[Event]:
    """Native frames follow their message, so each message waits for its container's next line."""
    waiting: dict[str, Event] = {}
    for event in events:
        before = waiting.pop(event.container, None)
        if before and _continues(before, event):
            event = event._replace(part=Part.DETAIL, level=before.level)
        if before and event.part is not Part.NONE:
            waiting[event.container] = _joined(before, event)
            continue
        if before:
            yield before
        if event.level == "info" or len(waiting) == _MOST_WRITERS:
            yield event
        else:
            waiting[event.container] = event
    yield from waiting.values()


def _continues(before: Event, event: Event) -> bool:
    """Whether the line is a further line of an error's message."""
    if event.level or event.part is not Part.NONE or event.trace:
        return False
    if _VALIDATION_ERROR.search(before.message):
        return bool(_FIELD_OR_REASON.match(event.message))
    is_error = before.level == "error" or EXCEPTION.match(before.message)
    return bool(is_error) and event.message.startswith("  ") and len(before.message) < _LONG_MESSAGE


def _joined(before: Event, event: Event) -> Event:
    text = event.message.strip()
    if event.part is Part.DETAIL and len(before.message) < MAX_LINE:
        if text.startswith("|"):  # Triton wraps a cell of its table in the middle of a word.
            return before._replace(message=before.message[:-2] + text.split("| ", 3)[-1])
        return before._replace(message=f"{before.message} {text}", level=event.level)
    if len(before.trace) < MAX_LINE:
        return before._replace(trace=f"{before.trace}\n{text[:400]}")
    return before
