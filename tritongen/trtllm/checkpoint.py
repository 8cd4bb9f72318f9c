"""The model that a checkpoint describes. An engine repeats it as its `pretrained_config`."""

from dataclasses import dataclass
from pathlib import Path

from tritongen.documents import read_json
from tritongen.trtllm import features
from tritongen.trtllm.fields import Fields
from tritongen.trtllm.releases import Series

_GATED_ACTIVATIONS = ("silu", "swiglu", "fast-swiglu", "geglu")
_UNSCALED_ROTARY = ("llama3", "su", "longrope")


@dataclass(frozen=True)
class LatentAttention:
    """DeepSeek's attention, which caches one short vector a token for all heads together."""

    q_lora_rank: int
    """0 where queries are not compressed."""
    kv_lora_rank: int
    qk_nope_head_dim: int
    qk_rope_head_dim: int
    v_head_dim: int
    index_head_dim: int
    """Of DeepSeek V3.2's sparse attention, which caches it in FP8. Otherwise 0."""


LATENT_KEYS = tuple(LatentAttention.__annotations__)


@dataclass(frozen=True)
class PretrainedConfig:
    """Sizes that the config leaves out are 0."""

    architecture: str
    dtype: str
    model_type: str | None
    vocab_size: int
    hidden_size: int
    layers: int
    mlp_width: int
    """Of all a layer's experts together."""
    gated_mlp: bool
    tied_embedding: bool
    parallel_embedding: bool
    heads: int
    kv_heads_by_layer: tuple[int, ...]
    head_size: int
    positions: int
    rotary_factor: float
    rotary_type: str | None
    world_size: int
    tp_size: int
    pp_size: int
    cp_size: int
    auto_parallel: bool
    quant_algo: str | None
    kv_cache_quant_algo: str | None
    group_size: int | None
    latent: LatentAttention | None = None

    @property
    def is_whisper_encoder(self) -> bool:
        return self.architecture == "WhisperEncoder"

    @property
    def is_whisper_decoder(self) -> bool:
        return self.architecture == "DecoderModel" and self.model_type == "whisper"

    @property
    def is_cross_attending(self) -> bool:
        return self.architecture == "DecoderModel"

    @property
    def is_encoder(self) -> bool:
        return self.architecture.startswith(("WhisperEncoder", "EncoderModel", "Bert", "Roberta"))

    @property
    def needs_paged_attention(self) -> bool:
        """For in-flight batching. Encoders do not generate, and Mamba has a plugin of its own."""
        return not self.is_encoder and "Mamba" not in self.architecture

    def stretched_positions(self, series: Series | None = None) -> int:
        """The positions with RoPE scaling, as the builder of a release counts them.

        Some kinds of scaling are part of `positions` already. Up to 0.15 the builder knew only one.
        """
        stretches = series and series in features.LLAMA3_ROPE_STRETCHES_DEFAULT_LENGTH
        counted = ("su",) if stretches else _UNSCALED_ROTARY
        return int(self.positions * (1 if self.rotary_type in counted else self.rotary_factor))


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
    experts = fields.section("moe").get("num_experts", int) or fields.get("moe_num_experts", int)
    width = fields.get("intermediate_size", int) or fields.get("ffn_hidden_size", int) or 0
    expert_width = fields.get("moe_intermediate_size", int) or width
    scaling = fields.section("rotary_scaling").values
    factor = scaling.get("factor")
    latent = LatentAttention(*(fields.get(key, int) or 0 for key in LATENT_KEYS))
    return PretrainedConfig(
        architecture=fields.require("architecture", str),
        dtype=fields.require("dtype", str),
        model_type=fields.get("model_type", str),
        vocab_size=fields.get("vocab_size", int) or 0,
        hidden_size=hidden_size,
        layers=layers,
        mlp_width=experts * expert_width if experts else width or 4 * hidden_size,
        gated_mlp=fields.values.get("mlp_type") in (1, 2)
        or fields.values.get("hidden_act") in _GATED_ACTIVATIONS,
        tied_embedding=fields.flag("tie_word_embeddings") or fields.flag("share_embedding_table"),
        parallel_embedding=fields.flag("use_parallel_embedding"),
        heads=heads,
        kv_heads_by_layer=tuple(count for count in by_layer if isinstance(count, int)),
        head_size=fields.get("head_size", int) or (hidden_size // heads if heads else 0),
        positions=fields.get("max_position_embeddings", int) or fields.get("n_audio_ctx", int) or 0,
        rotary_factor=factor if isinstance(factor, int | float) and 0 < factor < 2**31 else 1,
        rotary_type=scaling.get("type") or scaling.get("rope_type"),
        world_size=mapping.size("world_size", default=tp * pp * cp),
        tp_size=tp,
        pp_size=pp,
        cp_size=cp,
        auto_parallel=mapping.flag("auto_parallel"),
        quant_algo=quantization.get("quant_algo", str),
        kv_cache_quant_algo=quantization.get("kv_cache_quant_algo", str),
        group_size=quantization.get("group_size", int),
        latent=latent if latent.kv_lora_rank > 0 else None,
    )
