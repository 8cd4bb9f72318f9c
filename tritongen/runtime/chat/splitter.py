"""A reply's text, split as it comes into the answer, the model's thoughts and its tool calls.

The events join to the same reply wherever the text is cut. Whitespace beside a marker is part of
the format, and is left out.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from .calls import Call, call_of
from .formats import ToolFormat
from .tools import Schema

_MAY_END_A_CALL = re.compile(r"[}\])>`]")


class Text(NamedTuple):
    text: str


class Thought(NamedTuple):
    text: str


Event = Text | Thought | Call


class _Markers:
    def __init__(self, markers: tuple[str, ...]) -> None:
        self.pattern = re.compile("|".join(map(re.escape, markers)) or "(?!)")
        starts = {re.escape(each[:n]) for each in markers for n in range(1, len(each))}
        self._unfinished = re.compile(f"(?:{'|'.join(sorted(starts)) or '(?!)'})\\Z")

    def settled(self, text: str) -> int:
        """How much of a text with no marker stays so, whatever follows."""
        match = self._unfinished.search(text)
        return match.start() if match else len(text)


_markers = cache(_Markers)


class Splitter:
    def __init__(
        self,
        form: ToolFormat,
        schemas: Mapping[str, Schema],
        thought: tuple[str, str] | None = None,
        in_thought: bool = False,
    ) -> None:
        """`thought` is the pair of markers around thoughts. The prompt may have opened one."""
        self._form, self._schemas = form, schemas
        # Harmony opens a thought in a header, which its reader reports.
        self._thought = thought if thought and thought[1] not in form.closers else ()
        self._thought_end = thought[1] if thought else ""
        self.markers = (*form.markers, *self._thought)
        self._openers = _markers(form.openers)
        self._in_text = _markers((*form.openers, *form.closers, *self._thought))
        self._in_thought = _markers((*form.openers, self._thought_end))
        self._unmarked = {
            s.replace("NAME", name) for s in form.unmarked for name in schemas or [""]
        }
        self._state: Callable[[], bool] = self._read_thought if in_thought else self._read_text
        self._buffer = self._whitespace = ""
        self._events: list[Event] = []
        self._after_marker, self._call_may_follow = in_thought, True
        self._marked = self._has_answered = self._ended = self._cut_off = False

    @property
    def in_answer(self) -> bool:
        return self._state == self._read_text

    @property
    def in_thought(self) -> bool:
        return self._state == self._read_thought

    def feed(self, text: str) -> list[Event]:
        self._buffer += text
        if self._state == self._read_call and not _MAY_END_A_CALL.search(text):
            return []
        return self._split()

    def finish(self, cut_off: bool) -> list[Event]:
        """`cut_off` says that the reply ran out of tokens."""
        self._ended, self._cut_off = True, cut_off
        events = self._split()
        if self._whitespace and self.in_answer and not self._after_marker:
            events.append(Text(self._whitespace))
        return events

    def _split(self) -> list[Event]:
        """Each state takes what it can from the buffer, and says whether to go on."""
        while self._state():
            pass
        events, self._events = self._events, []
        return events

    def _read_text(self) -> bool:
        if self._call_may_follow and self._unmarked:
            start = "".join(self._buffer.split())
            if any(map(start.startswith, self._unmarked)):
                self._state, self._marked = self._read_call, False
                return True
            if not self._ended and any(each.startswith(start) for each in self._unmarked):
                return False
        if not (marker := self._emit_up_to(Text, self._in_text)):
            return False
        self._take(len(marker))
        if marker in self._thought and self._has_answered:
            self._emit(Text, marker)
        elif marker in self._thought:
            self._turn_to(self._read_text if marker == self._thought_end else self._read_thought)
        else:
            self._after_marker = True
            if marker in self._form.openers:
                self._state, self._marked = self._read_call, True
        return True

    def _read_thought(self) -> bool:
        if (end := self._buffer.find(self._thought_end)) >= 0:
            self._emit(Thought, self._take(end))
            self._take(len(self._thought_end))
        elif not self._emit_up_to(Thought, self._in_thought) or not self._ended:
            # A call within a thought waits: it is one only if the thought is never closed.
            return False
        elif self._cut_off:
            self._emit(Thought, self._take(len(self._buffer)))
            return False
        self._turn_to(self._read_text)
        return True

    def _read_call(self) -> bool:
        try:
            parsed = self._form.read(self._buffer, self._ended and not self._cut_off)
        except (ValueError, RecursionError):
            if self._ended:
                self._give_up_call()
            return self._ended
        calls = [call_of(each, self._schemas, self._marked) for each in parsed.calls]
        if not all(calls):
            self._emit_as_text(self._take(parsed.length))
            return True
        self._take(parsed.length)
        self._events += filter(None, calls)
        self._state, self._after_marker, self._call_may_follow = self._read_text, True, True
        if parsed.opens_thought:
            self._turn_to(self._read_thought)
        return True

    def _give_up_call(self) -> None:
        """A malformed call is text. The finish reason tells of one that was cut off."""
        if self._marked and self._cut_off:
            self._buffer = ""
        following = self._openers.pattern.search(self._buffer)
        self._emit_as_text(self._take(following.start() if following else len(self._buffer)))

    def _emit_as_text(self, call: str) -> None:
        self._emit(Text, _markers(self._form.markers).pattern.sub("", call))
        self._state, self._call_may_follow = self._read_text, False

    def _emit_up_to(self, kind: type[Text | Thought], markers: _Markers) -> str | None:
        """Emits what stands before the next marker, and returns that marker if it is whole."""
        if match := markers.pattern.search(self._buffer):
            self._emit(kind, self._take(match.start()))
            return match[0]
        settled = len(self._buffer) if self._ended else markers.settled(self._buffer)
        self._emit(kind, self._take(settled))
        return None

    def _emit(self, kind: type[Text | Thought], text: str) -> None:
        """Whitespace at the end waits for more text, since a marker may follow it."""
        if self._after_marker:
            text = text.lstrip()
        if not (words := text.rstrip()):
            self._whitespace += text
            return
        self._events.append(kind(self._whitespace + words))
        self._whitespace, self._after_marker = text[len(words) :], False
        if kind is Text:
            self._has_answered, self._call_may_follow = True, False

    def _turn_to(self, state: Callable[[], bool]) -> None:
        self._state, self._whitespace, self._after_marker = state, "", True

    def _take(self, length: int) -> str:
        taken, self._buffer = self._buffer[:length], self._buffer[length:]
        return taken
