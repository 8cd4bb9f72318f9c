"""A request's stop words, indexed so that a token's cost does not grow with their number."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

# Decoded text never holds a lone surrogate, so one can stand for a hidden token in a stop word.
_FIRST_MARK, _MARKS = 0xD800, 0x800


class StopWords:
    def __init__(self, words: Sequence[str], hidden_names: Mapping[str, int]) -> None:
        joined = "\0".join(words)
        named = [name for name in hidden_names if name in joined][:_MARKS] if joined else []
        self.marks = {hidden_names[name]: chr(_FIRST_MARK + n) for n, name in enumerate(named)}
        """For each hidden token that a word names, the character that stands for it."""
        self._words = set(filter(None, words))
        for word in list(self._words):
            for name in named:
                word = word.replace(name, self.marks[hidden_names[name]])
            self._words.add(word)
        self._sorted = sorted(self._words)
        self._lengths: dict[str, set[int]] = {}
        for word in self._words:
            self._lengths.setdefault(word[-1], set()).add(len(word))
        self._without_marks = dict.fromkeys(map(ord, self.marks.values()))

    def __bool__(self) -> bool:
        return bool(self._words)

    def find(self, text: str, checked: int) -> int | None:
        """Where the first stop word starts, of those that end after `checked` characters."""
        starts = (
            end - length
            for end in range(checked + 1, len(text) + 1)
            for length in self._lengths.get(text[end - 1], ())
            if length <= end and text[end - length : end] in self._words
        )
        return min(starts, default=None)

    def safe_length(self, text: str) -> int:
        """How much of the text no stop word can start in, whatever follows."""
        return next((at for at in range(len(text)) if self._begins_a_word(text[at:])), len(text))

    def unmarked(self, text: str) -> str:
        return text.translate(self._without_marks)

    def _begins_a_word(self, text: str) -> bool:
        at = bisect_left(self._sorted, text)
        return at < len(self._sorted) and self._sorted[at].startswith(text)
