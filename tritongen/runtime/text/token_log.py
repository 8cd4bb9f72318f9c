"""`token_log_probs`: each token with its bytes and log-prob, sent along with its text."""

import json
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from .stream import TextStream


class _Token(NamedTuple):
    id: int
    position: int
    starts_at: int
    """In characters of the reply."""


class TokenLog:
    def __init__(self, stream: TextStream) -> None:
        self._stream = stream
        self._unsent: deque[_Token] = deque()

    def feed(self, ids: Sequence[int]) -> str:
        """Feeds the stream, and notes where each visible token's text starts."""
        stream, texts = self._stream, []
        for token in ids:
            if stream.is_visible(token):
                self._unsent.append(_Token(token, stream.tokens, stream.decoded))
            texts.append(stream.feed([token]))
        return "".join(texts)

    def take(self, log_probs: Sequence[float]) -> bytes:
        """As JSON, the tokens whose text has begun to be released. A stop word's never are."""
        entries = []
        while self._unsent and self._unsent[0].starts_at < self._stream.released:
            token = self._unsent.popleft()
            piece = self._stream.vocabulary.pieces[token.id]
            # JSON has no infinity.
            log_prob = max(float(log_probs[token.position]), -9999.0)
            entries.append({"id": token.id, "bytes": list(piece), "logprob": log_prob})
        return json.dumps(entries).encode()
