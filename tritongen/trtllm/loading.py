"""The parameter values that make the `tensorrtllm` backend refuse to load.

`check` applies this to any repository, and a rehearsal to what it serves.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tritongen.trtllm import features
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.parameters import GUIDED_DECODING_KEYS, PARAMETERS, Value, effective
from tritongen.trtllm.releases import Series

_LOOKAHEAD_KEYS = (
    "lookahead_window_size",
    "lookahead_ngram_size",
    "lookahead_verification_set_size",
)
# The executor's config classes assert the range of these.
_RANGE_CHECKED = (
    "max_beam_width",
    "kv_cache_free_gpu_mem_fraction",
    "max_tokens_in_paged_kv_cache",
    "cross_kv_cache_fraction",
    "sink_token_length",
    "gpu_weights_percent",
)


@dataclass(frozen=True)
class Refusal:
    key: str
    reason: str
    """The backend's own error text, where that is known."""
    fix: str


def refusals(written: Mapping[str, str], series: Series, engine: Engine | None) -> list[Refusal]:
    """Why a model with these parameters would not load. Without an engine, fewer are found."""
    values = effective(written, series)
    found = [*_on_their_own(written, values, series)]
    if engine is not None:
        found.extend(_against_engine(values, engine))
    return found


def _on_their_own(
    written: Mapping[str, str], values: Mapping[str, Value], series: Series
) -> Iterator[Refusal]:
    if objection := PARAMETERS["gpt_model_type"].objection(
        written.get("gpt_model_type", ""), series
    ):
        yield Refusal(
            "gpt_model_type", f"gpt_model_type {objection}", "set it to inflight_fused_batching."
        )
    if "gpt_model_path" not in values and "encoder_model_path" not in values:
        yield Refusal(
            "gpt_model_path",
            "Both encoder and decoder model paths are empty",
            "set it to the engine folder as the server sees it.",
        )
    for key in GUIDED_DECODING_KEYS:
        if series >= PARAMETERS[key].since and key not in written:
            yield Refusal(
                key, f"Cannot find parameter with name: {key}", "add it with an empty value."
            )
    backend = values.get("guided_decoding_backend", "xgrammar")
    if backend != "xgrammar" and "xgrammar_tokenizer_info_path" in values:
        yield Refusal(
            "guided_decoding_backend", "guided_decoding_backend must be xgrammar", "set it so."
        )
    for key in _RANGE_CHECKED:
        if key in values and not PARAMETERS[key].in_range(float(values[key])):
            yield Refusal(
                key, f"{key} must be {PARAMETERS[key].range_text}", "correct it or leave it out."
            )
    if values.get("decoding_mode") == "lookahead" and series in features.LOOKAHEAD_SIZES_REQUIRED:
        for key in _LOOKAHEAD_KEYS:
            if key not in values:
                yield Refusal(key, f"lookahead decoding needs {key}", "set all three sizes.")


def _against_engine(values: Mapping[str, Value], engine: Engine) -> Iterator[Refusal]:
    build = engine.decoder
    if str(values.get("gpt_model_type")).startswith("inflight") and not build.batches_in_flight:
        yield Refusal(
            "gpt_model_type",
            "TrtGptModelInflightBatching requires GPT attention/Mamba Conv 1d plugin with packed "
            "input and paged KV cache.",
            "rebuild with the GPT attention plugin, --remove_input_padding enable and a paged "
            "KV cache.",
        )
    beams = int(values.get("max_beam_width", 1))
    if beams > build.max_beam_width:
        yield Refusal(
            "max_beam_width",
            f"Runtime configured max beam width ({beams}) must not exceed engine max beam width "
            f"({build.max_beam_width})",
            "lower it, or rebuild with a larger --max_beam_width.",
        )
    windows = re.findall("[0-9]{1,10}", str(values.get("max_attention_window_size", "")))
    if beams > 1 and any(int(window) < build.max_seq_len for window in windows):
        yield Refusal(
            "max_attention_window_size",
            f"an attention window below max_seq_len ({build.max_seq_len}) does not go with "
            f"max_beam_width {beams}",
            "leave it out, or set max_beam_width to 1.",
        )
    if values.get("enable_chunked_context"):
        if engine.encoder:
            yield Refusal(
                "enable_chunked_context",
                "Chunked context is not supported for encoder-decoder models",
                "set it to false.",
            )
        elif not (build.use_paged_context_fmha and build.kv_cache_type == "paged"):
            yield Refusal(
                "enable_chunked_context",
                "Chunked context requires context FMHA, paged kv_cache and paged context FMHA all "
                "enabled at the same time.",
                "set it to false, or rebuild with --use_paged_context_fmha enable.",
            )
    if values.get("kv_cache_onboard_blocks") is False and build.use_paged_context_fmha:
        yield Refusal(
            "kv_cache_onboard_blocks",
            "KV cache blocks must be onboarded in an engine with paged context FMHA",
            "leave it out.",
        )
    if float(values.get("gpu_weights_percent", 1)) < 1 and not build.weight_streaming:
        yield Refusal(
            "gpu_weights_percent",
            "gpu_weights_percent below 1 needs an engine with weight streaming",
            "leave it out, or rebuild with --weight_streaming.",
        )
    yield from _cross_cache(values, engine)


def _cross_cache(values: Mapping[str, Value], engine: Engine) -> Iterator[Refusal]:
    key = "cross_kv_cache_fraction"
    required = engine.release.series in features.CROSS_CACHE_FRACTION_REQUIRED
    if engine.encoder is None and key in values:
        yield Refusal(key, "Do not set crossKvCacheFraction for decoder-only model", "remove it.")
    elif engine.encoder and key not in values and required:
        yield Refusal(
            key, "Must set crossKvCacheFraction for encoder-decoder model", "set it, to 0.5 or so."
        )
