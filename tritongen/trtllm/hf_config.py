"""A Hugging Face model's config, in the keys that TensorRT-LLM's converters write."""

from collections.abc import Mapping
from math import gcd
from typing import Any, Literal

from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.trtllm.checkpoint import LATENT_KEYS, PretrainedConfig, model_from
from tritongen.trtllm.fields import Fields
from tritongen.trtllm.folders import Kind, kind_of, kind_of_config
from tritongen.trtllm.quantization import QUANT_CONFIG, stored_quantization

Half = Literal["encoder", "decoder"]

_WEIGHT_INDEX = "model.safetensors.index.json"
SIZING_FILES = (QUANT_CONFIG, _WEIGHT_INDEX)
"""What is read beside config.json to tell whether a model runs and fits."""

# By TensorRT-LLM's key, its spellings in Hugging Face configs. `{}` is "encoder" or "decoder".
_SPELLINGS = {
    "vocab_size": "vocab_size",
    "hidden_size": "d_model hidden_size n_embd",
    "num_hidden_layers": "{}_layers num_{}_layers num_hidden_layers num_layers n_layer",
    "num_attention_heads": "{}_attention_heads num_attention_heads num_heads n_head",
    "num_key_value_heads": "num_key_value_heads",
    "head_size": "head_dim d_kv",
    "intermediate_size": "{}_ffn_dim d_ff intermediate_size",
    "hidden_act": "hidden_activation hidden_act activation_function dense_act_fn feed_forward_proj",
    "norm_epsilon": "rms_norm_eps layer_norm_epsilon layer_norm_eps",
    "rotary_base": "rope_theta rotary_emb_base",
    "rotary_pct": "partial_rotary_factor rotary_pct",
    "attn_bias": "attention_bias",
    "mlp_bias": "mlp_bias",
    "moe.num_experts": "num_local_experts num_experts n_routed_experts",
    "moe.top_k": "num_experts_per_tok",
    "num_buckets": "relative_attention_num_buckets",
    "max_distance": "relative_attention_max_distance",
    "n_mels": "num_mel_bins",
    **{key: key for key in ("attn_logit_softcapping", "final_logit_softcapping")},
    **{
        key: key for key in ("query_pre_attn_scalar", "embedding_multiplier", "residual_multiplier")
    },
}
_POSITIONS = {
    "encoder": "max_source_positions max_position_embeddings n_positions",
    "decoder": "max_target_positions max_position_embeddings n_positions",
}
_POSITION_TYPES = {
    **dict.fromkeys(("llama", "mistral", "mixtral", "qwen2", "qwen3"), "rope_gpt_neox"),
    **dict.fromkeys(("whisper", "bart"), "learned_absolute"),
    "t5": "relative",
}
# Models whose every layer is plain attention and an MLP or experts, as `memory` assumes.
_PLAIN_LAYERS = {
    *_POSITION_TYPES,
    *("qwen2_moe", "qwen3_moe", "glm4_moe", "llama4", "llama4_text", "mistral3", "phi3"),
    *("gemma", "gemma2", "gemma3", "gemma3_text", "exaone4", "seed_oss", "mt5", "mbart"),
    *("gpt_oss", "deepseek_v2", "deepseek_v3", "deepseek_v32", "kimi_k2"),
}
_NEEDED_IF_LATENT = ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
_WIDTH_UNIT = 1024
_NEEDED = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads")


def stated_by(config: Mapping[str, Any], half: Half = "decoder") -> dict[str, Any]:
    """Only what the config states. `rotary_scaling` is None for RoPE without scaling."""
    # transformers 5 keeps the base and the scaling together.
    rope = config.get("rope_parameters")
    rope = rope if isinstance(rope, dict) and rope.keys() & {"rope_theta", "rope_type"} else {}
    values = {**config, **rope}
    stated = {}
    for key, spellings in {**_SPELLINGS, "max_position_embeddings": _POSITIONS[half]}.items():
        found = (values.get(spelling.format(half)) for spelling in spellings.split())
        if (value := next((each for each in found if each is not None), None)) is not None:
            stated[key] = value
    if rope or "rope_scaling" in config or "rotary_base" in stated:
        stated["rotary_scaling"] = config.get("rope_scaling") or rope or None
    if position_type := _POSITION_TYPES.get(str(config.get("model_type"))):
        stated["position_embedding_type"] = position_type
    return stated


def why_size_is_unknown(model: HubModel) -> str | None:
    """Why the model's memory cannot be worked out from its config, if it cannot."""
    config = model.config
    layers = Fields(model.folder / "config.json", config).get("layer_types", list) or []
    plain = ("full_attention", "sliding_attention", "chunked_attention")
    if other := next((kind for kind in layers if kind not in plain), None):
        return f"its {other!s:.40} layers have other weights and another cache"
    if str(config.get("model_type")) not in _PLAIN_LAYERS:
        return f"the layers of model_type {config.get('model_type')!s:.40} are not known here"
    needed = (
        *_NEEDED,
        "intermediate_size",
        *(_NEEDED_IF_LATENT if config.get("kv_lora_rank") else ()),
    )
    stated = {*stated_by(config), *config}
    if absent := [key for key in needed if key not in stated]:
        return f"its config leaves out {' and '.join(absent)}"
    return None


