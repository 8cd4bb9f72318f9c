"""What Whisper's lengths must be, whether they are read from an engine or from build flags."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, rule
from tritongen.trtllm.checkpoint import PretrainedConfig

LIMITS = ("max_input_len", "max_seq_len", "max_encoder_input_len")
# Earlier releases counted the encoder's input in positions, of two frames each.
FRAMES_SINCE = (0, 13)
_AUDIO_POSITIONS = 1500


@dataclass(frozen=True)
class Lengths:
    path: Path
    model: PretrainedConfig
    limits: Mapping[str, int | None]
    """By the name that the flag and the key in `build_config` share. None where unknown."""


@rule("whisper-encoder-length", "error", "tensorrtllm_backend #804", "0.13 on")
def whisper_encoder_length(lengths: Lengths) -> Iterator[Problem]:
    """A Whisper encoder takes fewer than the 3000 frames of a 30 s window."""
    if not lengths.model.is_whisper_encoder:
        return
    frames = 2 * (lengths.model.positions or _AUDIO_POSITIONS)
    short = {
        key: limit
        for key in ("max_input_len", "max_seq_len")
        if (limit := lengths.limits[key]) and limit < frames
    }
    if short:
        values = " and ".join(f"{key} is {limit}" for key, limit in short.items())
        yield Problem(
            f"{values}, but a window of audio is {frames} frames. The encoder loads, then rejects "
            "every full window.",
            f"build the encoder with --max_input_len {frames} --max_seq_len {frames}.",
            next(iter(short)),
        )


@rule("whisper-decoder-length", "warning", "NVIDIA's Whisper recipe; TensorRT-LLM #2338", "0.13 on")
def whisper_decoder_length(lengths: Lengths) -> Iterator[Problem]:
    """A Whisper decoder is built for less encoder input than NVIDIA's recipe gives it."""
    limit, frames = lengths.limits["max_encoder_input_len"], 2 * _AUDIO_POSITIONS
    if lengths.model.is_whisper_decoder and limit and limit < frames:
        yield Problem(
            f"max_encoder_input_len is {limit}, where NVIDIA's recipe has {frames}. Requests have "
            "failed with less; the exact minimum is unverified.",
            f"build the decoder with --max_encoder_input_len {frames}.",
            "max_encoder_input_len",
        )


RULES = (whisper_encoder_length, whisper_decoder_length)
