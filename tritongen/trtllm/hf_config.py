"""A Hugging Face model's config, in the keys that TensorRT-LLM's converters write."""

from collections.abc import Mapping
from typing import Any, Literal

from tritongen.hub import HubModel
from tritongen.trtllm.checkpoint import PretrainedConfig, model_from
from tritongen.trtllm.fields import Fields

Half = Literal["encoder", "decoder"]

QUANT_CONFIG = "hf_quant_config.json"
"""Where ModelOpt records the quantisation of the weights beside it."""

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
}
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


def stored_quantization(model: HubModel) -> tuple[str | None, str | None]:
    """The `quant_algo` and `kv_cache_quant_algo` of weights that are quantised already. A method
    that TensorRT-LLM has no name for keeps its own."""
    path = model.folder / "config.json"
    stated = Fields(path, model.config).section("quantization_config")
    modelopt = Fields(path.with_name(QUANT_CONFIG), model.json(QUANT_CONFIG))
    for each in (modelopt.section("quantization"), stated.section("quantization"), stated):
        if algo := each.get("quant_algo", str):
            return algo, each.get("kv_cache_quant_algo", str)
    if not stated.values:
        return None, None
    method, groups = stated.get("quant_method", str) or "unknown", stated.section("config_groups")
    weights = groups.section(next(iter(groups.values), "")).section("weights")
    bits = stated.get("bits", int) or weights.get("num_bits", int)
    kind = "float" if "fp8" in method else weights.get("type", str) or "int"
    names = {("float", 8): "FP8", ("float", 4): "NVFP4", ("int", 8): "W8A16"}
    names["int", 4] = "W4A16_GPTQ" if method == "gptq" else "W4A16_AWQ"
    return names.get((kind, bits or 8 * ("fp8" in method)), method), None


def beyond_the_formula(model: HubModel) -> str | None:
    """Why the model's memory cannot be worked out from its config, if it cannot."""
    config = model.config
    if config.get("kv_lora_rank"):
        return "its latent attention (kv_lora_rank) has other weights and another cache"
    layers = Fields(model.folder / "config.json", config).get("layer_types", list) or []
    plain = ("full_attention", "sliding_attention", "chunked_attention")
    if other := next((kind for kind in layers if kind not in plain), None):
        return f"its {other!s:.40} layers have other weights and another cache"
    if str(config.get("model_type")) not in _PLAIN_LAYERS:
        return f"the layers of model_type {config.get('model_type')!s:.40} are not known here"
    if absent := [key for key in (*_NEEDED, "intermediate_size") if key not in stated_by(config)]:
        return f"its config leaves out {' and '.join(absent)}"
    return None


def as_checkpoint(model: HubModel, half: Half = "decoder") -> PretrainedConfig:
    """The checkpoint that a converter would make, in float16 and for one GPU."""
    config = Fields(model.folder / "config.json", model.config)
    stated, model_type = stated_by(model.config, half), config.get("model_type", str)
    architecture = str((config.get("architectures", list) or [model_type])[0])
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
    sizes = Fields(config.path, stated)
    sizes.size("max_position_embeddings", default=1)
    if not beyond_the_formula(model):
        stated.setdefault(
            "head_size", sizes.size("hidden_size") // sizes.size("num_attention_heads")
        )
        for key in (*_NEEDED, "num_key_value_heads", "head_size"):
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
    return (sparse * width + (layers - sparse) * (llama4_dense or dense)) // layers
