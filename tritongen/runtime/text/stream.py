"""Exact incremental text: whole characters only, and nothing of a stop word."""

import codecs
from collections.abc import Sequence

from ..vocabulary import Vocabulary

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")
# Decoded text never holds a lone surrogate, so one can stand for a hidden token in a stop word.
_FIRST_MARK, _MARKS = 0xD800, 0x800


class TextStream:
    """The pieces that `feed` and `finish` return join to the same text, however tokens arrive."""

    def __init__(
        self, vocabulary: Vocabulary, stop_words: Sequence[str] = (), opens_text: bool = False
    ) -> None:
        self.stopped = False
        self.tokens = 0
        """How many were fed, up to the one that completed a stop word."""
        self._vocabulary = vocabulary
        self._opens_text = opens_text
        self._utf8 = _Utf8Decoder(errors="replace")
        self._held = ""
        self._marks: dict[int, str] = {}
        self._stops = {form for word in stop_words if word for form in (word, self._marked(word))}
        self._unmark = dict.fromkeys(map(ord, self._marks.values()))

    def feed(self, ids: Sequence[int]) -> str:
        pieces = self._vocabulary.pieces
        if not self._stops:
            self.tokens += len(ids)
            return self._opened(self._utf8.decode(b"".join(map(pieces.__getitem__, ids))))
        # One token at a time, so that which stop word comes first does not depend on the chunks.
        texts = []
        for token in ids:
            self.tokens += not self.stopped
            texts.append(self._release(self._marks.get(token) or self._utf8.decode(pieces[token])))
        return "".join(texts)

    def finish(self) -> str:
        text = self._release(self._utf8.decode(b"", final=True))
        held, self._held = self._held, ""
        return text + held.translate(self._unmark)

    def _release(self, new: str) -> str:
        if self.stopped:
            return ""
        text = self._held + self._opened(new)
        if found := [at for word in self._stops if (at := text.find(word)) >= 0]:
            self.stopped, self._held = True, ""
            return text[: min(found)].translate(self._unmark)
        cut = next((at for at in range(len(text)) if self._starts_a_stop(text[at:])), len(text))
        self._held = text[cut:]
        return text[:cut].translate(self._unmark)

    def _starts_a_stop(self, text: str) -> bool:
        return any(word.startswith(text) for word in self._stops)

    def _opened(self, text: str) -> str:
        if text and self._opens_text:
            self._opens_text = False
            return self._vocabulary.opening(text)
        return text

    def _marked(self, word: str) -> str:
        for name, token in self._vocabulary.hidden_names.items():
            if name in word and len(self._marks) < _MARKS:
                mark = self._marks.setdefault(token, chr(_FIRST_MARK + len(self._marks)))
                word = word.replace(name, mark)
        return word
