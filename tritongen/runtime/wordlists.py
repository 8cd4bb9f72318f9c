"""The backend's encoding of stop and bad words: tokens end to end, above each word's end offset."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from .inputs import Array, RequestError

Word = tuple[int, ...]


def ends_with(history: list[int], word: Word) -> bool:
    return not word or tuple(history[-len(word) :]) == word


def pack(rows: Sequence[Sequence[Word]]) -> Array:
    width = max(1, *(sum(map(len, words)) for words in rows))
    table = np.zeros((len(rows), 2, width), np.int32)
    table[:, 1] = -1
    for row, words in zip(table, rows, strict=True):
        tokens = list(chain.from_iterable(words))
        row[0, : len(tokens)] = tokens
        row[1, : len(words)] = list(accumulate(map(len, words)))
    return table


def unpack(row: Array) -> list[Word]:
    tokens, offsets = row.tolist()
    count = offsets.index(-1) if -1 in offsets else len(offsets)
    spans = list(pairwise([0, *offsets[:count]]))
    if any(not start < end <= len(tokens) for start, end in spans) or set(offsets[count:]) - {-1}:
        raise RequestError(
            "Invalid word list: offsets must rise, stay within the tokens and be padded with -1"
        )
    return [tuple(tokens[start:end]) for start, end in spans]
