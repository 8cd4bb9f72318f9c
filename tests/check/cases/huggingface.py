import json
import os

import numpy as np
from safetensors.numpy import save_file

from tests.check.cases.engines import LFS
from tests.check.support import Case, quantised, split, write_checkpoint
from tests.support.engines import write_engine, write_whisper
from tests.support.models import SMOL, WHISPER_LARGE, write_config
from tests.support.tokenizers import byte_level

SHARDS = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
CONVERTED = {
    "hidden_act": "silu",
    "norm_epsilon": 1e-5,
    "rotary_base": 500000,
    "rotary_scaling": None,
}
CONVERTED |= {
    "intermediate_size": 1536,
    "head_size": 64,
    "position_embedding_type": "rope_gpt_neox",
}
LONGROPE = {"type": "longrope", "short_factor": [1, 1], "long_factor": [1, 2]}
MROPE = {"rope_type": "default", "mrope_section": [16, 16]}
LLAMA3 = {"type": "llama3"}
LINEAR = {"type": "linear", "factor": 4.0}
TINY = WHISPER_LARGE | {"vocab_size": 51865, "d_model": 384, "num_mel_bins": 80}
TINY |= {"encoder_layers": 4, "decoder_layers": 4}
TINY |= {"encoder_attention_heads": 6, "decoder_attention_heads": 6}


def write_download(folder, config=SMOL):
    write_config(folder, config)
    for name in SHARDS:
        save_file({"weight": np.zeros(4, np.float16)}, folder / name)
    return folder


def download(change=lambda folder: None):
    def make(folder):
        change(write_download(folder))
        return [folder]

    return make


def putting(name, content):
    return download(lambda folder: (folder / name).write_bytes(content))


def indexing(name):
    return putting("model.safetensors.index.json", json.dumps({"weight_map": {"w": name}}).encode())


def beside(built=None, model=None, write=write_engine):
    def make(folder):
        converted = write(folder / "built", model=CONVERTED | (built or {}))
        return [converted, write_download(folder / "model", SMOL | (model or {}))]

    return make


def whisper_beside(**model):
    return lambda root: [write_whisper(root / "built"), write_download(root / "hf", TINY | model)]


def with_tokenizer(vocab_size):
    def make(folder):
        model = write_download(folder / "model", {"model_type": "llama"})
        byte_level().save(str(model / "tokenizer.json"))
        return [model, "--engine", write_engine(folder / "e", model={"vocab_size": vocab_size})]

    return make


def differing(name, faulty, sound):
    return Case(name, "engine-model-mismatch", faulty, sound)


