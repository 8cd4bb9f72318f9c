"""Rules for an engine against the Hugging Face model whose tokenizer it is served with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.check.findings import Problem, rule
from tritongen.trtllm.engine import Engine

_EVIDENCE = "the two configs"
_SAME_MODEL = "give --hf-model the very model that the engine was built from."
# Vocabularies are padded for speed, by less than this.
_MOST_PADDING = 1024


@dataclass(frozen=True)
class Pairing:
    path: Path
    engine: Engine
    config: Mapping[str, Any]
    ids: Mapping[str, int]


@rule("engine-model-mismatch", "error", _EVIDENCE)
def engine_model_mismatch(pairing: Pairing) -> Iterator[Problem]:
    """The engine was built from another model."""
    engine, config = pairing.engine, pairing.config
    if config and bool(config.get("is_encoder_decoder")) != (engine.encoder is not None):
        message = (
            f"A {config.get('model_type')} model does not go with this {engine.family} engine."
        )
        yield Problem(message, _SAME_MODEL, "architecture")
        return
    sizes = {key: getattr(engine.decoder, key) for key in ("hidden_size", "num_hidden_layers")}
    if engine.encoder:
        sizes = {"num_mel_bins": engine.encoder.n_mels, "d_model": engine.decoder.hidden_size}
    for key, size in sizes.items():
        if size and config.get(key, size) != size:
            message = f"{key} is {size} in the engine and {config[key]} in the model."
            yield Problem(message, _SAME_MODEL, key, certain=engine.family == "whisper")


@rule("tokenizer-mismatch", "error", _EVIDENCE)
def tokenizer_mismatch(pairing: Pairing) -> Iterator[Problem]:
    """The tokenizer makes ids that the engine lacks, or only one of the two is Whisper's. A warning
    where the engine has many more tokens."""
    family, known, ids = pairing.engine.family, pairing.engine.decoder.vocab_size, pairing.ids
    size = max(ids.values()) + 1
    # A model can itself have a few tokens, such as a late padding token, that it never embeds.
    as_published = pairing.config.get("vocab_size") == known
    speech = {"<|startoftranscript|>", "<|notimestamps|>"} <= ids.keys()
    if speech != (family == "whisper"):
        kind = "Whisper" if speech else "text"
        yield Problem(f"A {kind} tokenizer does not go with a {family} engine.", _SAME_MODEL)
    elif speech:
        # Whisper's variants differ by one token, which shifts every control token.
        if (size := ids["<|notimestamps|>"] + 1502) != known:
            message = f"vocab_size is {known} in the engine and {size} in the tokenizer."
            yield Problem(message, _SAME_MODEL, "vocab_size")
    elif size > known + _MOST_PADDING * as_published:
        message = f"The tokenizer has {size} tokens, the engine only {known}."
        yield Problem(message, _SAME_MODEL, "vocab_size")
    elif known - size > _MOST_PADDING and not as_published:
        yield Problem(
            f"The engine has {known} tokens and the tokenizer only {size}. With another model's "
            "tokenizer the answers are fluent nonsense.",
            _SAME_MODEL,
            "vocab_size",
            certain=False,
        )


RULES = (engine_model_mismatch, tokenizer_mismatch)
