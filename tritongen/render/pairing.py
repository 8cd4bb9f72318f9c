"""Refusing an engine, a release and a Hugging Face model that do not belong together."""

from collections.abc import Mapping
from typing import Any

from tritongen.errors import InputError
from tritongen.render.tokenizer import Tokenizer
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.releases import (
    FIRST_WITH_WHISPER,
    FIRST_WITHOUT_ENGINES,
    OLDEST,
    Release,
    series_text,
)

_SAME_MODEL = "give --hf-model the very model that the engine was built from."
_SAME_BUILD = "build encoder and decoder from one model, with one TensorRT-LLM."
_HALVES = ("WhisperEncoder", "EncoderModel", "DecoderModel")
# Vocabularies are padded for speed, by less than this.
_MOST_PADDING = 1024


def check_release(release: Release, engine: Engine) -> None:
    if release.series >= FIRST_WITHOUT_ENGINES:
        raise InputError(
            f"TensorRT-LLM {release} cannot serve engines: 1.3 removed them",
            "render with --runtime pytorch, which keeps the same endpoints, or stay on 1.2.",
        )
    oldest = FIRST_WITH_WHISPER if engine.family == "whisper" else OLDEST
    for version in (engine.release, release):
        if version.series < oldest:
            subject = "Whisper on Triton" if engine.family == "whisper" else "tritongen"
            raise InputError(
                f"TensorRT-LLM {version} is too old: {subject} needs {series_text(oldest)} to 1.2",
                "build the engine again with a newer release.",
            )


def check_halves(engine: Engine) -> None:
    decoder, encoder = engine.decoder, engine.encoder
    if encoder is None:
        if decoder.architecture in _HALVES:
            raise InputError(
                f"this {decoder.architecture} engine is one half of an encoder-decoder model",
                "give the folder that holds encoder/ and decoder/.",
            )
        return
    if decoder.model_type and (decoder.model_type == "whisper") != (engine.family == "whisper"):
        raise InputError(
            f"a {encoder.architecture} does not go with a {decoder.model_type} decoder", _SAME_BUILD
        )
    shared = ["version", "dtype", "world_size"]
    if engine.family == "whisper":
        shared += ["hidden_size", "vocab_size"]
        _check_whisper_encoder(encoder.n_mels, encoder.dtype)
    for key in shared:
        ours, theirs = getattr(encoder, key), getattr(decoder, key)
        if ours and theirs and ours != theirs:
            raise InputError(f"the encoder's {key} is {ours}, the decoder's {theirs}", _SAME_BUILD)


def _check_whisper_encoder(n_mels: int | None, dtype: str) -> None:
    if not n_mels:
        raise InputError("the Whisper encoder's config.json has no n_mels", _SAME_BUILD)
    if dtype not in ("float16", "float32"):
        raise InputError(
            f"Triton's Python backend cannot send {dtype} features", "build Whisper in float16."
        )


def check_model(engine: Engine, config: Mapping[str, Any], tokenizer: Tokenizer) -> list[str]:
    """Returns the warnings: differences that a deliberate choice of tokenizer could explain."""
    decoder = engine.decoder
    speech = "<|startoftranscript|>" in tokenizer.ids and "<|notimestamps|>" in tokenizer.ids
    if speech != (engine.family == "whisper") or (
        config and bool(config.get("is_encoder_decoder")) != (engine.encoder is not None)
    ):
        kind = config.get("model_type", "tokenizer")
        raise InputError(f"a {kind} model does not go with a {engine.family} engine", _SAME_MODEL)
    # A model can itself have a few tokens, such as a late padding token, that it never embeds.
    as_published = config.get("vocab_size") == decoder.vocab_size
    if tokenizer.size > decoder.vocab_size + (_MOST_PADDING if as_published else 0):
        raise InputError(
            f"the tokenizer has {tokenizer.size} tokens, the engine only {decoder.vocab_size}",
            _SAME_MODEL,
        )
    if engine.encoder and speech:
        # Whisper's variants differ by one token, which shifts every control token.
        sizes = {
            "vocab_size": decoder.vocab_size,
            "num_mel_bins": engine.encoder.n_mels,
            "d_model": decoder.hidden_size,
        }
        stated = {"vocab_size": tokenizer.ids["<|notimestamps|>"] + 1502, **config}
        for key, size in sizes.items():
            if size and stated.get(key, size) != size:
                raise InputError(
                    f"the model's {key} is {stated[key]}, the engine's {size}", _SAME_MODEL
                )
    differences = [
        f"{key} is {ours} in the engine and {config[key]} in the model"
        for key in ("hidden_size", "num_hidden_layers")
        if (ours := getattr(decoder, key)) and not engine.encoder and config.get(key, ours) != ours
    ]
    if decoder.vocab_size - tokenizer.size > _MOST_PADDING and not as_published:
        differences.append(
            f"the engine has {decoder.vocab_size} tokens and the tokenizer only {tokenizer.size}"
        )
    consequence = "With another model's tokenizer the answers are fluent nonsense."
    return [f"warning: {'; '.join(differences)}. {consequence}"] if differences else []
