"""The engine that a Hugging Face model would give, for when no engine can be read."""

from dataclasses import replace

from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.trtllm.engine import Build, Engine
from tritongen.trtllm.fields import Fields
from tritongen.trtllm.folders import Kind, kind_of
from tritongen.trtllm.hf_config import (
    as_checkpoint,
    require_hugging_face,
    stated_by,
    why_size_is_unknown,
)
from tritongen.trtllm.releases import Release

_BATCH_SIZE = 64
_FALLBACK_POSITIONS = 2048


def plan_engine(model: HubModel, release: Release) -> Engine:
    values = model.config
    if not values and kind_of(model.folder) is Kind.UNKNOWN:
        raise InputError(
            f"{model.source} has no config.json to plan from",
            "give the whole Hugging Face model, or its engine with --engine.",
        )
    require_hugging_face(model)
    config = Fields(model.folder / "config.json", values)
    model_type = config.get("model_type", str)
    stated = Fields(config.path, stated_by(values))
    positions = stated.size("max_position_embeddings", _FALLBACK_POSITIONS)
    decoder = Build(
        version=str(release),
        architecture=str((config.get("architectures", list) or [model_type])[0]),
        dtype="float16",
        vocab_size=config.size("vocab_size"),
        max_batch_size=_BATCH_SIZE,
        max_input_len=positions - 1,
        max_seq_len=positions,
        model_type=model_type,
    )
    if not why_size_is_unknown(model) and not (sizes := as_checkpoint(model)).latent:
        decoder = replace(
            decoder,
            num_hidden_layers=sizes.layers,
            num_key_value_heads=max(sizes.kv_heads_by_layer),
            head_size=sizes.head_size,
        )
    if model_type == "whisper":
        frames = 2 * config.size("max_source_positions")
        encoder = replace(
            decoder, architecture="WhisperEncoder", n_mels=config.size("num_mel_bins")
        )
        return Engine(decoder, replace(encoder, max_input_len=frames, max_seq_len=frames))
    if config.flag("is_encoder_decoder"):
        return Engine(
            decoder, replace(decoder, architecture="EncoderModel", max_input_len=positions)
        )
    return Engine(decoder)
