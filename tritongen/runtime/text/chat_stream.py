"""A chat's reply, of which only the answer is text. Stop words apply to that alone."""

import secrets
import string
from collections.abc import Iterable, Sequence

from ..chat.calls import Call
from ..chat.messages import Dialect
from ..chat.splitter import Event, Splitter, Text, Thought
from ..vocabulary import Vocabulary
from .stop_words import StopWords
from .stream import TextStream


def marker_tokens(vocabulary: Vocabulary, markers: Iterable[str]) -> dict[int, bytes]:
    """Those markers that are special tokens, which would otherwise be hidden."""
    hidden = vocabulary.hidden_names
    return {hidden[marker]: marker.encode() for marker in markers if marker in hidden}


def new_call_id(dialect: Dialect) -> str:
    prefix, length = ("", 9) if dialect.tool_format == "mistral" else ("call_", 24)
    alphabet = string.ascii_letters + string.digits
    return prefix + "".join(secrets.choice(alphabet) for _ in range(length))


class ChatStream(TextStream):
    def __init__(
        self,
        vocabulary: Vocabulary,
        stops: StopWords,
        splitter: Splitter,
        parallel: bool = True,
    ) -> None:
        """Without `parallel`, the reply stops at its first call."""
        super().__init__(vocabulary, stops)
        self._splitter = splitter
        self._markers = marker_tokens(vocabulary, splitter.markers)
        self._parallel = parallel
        self.thoughts: list[str] = []
        self.calls: list[Call] = []
        """Like `thoughts`, for the reader to take away."""
        self.thought_tokens = 0
        self.has_called = False

    def is_visible(self, token: int) -> bool:
        return self._splitter.in_answer and token not in self._markers and super().is_visible(token)

    def feed(self, ids: Sequence[int]) -> str:
        texts = []
        for token in ids:
            if self.stopped:
                break
            self.tokens += 1
            was_thinking = self._splitter.in_thought
            if not was_thinking and (mark := self._stops.marks.get(token)):
                texts.append(self._scan(mark))
            piece = self._markers.get(token) or self.vocabulary.pieces[token]
            texts += map(self._take, self._splitter.feed(self._utf8.decode(piece)))
            self.thought_tokens += was_thinking or self._splitter.in_thought
        return "".join(texts)

    def finish(self, cut_off: bool = False) -> str:
        events = self._splitter.feed(self._utf8.decode(b"", final=True))
        text = "".join(map(self._take, events + self._splitter.finish(cut_off)))
        return text + super().finish()

    def _take(self, event: Event) -> str:
        if self.stopped:
            return ""
        if isinstance(event, Text):
            return self._scan(event.text)
        if isinstance(event, Thought):
            self.thoughts.append(event.text)
        else:
            self.calls.append(event)
            self.has_called, self.stopped = True, not self._parallel
        return ""
