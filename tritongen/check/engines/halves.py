"""Rules for an encoder and a decoder together."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, rule
from tritongen.trtllm.engine import Build, Engine

_SAME_BUILD = "convert and build both halves from one model, with one release."


@dataclass(frozen=True)
class Halves:
    path: Path
    engine: Engine | None
    """None unless both could be read."""
    absent: tuple[str, ...] = ()


@rule("encoder-decoder-mismatch", "error", "the folder's layout")
def encoder_decoder_mismatch(halves: Halves) -> Iterator[Problem]:
    """One of `encoder/` and `decoder/` is missing, they are swapped, or they do not belong
    together."""
    for half in halves.absent:
        yield Problem(
            f"There is no {half}/ folder. An encoder-decoder model needs both halves.",
            f"build the {half} with --output_dir {halves.path / half}.",
        )
    if halves.engine and halves.engine.encoder:
        yield from _differences(halves.engine.encoder, halves.engine.decoder)


def _differences(encoder: Build, decoder: Build) -> Iterator[Problem]:
    whisper = encoder.architecture == "WhisperEncoder"
    if encoder.architecture == "DecoderModel" or "Encoder" in decoder.architecture:
        message = f"encoder/ holds a {encoder.architecture} and decoder/ a {decoder.architecture}."
        fix = "give each build its own --checkpoint_dir and --output_dir."
        yield Problem(message, fix, "architecture")
        return
    if decoder.model_type and (decoder.model_type == "whisper") != whisper:
        message = f"A {encoder.architecture} does not go with a {decoder.model_type} decoder."
        yield Problem(message, _SAME_BUILD, "model_type")
    for key in ("version", "dtype", "world_size", "hidden_size", *["vocab_size"] * whisper):
        ours, theirs = getattr(encoder, key), getattr(decoder, key)
        if ours and theirs and ours != theirs:
            certain = whisper or key != "hidden_size"
            yield Problem(
                f"{key} is {ours} in the encoder and {theirs} in the decoder."
                + " Whether they work together is unverified." * (not certain),
                _SAME_BUILD,
                key,
                certain=certain,
            )


@rule("whisper-feature-dtype", "error", "Triton's Python backend, which has no bfloat16 arrays")
def whisper_feature_dtype(halves: Halves) -> Iterator[Problem]:
    """A Whisper encoder takes its audio features in a dtype that a Python model cannot send."""
    encoder = halves.engine.encoder if halves.engine and halves.engine.family == "whisper" else None
    if encoder and encoder.dtype not in ("float16", "float32"):
        message = f"dtype is {encoder.dtype}, in which a Python model cannot send audio features."
        yield Problem(message, "convert and build Whisper in float16.", "dtype")


RULES = (encoder_decoder_mismatch, whisper_feature_dtype)
