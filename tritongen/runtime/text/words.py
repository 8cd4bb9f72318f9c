"""The token sequences that a stop word or a bad word can be generated as."""

from collections.abc import Iterable
from itertools import islice

from ..vocabulary import Vocabulary
from ..wordlists import Word

# After a quote or a line break, SentencePiece spells a word without its leading space.
_BEFORE = ("", " ", "\n", '"')

Spellings = dict[str, list[Word]]


def spellings_of(words: Iterable[str], vocabulary: Vocabulary) -> Spellings:
    distinct = list(dict.fromkeys(words))
    encoded = iter(vocabulary.encode_batch([b + word for word in distinct for b in _BEFORE]))
    return {
        word: _spell(word, list(islice(encoded, len(_BEFORE))), vocabulary) for word in distinct
    }


def _spell(word: str, encoded: list[list[int]], vocabulary: Vocabulary) -> list[Word]:
    if not word:
        return []
    if found := list(
        dict.fromkeys(filter(None, (_tail(word, ids, vocabulary) for ids in encoded)))
    ):
        return found
    # A normaliser changed the word. What it cannot encode at all, it cannot generate either.
    alone = encoded[0]
    return [tuple(alone)] if alone and all(vocabulary.pieces[t] for t in alone) else []


def _tail(word: str, ids: list[int], vocabulary: Vocabulary) -> Word:
    """The fewest last tokens that hold the word."""
    wanted, pieces = word.encode(), list(map(vocabulary.spellings.__getitem__, ids))
    if not (text := b"".join(pieces)).endswith(wanted):
        return ()
    start, spare = 0, len(text) - len(wanted)
    while (spare := spare - len(pieces[start])) >= 0:
        start += 1
    return tuple(ids[start:])