def require_hugging_face(model: HubModel) -> None:
    """An engine or a converted checkpoint that is given for the model is named as what it is."""
    kind = kind_of_config(model.config) if model.config else kind_of(model.folder)
    if kind is Kind.UNKNOWN:
        raise InputError(
            f"{model.source} has no model's config.json", "give the whole Hugging Face model."
        )
    if kind is not Kind.HUGGING_FACE:
        then = (
            "A checkpoint is only for trtllm-build, whose engine goes in --engine."
            if kind is Kind.CHECKPOINT
            else "An engine goes in --engine of `tritongen render`."
        )
        raise InputError(
            f"{model.source} is {kind.value}, not a Hugging Face model",
            f"give the Hugging Face model that it was made from. {then}",
        )


def architecture_of(model: HubModel) -> str:
    """The name by which TensorRT-LLM looks the model up. Empty where the config has none."""
    names = Fields(model.folder / "config.json", model.config).get("architectures", list)
    return str(names[0]) if names else ""


def stored_bytes(model: HubModel) -> int | None:
    """The size of the weights, by the index of their shards or else by their files."""
    index = Fields(model.folder / _WEIGHT_INDEX, model.json(_WEIGHT_INDEX))
    if (total := index.section("metadata").get("total_size", int)) and total > 0:
        return total
    for pattern in ("model*.safetensors", "pytorch_model*.bin"):
        if files := [path for path in model.folder.glob(pattern) if path.is_file()]:
            return sum(path.stat().st_size for path in files)
    return None


def as_checkpoint(model: HubModel, half: Half = "decoder") -> PretrainedConfig:
    """The checkpoint that a converter would make for one GPU: float16, or quantised as stored."""
    config = Fields(model.folder / "config.json", model.config)
    stated, model_type = stated_by(model.config, half), config.get("model_type", str)
    architecture = architecture_of(model) or str(model_type)
    if model_type == "whisper" or config.flag("is_encoder_decoder"):
        encoder = "WhisperEncoder" if model_type == "whisper" else "EncoderModel"
        architecture = "DecoderModel" if half == "decoder" else encoder
        gated = str(config.values.get("feed_forward_proj")).startswith("gated")
    else:
        gated = True
    stated |= {"architecture": architecture, "dtype": "float16", "model_type": model_type}
    # The converters of encoder-decoders give the head a copy of the embedding.
    tied = config.values.get("tie_word_embeddings", str(model_type).startswith("gemma"))
    stated["tie_word_embeddings"] = bool(tied) and architecture != "DecoderModel"
    stated["mlp_type"] = int(gated)
    stated |= {key: config.values.get(key) or None for key in LATENT_KEYS}
    stored = stored_quantization(model)
    stated["quantization"] = {"quant_algo": stored.weights, "kv_cache_quant_algo": stored.cache}
    sizes = Fields(config.path, stated)
    sizes.size("max_position_embeddings", default=1)
    if not why_size_is_unknown(model):
        stated.setdefault(
            "head_size", sizes.size("hidden_size") // sizes.size("num_attention_heads")
        )
        for key in (*_NEEDED, "num_key_value_heads", "head_size", *LATENT_KEYS):
            sizes.size(key, default=1)  # Refuses what is not a size.
        stated["intermediate_size"] = _mlp_width(config, sizes)
    return model_from(sizes)


def _mlp_width(config: Fields, stated: Fields) -> int:
    """Of all a layer's experts together, as a mean over the layers."""
    dense, layers = stated.size("intermediate_size"), stated.size("num_hidden_layers")
    if not (experts := stated.get("moe.num_experts", int)):
        return dense
    # Llama 4 names its dense width so, and always has one shared expert.
    llama4_dense = config.get("intermediate_size_mlp", int)
    experts += config.get("n_shared_experts", int) or bool(llama4_dense)
    width = experts * config.size("moe_intermediate_size", dense)
    width += config.get("shared_expert_intermediate_size", int) or 0
    step = config.size("interleave_moe_layer_step", config.size("decoder_sparse_step", 1))
    sparse = max(0, layers - (config.get("first_k_dense_replace", int) or 0)) // step
    dense = llama4_dense or dense
    # Rounded so that it divides among tensor ranks where both kinds of layer do.
    unit = gcd(width, dense, _WIDTH_UNIT)
    return round((sparse * width + (layers - sparse) * dense) / layers / unit) * unit
