"""The model that a checkpoint describes. An engine repeats it as its `pretrained_config`."""

from dataclasses import dataclass
from pathlib import Path

from tritongen.documents import read_json
from tritongen.trtllm.fields import Fields

_DTYPE_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4}
_UNSCALED_ROTARY = ("llama3", "su", "longrope")


@dataclass(frozen=True)
class PretrainedConfig:
    """Sizes that the config leaves out are 0."""

    architecture: str
    dtype: str
    model_type: str | None
    heads: int
    kv_heads_by_layer: tuple[int, ...]
    head_size: int
    positions: int
    rotary_factor: float
    world_size: int
    tp_size: int
    pp_size: int
    cp_size: int
    auto_parallel: bool
    quant_algo: str | None
    kv_cache_quant_algo: str | None
    group_size: int | None

    @property
    def is_whisper_encoder(self) -> bool:
        return self.architecture == "WhisperEncoder"

    @property
    def is_whisper_decoder(self) -> bool:
        return self.architecture == "DecoderModel" and self.model_type == "whisper"

    @property
    def is_encoder(self) -> bool:
        return self.architecture.startswith(("WhisperEncoder", "EncoderModel", "Bert", "Roberta"))

    @property
    def needs_paged_attention(self) -> bool:
        """For in-flight batching. Encoders do not generate, and Mamba has a plugin of its own."""
        return not self.is_encoder and "Mamba" not in self.architecture

    @property
    def kv_bytes_per_token(self) -> int:
        """On one rank."""
        shards = self.tp_size * self.cp_size
        heads = sum(max(1, count // shards) for count in self.kv_heads_by_layer if count)
        element = 1 if self.kv_cache_quant_algo else _DTYPE_BYTES.get(self.dtype, 2)
        return 2 * heads * self.head_size * element // self.pp_size


def read_checkpoint(config: Path) -> PretrainedConfig:
    return model_from(Fields(config, read_json(config)))


def model_from(fields: Fields) -> PretrainedConfig:
    mapping, quantization = fields.section("mapping"), fields.section("quantization")
    tp, pp, cp = (mapping.size(key, default=1) for key in ("tp_size", "pp_size", "cp_size"))
    layers = fields.get("num_hidden_layers", int) or 0
    heads = fields.get("num_attention_heads", int) or 0
    kv_heads = fields.get("num_key_value_heads", int) or heads
    by_layer = fields.get("num_kv_heads_per_layer", list) or [kv_heads] * min(layers, 4096)
    hidden_size = fields.get("hidden_size", int) or 0
    return PretrainedConfig(
        architecture=fields.require("architecture", str),
        dtype=fields.require("dtype", str),
        model_type=fields.get("model_type", str),
        heads=heads,
        kv_heads_by_layer=tuple(count for count in by_layer if isinstance(count, int)),
        head_size=fields.get("head_size", int) or (hidden_size // heads if heads else 0),
        positions=fields.get("max_position_embeddings", int) or fields.get("n_audio_ctx", int) or 0,
        rotary_factor=_rotary_factor(fields.section("rotary_scaling")),
        world_size=mapping.size("world_size", default=tp * pp * cp),
        tp_size=tp,
        pp_size=pp,
        cp_size=cp,
        auto_parallel=mapping.flag("auto_parallel"),
        quant_algo=quantization.get("quant_algo", str),
        kv_cache_quant_algo=quantization.get("kv_cache_quant_algo", str),
        group_size=quantization.get("group_size", int),
    )


def _rotary_factor(scaling: Fields) -> float:
    factor = scaling.values.get("factor")
    kind = scaling.values.get("type") or scaling.values.get("rope_type")
    scales = isinstance(factor, int | float) and 0 < factor < 2**31 and kind not in _UNSCALED_ROTARY
    return float(factor or 1) if scales else 1.0
