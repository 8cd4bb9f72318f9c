"""Synthetic engine folders, written from the documented keys of `config.json`."""

import json
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the folder of real sample configs is not beside this checkout"
)


def engine_config(version="0.19.0", model=None, build=None, plugins=None):
    """A config that fits SmolLM2-135M. The three dicts override its three sections."""
    return {
        "version": version,
        "pretrained_config": {
            "architecture": "LlamaForCausalLM",
            "dtype": "float16",
            "logits_dtype": "float32",
            "vocab_size": 49152,
            "hidden_size": 576,
            "num_hidden_layers": 30,
            "num_attention_heads": 9,
            "num_key_value_heads": 3,
            "max_position_embeddings": 8192,
            "mapping": {"world_size": 1, "tp_size": 1, "pp_size": 1},
            "quantization": {"quant_algo": None, "kv_cache_quant_algo": None, "group_size": 128},
            **(model or {}),
        },
        "build_config": {
            "max_batch_size": 8,
            "max_input_len": 1024,
            "max_seq_len": 2048,
            "max_num_tokens": 8192,
            "max_beam_width": 1,
            "max_encoder_input_len": 1024,
            "kv_cache_type": "PAGED",
            "speculative_decoding_mode": 1,
            "plugin_config": {
                "gpt_attention_plugin": "auto",
                "context_fmha": True,
                "paged_kv_cache": True,
                "remove_input_padding": True,
                "tokens_per_block": 64,
                "use_paged_context_fmha": False,
                "use_fp8_context_fmha": False,
                "lora_plugin": None,
                **(plugins or {}),
            },
            **(build or {}),
        },
    }


def write_engine(folder, version="0.19.0", model=None, build=None, plugins=None):
    config = engine_config(version, model, build, plugins)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    for rank in range(config["pretrained_config"]["mapping"]["world_size"]):
        (folder / f"rank{rank}.engine").write_bytes(b"ftrt" + bytes(60))
    return folder


def write_whisper(
    folder, version="0.19.0", encoder=None, decoder=None, encoder_build=None, decoder_build=None
):
    """Engines that fit openai/whisper-tiny, with the lengths of NVIDIA's documented build."""
    size = {
        "vocab_size": 51865,
        "hidden_size": 384,
        "num_hidden_layers": 4,
        "num_attention_heads": 6,
        "num_key_value_heads": 6,
    }
    write_engine(
        folder / "encoder",
        version,
        {"architecture": "WhisperEncoder", "n_mels": 80, "num_languages": 99, **size}
        | {"max_position_embeddings": 1500}
        | (encoder or {}),
        {"max_input_len": 3000, "max_seq_len": 3000} | (encoder_build or {}),
    )
    write_engine(
        folder / "decoder",
        version,
        {"architecture": "DecoderModel", "model_type": "whisper", "logits_dtype": "float16", **size}
        | {"max_position_embeddings": 448}
        | (decoder or {}),
        {"max_input_len": 14, "max_seq_len": 114, "max_encoder_input_len": 3000}
        | (decoder_build or {}),
    )
    return folder


def write_encoder_decoder(folder, version="0.19.0", model=None, longest_prompt=16):
    """Engines that fit google-t5/t5-small."""
    size = {"model_type": "t5", "vocab_size": 32128, "hidden_size": 512, "num_hidden_layers": 6}
    size |= {"num_attention_heads": 8, "num_key_value_heads": 8} | (model or {})
    halves = {
        "encoder": ("EncoderModel", {"max_input_len": 512, "max_seq_len": 512}),
        "decoder": (
            "DecoderModel",
            {"max_input_len": longest_prompt, "max_seq_len": 201, "max_encoder_input_len": 512},
        ),
    }
    for half, (architecture, lengths) in halves.items():
        model = {"architecture": architecture, **size}
        write_engine(folder / half, version, model, lengths, {"context_fmha": False})
    return folder
