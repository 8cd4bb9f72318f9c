"""Rules for a build's limits, whether they are read from an engine or from build flags."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, rule
from tritongen.trtllm import features, memory
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.memory import gib
from tritongen.trtllm.releases import Series

KEYS = ("max_input_len", "max_seq_len", "max_encoder_input_len")
_AUDIO_POSITIONS = 1500
_MULTILINGUAL_VOCAB_SIZE = 51865


@dataclass(frozen=True)
class Limits:
    path: Path
    model: PretrainedConfig
    series: Series
    values: Mapping[str, int | None]
    """By the name that the flag and the key in `build_config` share. Absent or None if unknown."""
    gpu: Gpu | None
    takes_draft_tokens: bool = False
    file_size: int = 0
    """Of an engine's largest rank file."""
    has_kv_cache: bool = True
    planned_weights: int | None = None
    """A rank's bytes, where they are not those of `model` alone."""


@rule("whisper-encoder-length", "error", "tensorrtllm_backend #804", "0.13 on")
def whisper_encoder_length(limits: Limits) -> Iterator[Problem]:
    """A Whisper encoder takes fewer than the 3000 frames of a 30 s window."""
    if (
        not limits.model.is_whisper_encoder
        or limits.series not in features.WHISPER_LENGTH_IN_FRAMES
    ):
        return
    frames = 2 * (limits.model.positions or _AUDIO_POSITIONS)
    short = {
        key: limit
        for key in ("max_input_len", "max_seq_len")
        if (limit := limits.values.get(key)) and limit < frames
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
def whisper_decoder_length(limits: Limits) -> Iterator[Problem]:
    """A Whisper decoder is built for less encoder input than NVIDIA's recipe gives it."""
    limit, frames = limits.values.get("max_encoder_input_len"), 2 * _AUDIO_POSITIONS
    if (
        limits.model.is_whisper_decoder
        and limits.series in features.WHISPER_LENGTH_IN_FRAMES
        and limit
        and limit < frames
    ):
        yield Problem(
            f"max_encoder_input_len is {limit}, where NVIDIA's recipe has {frames}. Requests have "
            "failed with less; the exact minimum is unverified.",
            f"build the decoder with --max_encoder_input_len {frames}.",
            "max_encoder_input_len",
        )


@rule(
    "decoder-prompt-length",
    "error",
    "the decoder's profile, observed in six releases; the failure, read in tllmRuntime.cpp",
)
def decoder_prompt_length(limits: Limits) -> Iterator[Problem]:
    """The decoder of an encoder-decoder cannot take a full batch of its shortest prompt. BART's
    is its start token and the token that it forces after that."""
    model, longest = limits.model, limits.values.get("max_input_len")
    whisper = 4 if model.vocab_size >= _MULTILINGUAL_VOCAB_SIZE else 2
    shortest = {"whisper": whisper, "bart": 2, "mbart": 2}.get(model.model_type or "", 1)
    if model.is_cross_attending and longest and longest < shortest:
        whole = max(limits.values.get("max_seq_len") or model.positions, shortest + 1)
        yield Problem(
            f"max_input_len is {longest}, and this {model.model_type} decoder starts from "
            f"{shortest} tokens. It takes max_batch_size x max(max_input_len, max_beam_width) "
            "tokens a step, and by the executor's source an overflow ends every active request.",
            f"build the decoder again with --max_input_len {whole - 1} --max_seq_len {whole}.",
            "max_input_len",
        )


@rule("engine-without-kv-cache", "error", "TensorRT-LLM #2443", "0.13 on")
def engine_without_kv_cache(limits: Limits) -> Iterator[Problem]:
    """A model that generates is built without a KV cache, so it gives one token and no more."""
    model = limits.model
    generates = model.needs_paged_attention and "Classification" not in model.architecture
    if generates and not limits.has_kv_cache:
        yield Problem(
            "kv_cache_type is disabled. Without a KV cache the engine can produce only one token "
            "for each request, and it aborts when it is asked for more.",
            "build with --kv_cache_type paged. For an engine that only scores its prompts, use "
            "--allow engine-without-kv-cache.",
            "kv_cache_type",
        )


@rule("draft-tokens-unused", "warning", "backend source")
def draft_tokens_unused(limits: Limits) -> Iterator[Problem]:
    """The engine is built to verify another model's draft tokens, which no rendered model sends."""
    if limits.takes_draft_tokens:
        yield Problem(
            "The engine is built for external draft tokens, which nothing that tritongen renders "
            "feeds it. It gains no speed, and by the executor's source it needs KV cache reuse.",
            "build without --speculative_decoding_mode and --max_draft_len, unless a model of "
            "your own sends draft_input_ids.",
            "speculative_decoding_mode",
        )


@rule("gpu-memory", "error", "KV cache manager source; tensorrtllm_backend #366")
def gpu_memory(limits: Limits) -> Iterator[Problem]:
    """A rank's weights are larger than the memory of the GPU in `--gpu`. A warning where, by an
    estimate, what they leave cannot hold the activations or the KV cache of one full sequence."""
    gpu, weights = limits.gpu, limits.planned_weights or memory.weight_bytes(limits.model)
    if not (gpu and gpu.memory and gpu.usable_memory):
        return
    # A much smaller file is cut short, or keeps its weights elsewhere.
    measured = limits.file_size > weights / 2
    weights = limits.file_size if measured else weights
    size = (
        f"A rank file has {gib(weights)}"
        if measured
        else f"By the model's sizes, the weights take {gib(weights)} of each GPU"
    )
    fix = "use more ranks, a quantisation or a larger GPU: `tritongen recipe` finds what fits."
    per_token, tokens = memory.kv_bytes_per_token(limits.model), limits.values.get("max_seq_len")
    room = memory.kv_pool_bytes(gpu.memory - weights)
    if weights > gpu.memory:
        yield Problem(f"{size}, and {gpu} has {gib(gpu.memory)}.", fix)
    elif weights + memory.reserve_bytes() > gpu.usable_memory:
        yield Problem(
            f"{size}. By an estimate, {gpu} can use {gib(gpu.usable_memory)}, and CUDA and "
            f"activations take {gib(memory.reserve_bytes())} of that.",
            fix,
            certain=False,
        )
    elif tokens and limits.has_kv_cache and per_token * tokens > room:
        yield Problem(
            f"max_seq_len is {tokens}: one such sequence takes {gib(per_token * tokens)} of KV "
            f"cache. By an estimate that ignores activations, {gpu} has {gib(room)} for it, or "
            f"{room // per_token} tokens.",
            "use a smaller max_seq_len, more tensor ranks or a quantised KV cache.",
            "max_seq_len",
            certain=False,
        )


RULES = (
    whisper_encoder_length,
    whisper_decoder_length,
    decoder_prompt_length,
    engine_without_kv_cache,
    draft_tokens_unused,
    gpu_memory,
)
