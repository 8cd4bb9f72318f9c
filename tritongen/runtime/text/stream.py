"""Exact incremental text: whole characters only, and nothing of a stop word."""

import codecs
from collections.abc import Sequence

from ..vocabulary import Vocabulary
from .stop_words import StopWords

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class TextStream:
    """The pieces that `feed` and `finish` return join to the same text, however tokens arrive."""

    def __init__(self, vocabulary: Vocabulary, stops: StopWords, opens_text: bool = False) -> None:
        self.stopped = False
        self.tokens = 0
        """How many were fed, up to the one that completed a stop word."""
        self.released = 0
        """How many characters have been returned."""
        self.vocabulary = vocabulary
        self._stops = stops
        self._opens_text = opens_text
        self._utf8 = _Utf8Decoder(errors="replace")
        self._held = ""

    @property
    def decoded(self) -> int:
        """How many characters have been returned or are held back."""
        return self.released + len(self._held)

    def is_visible(self, token: int) -> bool:
        """Whether the token would add to the text, if it came next."""
        return bool(self.vocabulary.pieces[token]) and not self.stopped

    def feed(self, ids: Sequence[int]) -> str:
        pieces, marks = self.vocabulary.pieces, self._stops.marks
        if not self._stops:
            self.tokens += len(ids)
            text = self._opened(self._utf8.decode(b"".join(map(pieces.__getitem__, ids))))
            self.released += len(text)
            return text
        # One token at a time, so that which stop word comes first does not depend on the chunks.
        texts = []
        for token in ids:
            self.tokens += not self.stopped
            texts.append(self._scan(marks.get(token) or self._utf8.decode(pieces[token])))
        return "".join(texts)

    def finish(self, cut_off: bool = False) -> str:
        """`cut_off` says that the reply ran out of tokens."""
        return self._scan(self._utf8.decode(b"", final=True)) + self._release(len(self._held))

    def _scan(self, new: str) -> str:
        if self.stopped:
            return ""
        checked = len(self._held)
        self._held += self._opened(new)
        start = self._stops.find(self._held, checked)
        if start is None:
            return self._release(self._stops.safe_length(self._held))
        self.stopped, self._held = True, self._held[:start]
        return self._release(start)

    def _release(self, length: int) -> str:
        text, self._held = self._held[:length], self._held[length:]
        self.released += length
        return self._stops.unmarked(text)

    def _opened(self, text: str) -> str:
        if text and self._opens_text:
            self._opens_text = False
            return self.vocabulary.opening(text)
        return text
