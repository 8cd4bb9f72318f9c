"""Guided decoding: the tokens that keep an output within its guide, as llguidance finds them."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tritongen.runtime.engine.producer import Guide
from tritongen.runtime.inputs import Array, RequestError


class Constraint:
    """One sequence's place in its guide."""

    def __init__(self, matcher: Any, own_end_ids: list[int], end_ids: list[int]) -> None:
        self._matcher = matcher
        self._own_end_ids = own_end_ids
        self._end_ids = end_ids

    def allowed(self, vocab_size: int) -> Array:
        bitmask = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            raise RequestError(f"the guide cannot be followed: {self._matcher.get_error()}")
        mask: Array = np.unpackbits(bitmask, count=vocab_size, bitorder="little").view(bool)
        mask[self._own_end_ids] = False
        mask[self._end_ids] = self._matcher.is_accepting()
        return mask

    def ends(self, token: int) -> bool:
        """Takes the next token, and says whether nothing can follow it."""
        if token in self._end_ids:
            return True
        self._matcher.consume_token(token)
        return self._matcher.is_stopped() and not self._end_ids


class Guides:
    """`file` is a `tokenizer.json`, or the backend's `xgrammar_tokenizer_info_path`."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def constraint(self, guide: Guide, end_id: int | None) -> Constraint:
        import llguidance

        tokenizer, stop_ids = self._vocabulary
        kind = {"json": "json_schema", "ebnf_grammar": "ebnf"}.get(guide.kind, guide.kind)
        text = '{"type": "object"}' if guide.kind == "json" else guide.text
        try:
            grammar = llguidance.grammar_from(kind, text)  # type: ignore[arg-type]
            matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
            if matcher.is_error():
                raise ValueError(matcher.get_error())
        except ValueError as error:
            raise RequestError(
                f"the {guide.kind} guide does not compile: {str(error).strip():.300}"
            ) from None
        end_ids = stop_ids if end_id is None else [end_id, *stop_ids]
        return Constraint(matcher, [tokenizer.eos_token], end_ids)

    @cached_property
    def _vocabulary(self) -> tuple[Any, list[int]]:
        import llguidance

        text = self._file.read_text(encoding="utf-8")
        info = json.loads(text)
        tokenizer = llguidance.LLTokenizer(info.get("tokenizer_str", text))
        return tokenizer, info.get("stop_token_ids", [])
