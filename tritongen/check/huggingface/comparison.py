"""The rule that holds an engine's or a checkpoint's config against the Hugging Face model's."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.check.findings import Problem, rule
from tritongen.trtllm.checkpoint import PretrainedConfig, model_from
from tritongen.trtllm.fields import Fields
from tritongen.trtllm.hf_config import stated_by

MOST_PADDING = 1024
"""Vocabularies are padded for speed, by less than this."""

_FIX = "give the very model that was converted, or convert this one again."
# The converters write a gate into the activation's name, and treat GELU's approximations alike.
_ACTIVATIONS = {"silu": "silu|swi", "gelu": "ge[gl]", "relu2": "relu2|squared"}
# Phi-3's converter writes these keys in place of rotary_scaling.
_TRANSFORMERS_5 = (
    "convert it again with the commands of `tritongen recipe --runtime engine`. transformers 5 "
    "saved this model, and the version 4 in NVIDIA's images ignores its rope_parameters."
)
_LONGROPE = {
    "longrope_scaling_short_factors": "short_factor",
    "longrope_scaling_long_factors": "long_factor",
    "longrope_short_mscale": "short_mscale",
    "longrope_long_mscale": "long_mscale",
}
# What the builder assumes where an engine names only the kind, as those from Meta's files do.
_LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


@dataclass(frozen=True)
class Comparison:
    path: Path
    noun: str
    built: Fields
    """A checkpoint's config, or an engine's `pretrained_config`."""
    config: Mapping[str, Any]


@rule("engine-model-mismatch", "error", "the converters' source; TensorRT-LLM #1923")
def engine_model_mismatch(pair: Comparison) -> Iterator[Problem]:
    """An engine or a checkpoint differs from the Hugging Face model in a field that both state and
    that changes the output. The converters' renamings and padding are allowed for."""
    model, config = model_from(pair.built), pair.config
    is_half = model.architecture in ("WhisperEncoder", "EncoderModel", "DecoderModel")
    has_halves = bool(config.get("is_encoder_decoder")) or config.get("model_type") == "whisper"
    if config and is_half != has_halves:
        kind = config.get("model_type")
        message = f"A {kind} model does not go with this {model.architecture} {pair.noun}."
        yield Problem(message, _FIX, "architecture")
        return
    ours, stated = (
        _stated(pair.built),
        stated_by(config, "encoder" if model.is_encoder else "decoder"),
    )
    scaling = stated.get("rotary_scaling")
    if ours.keys() & _LONGROPE and "rotary_scaling" in stated:
        del stated["rotary_scaling"]
        factors = scaling if isinstance(scaling, dict) else {}
        stated |= {key: factors.get(name) for key, name in _LONGROPE.items()}
    for key, theirs in stated.items():
        if key in ours and not _agree(key, ours[key], theirs, model, config):
            yield Problem(
                f"{key} is {_shown(ours[key])} in the {pair.noun} and {_shown(theirs)} in the "
                "model. Nothing fails on that, but the answers can be fluent nonsense.",
                _TRANSFORMERS_5
                if key.startswith("rotary") and "rope_parameters" in config
                else _FIX,
                key,
            )


def _stated(built: Fields) -> dict[str, Any]:
    experts = {f"moe.{key}": value for key, value in built.section("moe").values.items()}
    stated = {key: value for key, value in {**built.values, **experts}.items() if value is not None}
    # A build may be for any length, and may have had its duplicated KV heads removed.
    stated.pop("max_position_embeddings", None)
    if stated.get("remove_duplicated_kv_heads"):
        stated.pop("num_key_value_heads", None)
    if "rotary_base" in stated or "rotary_scaling" in built.values:
        stated.setdefault("rotary_scaling", None)
    return stated


def _agree(
    key: str, ours: Any, theirs: Any, model: PretrainedConfig, config: Mapping[str, Any]
) -> bool:
    if key == "rotary_scaling":
        return _same_scaling(ours or {}, theirs or {})
    if key == "hidden_act":
        return _activation(ours) == _activation(theirs)
    if key == "position_embedding_type":  # Scaled RoPE has names of its own.
        return ours == theirs or (
            theirs == "rope_gpt_neox" and ours in ("yarn", "mrope", "long_rope")
        )
    if key == "intermediate_size" and ours == config.get("moe_intermediate_size"):
        return True
    if type(ours) is type(theirs) is int and _is_padded(key, ours, theirs, model):
        return True
    return _same(ours, theirs)


def _is_padded(key: str, ours: int, theirs: int, model: PretrainedConfig) -> bool:
    if key == "vocab_size":
        to_ranks = 0 < ours - theirs < model.tp_size and ours % model.tp_size == 0
        return to_ranks or (0 < ours - theirs < MOST_PADDING and ours % 64 == 0)
    in_groups = key == "intermediate_size" and (model.quant_algo or "").endswith(("AWQ", "GPTQ"))
    return in_groups and 0 < ours - theirs < (model.group_size or 128) * model.tp_size


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, float) or isinstance(theirs, float):
        try:
            return math.isclose(ours, theirs, rel_tol=1e-6)
        except (TypeError, OverflowError):
            return False
    return bool(ours == theirs)


def _same_scaling(ours: Any, theirs: Any) -> bool:
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return bool(ours == theirs)
    one, other = _scaling_kind(ours), _scaling_kind(theirs)
    ours = _LLAMA3 | ours if one == "llama3" else ours
    shared = ours.keys() & theirs.keys() - {"type", "rope_type"}
    return one == other and (one == "default" or all(_same(ours[k], theirs[k]) for k in shared))


def _scaling_kind(scaling: Mapping[str, Any]) -> Any:
    if "mrope_section" in scaling:  # transformers calls this kind "default".
        return "mrope"
    kind = scaling.get("rope_type") or scaling.get("type") or "default"
    return "longrope" if kind == "su" else kind


def _activation(name: Any) -> str:
    plain = str(name).removeprefix("gated-")
    return next((kind for kind, mark in _ACTIVATIONS.items() if re.search(mark, plain)), plain)


def _shown(value: Any) -> str:
    return "none" if value is None else f"{json.dumps(value):.200}".strip('"')


RULES = (engine_model_mismatch,)