NESTED = {"model_type": "llava", "num_hidden_layers": 2}
CASES = [
    Case(
        "weights that are pointers",
        "git-lfs-pointer",
        putting(SHARDS[0], LFS),
        putting("pytorch_model.bin", LFS),
    ),
    Case(
        "a tokenizer that is a pointer",
        "git-lfs-pointer",
        putting("tokenizer.model", LFS),
        download(),
    ),
    Case(
        "a shard is missing",
        "model-shard-missing",
        download(lambda f: (f / SHARDS[1]).unlink()),
        download(),
    ),
    Case("a shard is empty", "model-shard-missing", putting(SHARDS[1], b""), download()),
    Case(
        "the index names another file",
        "model-shard-missing",
        indexing("more.safetensors"),
        indexing(SHARDS[0]),
    ),
    Case("no weights", "model-shard-missing?", lambda f: [write_config(f, SMOL)], download()),
    Case(
        "a cut-off shard",
        "safetensors-truncated",
        download(lambda f: os.truncate(f / SHARDS[0], (f / SHARDS[0]).stat().st_size - 1)),
        download(),
    ),
    differing(
        "RoPE scaling was lost",
        beside(model={"rope_scaling": LINEAR}),
        beside({"rotary_scaling": LINEAR}, {"rope_scaling": {"rope_type": "linear", "factor": 4}}),
    ),
    differing(
        "another RoPE factor, in a checkpoint",
        beside(
            {"rotary_scaling": LINEAR | {"factor": 2}}, {"rope_scaling": LINEAR}, write_checkpoint
        ),
        beside({"rotary_scaling": LINEAR}, {"rope_scaling": LINEAR}, write_checkpoint),
    ),
    differing(
        "LongRoPE was lost",
        beside(model={"rope_scaling": LONGROPE}),
        beside({"rotary_scaling": LONGROPE | {"type": "su"}}, {"rope_scaling": LONGROPE}),
    ),
    differing(
        "other LongRoPE factors, under Phi-3's keys",
        beside({"longrope_scaling_long_factors": [1, 3]}, {"rope_scaling": LONGROPE}),
        beside({"longrope_scaling_long_factors": [1, 2]}, {"rope_scaling": LONGROPE}),
    ),
    differing(
        "other sections of multimodal RoPE",
        beside({"rotary_scaling": MROPE | {"mrope_section": [8, 24]}}, {"rope_scaling": MROPE}),
        beside({"rotary_scaling": MROPE | {"rope_type": "mrope"}}, {"rope_scaling": MROPE}),
    ),
    differing(
        "Llama 3 scaling with the builder's default factor",
        beside({"rotary_scaling": LLAMA3}, {"rope_scaling": LLAMA3 | {"factor": 32.0}}),
        beside({"rotary_scaling": LLAMA3}, {"rope_scaling": LLAMA3 | {"factor": 8.0}}),
    ),
    differing(
        "RoPE scaling as transformers 5 writes it, without a base",
        beside(model={"rope_parameters": {"rope_type": "yarn", "factor": 4.0}}),
        beside(model={"rope_parameters": {"rope_type": "default"}}),
    ),
    *(
        differing(f"another {key}", beside({key: 0.5}, {name: 1}), beside({key: 0.5}, {name: 0.5}))
        for key, name in {
            "rotary_pct": "partial_rotary_factor",
            "final_logit_softcapping": "final_logit_softcapping",
        }.items()
    ),
    differing(
        "a RoPE base as transformers 5 writes it",
        beside(model={"rope_parameters": {"rope_type": "default", "rope_theta": 1e4}}),
        beside(model={"rope_parameters": {"rope_type": "default", "rope_theta": 5e5}}),
    ),
    differing(
        "another activation", beside({"hidden_act": "gelu"}), beside({"hidden_act": "swiglu"})
    ),
    differing(
        "a vocabulary that is no padding",
        beside({"vocab_size": 49153}),
        beside({"vocab_size": 49216}),
    ),
    differing(
        "a vocabulary padded for other ranks",
        beside({"vocab_size": 49152}, {"vocab_size": 49153}),
        beside({"vocab_size": 49155} | split(tp=3), {"vocab_size": 49153}),
    ),
    differing(
        "an MLP padded without AWQ",
        beside(model={"intermediate_size": 1500}),
        beside(quantised("W4A16_AWQ"), {"intermediate_size": 1500}),
    ),
    differing(
        "sizes under text_config",
        beside(model=NESTED | {"text_config": {"num_hidden_layers": 31}}),
        beside(model=NESTED | {"text_config": SMOL}),
    ),
    *(
        differing(f"another {key}", beside({key: value}), beside())
        for key, value in {
            "hidden_size": 512,
            "num_hidden_layers": 29,
            "num_attention_heads": 3,
            "num_key_value_heads": 9,
            "norm_epsilon": 1e-6,
            "rotary_base": 10000.0,
            "position_embedding_type": "rope_gptj",
        }.items()
    ),
    differing("the turbo decoder", whisper_beside(decoder_layers=2), whisper_beside()),
    differing("other mels", whisper_beside(num_mel_bins=128), whisper_beside()),
    Case(
        "a tokenizer beyond the engine",
        "tokenizer-mismatch",
        with_tokenizer(100),
        with_tokenizer(512),
    ),
    Case(
        "an engine far beyond the tokenizer",
        "tokenizer-mismatch?",
        with_tokenizer(9000),
        with_tokenizer(512),
    ),
]
