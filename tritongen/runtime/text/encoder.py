"""Text to tokens, a remembered word at a time where that provably gives the tokenizer's own ids.

Tokenising is most of preprocessing's work, and most of that is finding where the words are.
"""

import json
import re
from itertools import chain
from typing import Any

from tokenizers import Tokenizer

# No match of these patterns runs from a visible character into a following space, and none looks
# behind. So a text cut at such a space tokenises as its parts do. They are Llama 3's and Qwen 2's;
# GPT-2's, which `ByteLevel` has built in, is of the same kind.
_WORD_PATTERNS = {
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in ("{1,3}", "")
}
_CUT = re.compile(r" (?<=[!-~] )")
_LONGEST_REMEMBERED = 24
_MOST_REMEMBERED = 50_000


class Encoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        # The fast form skips character offsets. Only tokenizers 0.20 to 0.23 have and need it.
        self._encode_batch = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
        self.by_word = _can_be_cut(tokenizer)
        self._words: dict[str, list[int]] = {}

    def encode(self, texts: list[str]) -> list[list[int]]:
        return [self._by_word(text) for text in texts] if self.by_word else self._whole(texts)

    def _whole(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._encode_batch(texts, add_special_tokens=False)]

    def _by_word(self, text: str) -> list[int]:
        first, *words = _CUT.split(text)
        # Threads share the memory. A full one is replaced, never emptied under another's feet.
        known = self._words
        parts: list[Any] = list(map(known.get, words))
        new = list({word for word, ids in zip(words, parts, strict=True) if ids is None})
        opening, *encoded = self._whole([first, *(f" {word}" for word in new)])
        found = dict(zip(new, encoded, strict=True))
        ids = list(chain(opening, *(map(found.get, words, parts) if found else parts)))
        known.update(item for item in found.items() if len(item[0]) <= _LONGEST_REMEMBERED)
        if len(known) > _MOST_REMEMBERED:
            self._words = {}
        return ids


def _steps(component: Any, key: str) -> list[dict[str, Any]]:
    if component is None:
        return []
    state = json.loads(component.__getstate__())
    return list(state.get(key, [state]))


def _can_be_cut(tokenizer: Tokenizer) -> bool:
    if not hasattr(tokenizer, "pre_tokenizer"):
        return False  # Compiled by tokenizers 1.0, which is faster by itself.
    added = tokenizer.get_added_tokens_decoder().values()
    if any(" " in t.content or t.lstrip or t.rstrip or t.single_word for t in added):
        return False
    if any(step["type"] != "NFC" for step in _steps(tokenizer.normalizer, "normalizers")):
        return False
    steps = _steps(tokenizer.pre_tokenizer, "pretokenizers")
    if not steps or steps[-1]["type"] != "ByteLevel" or steps[-1]["add_prefix_space"]:
        return False
    splits = [step for step in steps[:-1] if step["type"] != "Digits"]
    return bool(splits or steps[-1]["use_regex"]) and all(
        step["type"] == "Split"
        and step["pattern"].get("Regex") in _WORD_PATTERNS
        and (step["behavior"], step["invert"]) == ("Isolated", False)
        for step in splits
    )
