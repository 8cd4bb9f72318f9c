"""Guided decoding with xgrammar, called as both of TensorRT-LLM's runtimes call it."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tritongen.runtime.engine.producer import Guide
from tritongen.runtime.inputs import Array, EngineError


class Guides:
    """`info_file` is the backend's `xgrammar_tokenizer_info_path`. Without it the vocabulary is
    that of the weights, whose only stop token is the tokenizer's end token.
    """

    def __init__(self, info_file: str | None, weights: str, revision: str | None = None) -> None:
        self._info_file = info_file
        self._weights = weights
        self._revision = revision

    def matcher(self, guide: Guide) -> Any:
        import xgrammar

        compiler = self._compiler
        compile_guide = {
            "json": lambda _: compiler.compile_builtin_json_grammar(),
            "json_schema": compiler.compile_json_schema,
            "regex": compiler.compile_regex,
            "ebnf_grammar": compiler.compile_grammar,
        }[guide.kind]
        return xgrammar.GrammarMatcher(compile_guide(guide.text))

    @property
    def vocab_size(self) -> int:
        return int(self._tokenizer_info.vocab_size)

    @cached_property
    def _compiler(self) -> Any:
        import xgrammar

        return xgrammar.GrammarCompiler(self._tokenizer_info, cache_limit_bytes=2**30)

    @cached_property
    def _tokenizer_info(self) -> Any:
        from xgrammar import TokenizerInfo

        info = json.loads(Path(self._info_file).read_bytes()) if self._info_file else self._load()
        # Private, but the call that TensorRT-LLM makes.
        metadata = TokenizerInfo._detect_metadata_from_hf(info["tokenizer_str"])
        return TokenizerInfo(
            info["encoded_vocab"], stop_token_ids=info["stop_token_ids"], **metadata
        )

    def _load(self) -> dict[str, Any]:
        from transformers import PreTrainedTokenizerFast

        tokenizer = PreTrainedTokenizerFast.from_pretrained(self._weights, revision=self._revision)
        ids = tokenizer.get_vocab()
        return {
            "encoded_vocab": sorted(ids, key=ids.get),
            "tokenizer_str": tokenizer.backend_tokenizer.to_str(),
            "stop_token_ids": [tokenizer.eos_token_id],
        }


class Constraint:
    """One sequence's place in its guide."""

    def __init__(self, guides: Guides, guide: Guide, on_pytorch: bool) -> None:
        self._guides = guides
        self._guide = guide
        self._on_pytorch = on_pytorch
        self._matcher: Any = None

    def allowed_after(self, new_tokens: list[int]) -> Array | None:
        """A mask over the tokenizer's vocabulary, or None where every token is allowed."""
        try:
            return self._advance(new_tokens)
        except RuntimeError as error:
            raise EngineError(
                f"xgrammar failed on a {self._guide.kind} guide, which ends every active request: "
                f"{str(error).strip():.400}"
            ) from None

    def _advance(self, new_tokens: list[int]) -> Array | None:
        import xgrammar

        matcher = self._matcher = self._matcher or self._guides.matcher(self._guide)
        for token in new_tokens:
            if not matcher.is_terminated():
                matcher.accept_token(token)
        # An engine asks for a mask even after the stop token, and xgrammar raises.
        if self._on_pytorch and matcher.is_terminated():
            return None
        size = self._guides.vocab_size
        bitmask = xgrammar.allocate_token_bitmask(1, size)
        matcher.fill_next_token_bitmask(bitmask)
        bits = bitmask.numpy().view(np.uint8)
        mask: Array = np.unpackbits(bits, count=size, bitorder="little").view(bool)
        return mask
