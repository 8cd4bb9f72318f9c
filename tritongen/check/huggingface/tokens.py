"""Rules for the tokenizer that an engine is served with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.huggingface.comparison import MOST_PADDING
from tritongen.trtllm.engine import Engine

_FIX = "give the very model that the engine was built from."
# Whisper's vocabulary ends with <|notimestamps|> and 1,501 timestamps.
_FROM_NO_TIMESTAMPS = 1502


@dataclass(frozen=True)
class Tokens:
    path: Path
    engine: Engine
    config: Mapping[str, Any]
    ids: Mapping[str, int]
    unlike_sentencepiece: str | None = None
    """A text that the converted tokenizer splits otherwise than its SentencePiece file."""


@rule("tokenizer-mismatch", "error", "the tokenizer and the engine's config")
def tokenizer_mismatch(tokens: Tokens) -> Iterator[Problem]:
    """The tokenizer makes ids that the engine lacks, or only one of the two is Whisper's. A warning
    where the engine has many more tokens."""
    family, known, ids = tokens.engine.family, tokens.engine.decoder.vocab_size, tokens.ids
    size = max(ids.values(), default=-1) + 1
    # A model can itself have a few tokens, such as a late padding token, that it never embeds.
    as_published = tokens.config.get("vocab_size") == known
    speech = {"<|startoftranscript|>", "<|notimestamps|>"} <= ids.keys()
    if speech != (family == "whisper"):
        kind = "Whisper" if speech else "text"
        yield Problem(f"A {kind} tokenizer does not go with a {family} engine.", _FIX)
    elif speech:
        # Whisper's variants differ by one token, which shifts every control token.
        if (size := ids["<|notimestamps|>"] + _FROM_NO_TIMESTAMPS) != known:
            message = f"vocab_size is {known} in the engine and {size} in the tokenizer."
            yield Problem(message, _FIX, "vocab_size")
    elif size > known + MOST_PADDING * as_published:
        message = f"The tokenizer has {size} tokens, the engine only {known}."
        yield Problem(message, _FIX, "vocab_size")
    elif known - size > MOST_PADDING and not as_published:
        yield Problem(
            f"The engine has {known} tokens and the tokenizer only {size}. With another model's "
            "tokenizer the answers are fluent nonsense.",
            _FIX,
            "vocab_size",
            certain=False,
        )


@rule("tokenizer-unlike-sentencepiece", "warning", "both tokenizers, run on sample texts")
def tokenizer_unlike_sentencepiece(tokens: Tokens) -> Iterator[Problem]:
    """`render` converted a SentencePiece file, and the result splits some text differently."""
    if tokens.unlike_sentencepiece is not None:
        yield Problem(
            "The model has no tokenizer.json, and the converted one will not tokenise as "
            f"SentencePiece does: they differ on {quoted(tokens.unlike_sentencepiece)}.",
            "put the tokenizer.json that the model was published with into its folder.",
        )


RULES = (tokenizer_mismatch, tokenizer_unlike_sentencepiece)
