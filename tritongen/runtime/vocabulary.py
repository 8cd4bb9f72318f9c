"""Tokens to text through the bytes that each token stands for.

A tokenizer's own `decode` treats its input as a whole text: it drops a leading space and replaces
half a character. Bytes can be joined at any cut, which is what a stream needs.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def _byte_level_alphabet() -> dict[str, int]:
    """Byte-level BPE writes visible bytes as themselves, and the others from U+0100 on."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = sorted(set(range(256)) - set(visible))
    return {chr(b): b for b in visible} | {chr(0x100 + i): b for i, b in enumerate(others)}


_BYTE_OF = _byte_level_alphabet()


class _Memo(dict[int, bytes]):
    def __init__(self, compute: Callable[[int], bytes]) -> None:
        self._compute = compute

    def __missing__(self, token: int) -> bytes:
        value = self[token] = self._compute(token)
        return value


class Vocabulary:
    def __init__(
        self, tokenizer: Tokenizer, hidden: Iterable[int] = (), skips: bool = True
    ) -> None:
        """With `skips`, special tokens and those in `hidden` decode to nothing."""
        decoder = tokenizer.decoder
        self._steps = _decoder_steps(json.loads(decoder.__getstate__())) if decoder else set()
        self._parts = tokenizer
        self.tokenizer = _compiled(tokenizer)
        self.added = added = self.tokenizer.get_added_tokens_decoder()
        self._hidden = {token for token, entry in added.items() if entry.special} | set(hidden)
        self.hidden_names = {added[t].content: t for t in sorted(self._hidden) if t in added}
        # A first word, after which the tokenizer decodes a token as it would within a text.
        self._lead = self.encode("a")
        self._lead_text: str = self.tokenizer.decode(self._lead, skip_special_tokens=False)
        lead = b"".join(map(self.token_bytes, self._lead))
        self._drops_first_space = lead.startswith(b" ") and not self._lead_text.startswith(" ")
        self.spellings = _Memo(self.token_bytes)
        skipped = self._hidden if skips else ()
        self.pieces = _Memo(lambda token: b"" if token in skipped else self.token_bytes(token))

    @classmethod
    def load(cls, folder: Path, hidden: Iterable[int] = (), skips: bool = True) -> "Vocabulary":
        return cls(Tokenizer.from_file(str(folder / "tokenizer.json")), hidden, skips)

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        # The fast form skips character offsets. Only tokenizers 0.20 to 0.23 have and need it.
        encode = getattr(self.tokenizer, "encode_batch_fast", self.tokenizer.encode_batch)
        return [encoding.ids for encoding in encode(texts, add_special_tokens=False)]

    def with_added_tokens_named(self, names: Mapping[int, str]) -> Any:
        """A second tokenizer over the same model. Its added tokens may have other ids."""
        other = Tokenizer(self._parts.model)
        for part in ("normalizer", "pre_tokenizer", "piece_normalizer"):  # The last from 1.0.
            if (step := getattr(self._parts, part, None)) is not None:
                setattr(other, part, step)
        tokens = []
        for token, name in names.items():
            entry = self.added[token]
            normalized = entry.normalized and name == entry.content
            strips = {"lstrip": entry.lstrip, "rstrip": entry.rstrip}
            tokens.append(AddedToken(name, normalized=normalized, **strips))
        other.add_tokens(tokens)
        return _compiled(other)

    def decode(self, ids: Sequence[int], opens_text: bool = False) -> str:
        text = b"".join(map(self.pieces.__getitem__, ids)).decode(errors="replace")
        return self.opening(text) if opens_text else text

    def opening(self, text: str) -> str:
        """`text` without the space that SentencePiece puts before a text's first word."""
        return text.removeprefix(" ") if self._drops_first_space else text

    def token_bytes(self, token: int) -> bytes:
        """The bytes of a token in the middle of a text, whether it is hidden or not."""
        # An engine's vocabulary can be padded past the tokenizer's.
        piece = self.tokenizer.id_to_token(token) if token >= 0 else None
        if piece is None:
            return b""
        if "ByteLevel" in self._steps:
            in_alphabet = all(char in _BYTE_OF for char in piece)
            return bytes(_BYTE_OF[char] for char in piece) if in_alphabet else piece.encode()
        if "ByteFallback" in self._steps and (byte := _BYTE_TOKEN.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        text: str = self.tokenizer.decode([*self._lead, token], skip_special_tokens=False)
        return text.removeprefix(self._lead_text).encode()


def _compiled(tokenizer: Tokenizer) -> Any:
    """From tokenizers 1.0, only the compiled form encodes and decodes."""
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _decoder_steps(decoder: dict[str, Any]) -> set[str]:
    return {decoder["type"]}.union(*map(_decoder_steps, decoder.get("decoders", ())))
