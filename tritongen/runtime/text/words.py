"""The token sequences that a stop word or a bad word can be generated as."""

from functools import lru_cache

from ..vocabulary import Vocabulary
from ..wordlists import Word

_CACHED_WORDS = 4096


class WordEncoder:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._cached = lru_cache(_CACHED_WORDS)(self._spellings)

    def encode(self, words: list[str]) -> list[Word]:
        return list(dict.fromkeys(ids for word in words if word for ids in self._cached(word)))

    def _spellings(self, word: str) -> list[Word]:
        # After a quote or a line break, SentencePiece spells a word without its leading space.
        found = [self._within(word, before) for before in ("", " ", "\n", '"')]
        if any(found):
            return [ids for ids in found if ids]
        # A normaliser changed the word. What it cannot encode at all, it cannot generate either.
        ids = self._vocabulary.encode(word)
        return [tuple(ids)] if ids and all(self._vocabulary.pieces[t] for t in ids) else []

    def _within(self, word: str, before: str) -> Word:
        """The fewest last tokens of `before + word` that hold the word."""
        ids = self._vocabulary.encode(before + word)
        wanted, tail = word.encode(), b""
        for start in reversed(range(len(ids))):
            tail = self._vocabulary.spelt(ids[start]) + tail
            if tail.endswith(wanted):
                return tuple(ids[start:])
        return ()
