"""Hugging Face configs with the published sizes of well-known models."""

import json

LLAMA_8B = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "torch_dtype": "bfloat16",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "rope_scaling": {"rope_type": "llama3", "factor": 8.0},
}
LLAMA_70B = LLAMA_8B | {"hidden_size": 8192, "intermediate_size": 28672}
LLAMA_70B |= {"num_hidden_layers": 80, "num_attention_heads": 64}
MIXTRAL = LLAMA_8B | {"architectures": ["MixtralForCausalLM"], "model_type": "mixtral"}
MIXTRAL |= {"vocab_size": 32000, "num_local_experts": 8, "num_experts_per_tok": 2}
MIXTRAL |= {"max_position_embeddings": 32768, "rope_scaling": None}
SMOL = LLAMA_8B | {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rope_scaling": None,
    "tie_word_embeddings": True,
}
QWEN = LLAMA_8B | {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3"}
LLAMA_405B = LLAMA_8B | {"hidden_size": 16384, "intermediate_size": 53248}
LLAMA_405B |= {"num_hidden_layers": 126, "num_attention_heads": 128}
DEEPSEEK_V3 = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "vocab_size": 129280,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "first_k_dense_replace": 3,
    "num_hidden_layers": 61,
    "num_attention_heads": 128,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "max_position_embeddings": 163840,
    "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
}
GPT_OSS_120B = {
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "vocab_size": 201088,
    "hidden_size": 2880,
    "intermediate_size": 2880,
    "num_local_experts": 128,
    "num_hidden_layers": 36,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "max_position_embeddings": 131072,
    "quantization_config": {"quant_method": "mxfp4"},
}
HYBRID = QWEN | {"architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next"}
WHISPER_LARGE = {
    "architectures": ["WhisperForConditionalGeneration"],
    "model_type": "whisper",
    "is_encoder_decoder": True,
    "vocab_size": 51866,
    "d_model": 1280,
    "num_mel_bins": 128,
    "max_source_positions": 1500,
    "max_target_positions": 448,
    **{
        f"{half}_{key}": size
        for half in ("encoder", "decoder")
        for key, size in (("layers", 32), ("attention_heads", 20), ("ffn_dim", 5120))
    },
}
BART = {key: size for key, size in WHISPER_LARGE.items() if "coder" in key or key == "d_model"}
BART |= {"architectures": ["BartForConditionalGeneration"], "model_type": "bart"}
BART |= {"vocab_size": 50264, "max_position_embeddings": 1024}
T5 = {
    "architectures": ["T5ForConditionalGeneration"],
    "model_type": "t5",
    "is_encoder_decoder": True,
    "vocab_size": 32128,
    "d_model": 512,
    "d_kv": 64,
    "d_ff": 2048,
    "num_layers": 6,
    "num_heads": 8,
    "n_positions": 512,
}


def write_index(folder, gibibytes):
    index = {"metadata": {"total_size": gibibytes * 2**30}, "weight_map": {}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def write_config(folder, config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder
