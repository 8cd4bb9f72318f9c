import os
import shutil

from tests.check.support import Case, quantised, split
from tests.support.engines import write_encoder_decoder, write_engine, write_whisper

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
LLAMA_3_8B = {"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8}
LLAMA_3_8B |= {"head_size": 128}


def engine(*options, write=write_engine, then=lambda folder: None, **config):
    def make(folder):
        then(write(folder, **config))
        return [folder, *options]

    return make


def whisper(*options, **config):
    return engine(*options, write=write_whisper, **config)


def putting(name, content):
    return lambda folder: (folder / name).write_bytes(content)


def removing(name):
    return lambda folder: (folder / name).unlink()


def weighing(gigabytes):
    return lambda folder: os.truncate(folder / "rank0.engine", gigabytes * 2**30)


def header(size):
    return putting("rank0.engine", b"ftrt" + bytes(12) + size.to_bytes(8, "little") + bytes(40))


def swap_halves(folder):
    (folder / "encoder").rename(folder / "was")
    (folder / "decoder").rename(folder / "encoder")
    (folder / "was").rename(folder / "decoder")


def fault_1(weights, cache):
    """The build of TensorRT-LLM #2748."""
    return whisper(
        version="0.17.0.post1",
        encoder=quantised(weights, cache),
        decoder=quantised(weights, cache),
        encoder_build={"max_batch_size": 512},
        decoder_build={"max_beam_width": 5, "max_batch_size": 512, "max_seq_len": 214}
        | {"max_input_len": 50, "gather_context_logits": True, "gather_generation_logits": True},
    )


def fault_2(weights):
    """The build of TensorRT-LLM #2133."""
    version = "0.12.0.dev2024073000"
    return engine(
        "--trtllm",
        version,
        version=version,
        model=quantised(weights, "FP8", group_size=128),
        build={"max_seq_len": 16000, "max_num_tokens": 16384, "max_batch_size": 8},
    )


PAGED = {"use_paged_context_fmha": True}
BUILT_ON_L4 = {"auto_parallel_config": {"cluster_key": "L4"}}

CASES = [
    Case(
        "Whisper with FP8 weights and an FP8 KV cache",
        "whisper-quantized-kv-cache",
        fault_1("FP8", "FP8"),
        fault_1("FP8", None),
    ),
    Case(
        "Whisper with an INT8 KV cache, which T5 may have",
        "whisper-quantized-kv-cache",
        fault_1(None, "INT8"),
        engine(write=write_encoder_decoder, model=quantised("FP8", "FP8")),
    ),
    Case(
        "a Whisper decoder that is known only by its encoder",
        "whisper-quantized-kv-cache",
        whisper(decoder={"model_type": None, **quantised(None, "FP8")}),
        whisper(decoder={"model_type": None}),
    ),
    Case("W4A8 with FP8 KV", "w4a8-awq-fp8-kv-cache?", fault_2("W4A8_AWQ"), fault_2("FP8")),
    Case(
        "W4A8 in groups of 64",
        "w4a8-awq-group-size?",
        engine(model=quantised("W4A8_AWQ", group_size=64)),
        engine(model=quantised("W4A16_AWQ", group_size=64)),
    ),
    Case(
        "AWQ with FP8 KV and paged FMHA",
        "awq-fp8-kv-cache-paged-fmha?",
        engine(model=quantised("W4A16_AWQ", "FP8"), plugins=PAGED),
        engine(model=quantised("FP8", "FP8"), plugins=PAGED),
    ),
    Case(
        "nothing but config.json", "config-only?", engine(then=removing("rank0.engine")), engine()
    ),
    Case(
        "one rank of three is missing",
        "rank-file-missing",
        engine(model=split(tp=3), then=removing("rank1.engine")),
        engine(model=split(tp=3)),
    ),
    Case("an empty rank", "rank-file-missing", engine(then=putting("rank0.engine", b"")), engine()),
    Case("an LFS pointer", "git-lfs-pointer", engine(then=putting("rank0.engine", LFS)), engine()),
    Case("a cut-off plan", "engine-header?", engine(then=header(65)), engine(then=header(64))),
    Case("no plan", "engine-header?", engine(then=putting("rank0.engine", b"<html>")), engine()),
    Case(
        "a legacy engine",
        "legacy-engine?",
        engine(then=putting("config.json", b'{"builder_config": {}}')),
        engine(),
    ),
    Case(
        "a config that is cut off",
        "unreadable-input",
        engine(then=putting("config.json", b'{"version": ')),
        engine(),
    ),
    Case(
        "padding is kept, which only an encoder may do",
        "engine-without-inflight-batching",
        engine(plugins={"remove_input_padding": False}),
        engine(plugins={"remove_input_padding": False}, model={"architecture": "BertModel"}),
    ),
    Case(
        "a server with another TensorRT",
        "engine-release-mismatch",
        engine("--trtllm", "0.20.0"),
        engine("--trtllm", "0.19"),
    ),
    Case(
        "a server that may have the same TensorRT",
        "engine-release-mismatch?",
        engine("--trtllm", "0.18.2"),
        engine("--trtllm", "0.19.0"),
    ),
    Case(
        "a release candidate",
        "engine-without-image?",
        engine(version="1.2.0rc6"),
        engine(version="1.2.0"),
    ),
    Case(
        "Whisper before the backend took audio",
        "whisper-release-too-old",
        whisper(version="0.14.0"),
        whisper(version="0.15.0"),
    ),
    Case(
        "a Whisper encoder of the default length",
        "whisper-encoder-length",
        whisper(encoder_build={"max_seq_len": 1500, "max_input_len": 1024}),
        whisper(),
    ),
    Case(
        "a Whisper decoder for half the frames",
        "whisper-decoder-length?",
        whisper(decoder_build={"max_encoder_input_len": 1500}),
        whisper(),
    ),
    Case(
        "no encoder",
        "encoder-decoder-mismatch",
        whisper(then=lambda folder: shutil.rmtree(folder / "encoder")),
        whisper(),
    ),
    Case("swapped halves", "encoder-decoder-mismatch", whisper(then=swap_halves), whisper()),
    Case(
        "halves of two models",
        "encoder-decoder-mismatch",
        whisper(encoder={"hidden_size": 1280}),
        whisper(),
    ),
    Case(
        "Whisper in bfloat16",
        "whisper-feature-dtype",
        whisper(encoder={"dtype": "bfloat16"}, decoder={"dtype": "bfloat16"}),
        whisper(encoder={"dtype": "float32"}, decoder={"dtype": "float32"}),
    ),
    Case(
        "a release before the oldest backend",
        "engine-without-image? release-too-old?",
        engine(version="0.11.0"),
        engine(version="0.12.0"),
    ),
    Case(
        "FP8 on Ampere",
        "gpu-unsupported",
        engine("--gpu", "A100", model=quantised("FP8")),
        engine("--gpu", "L40S", model=quantised("FP8")),
    ),
    Case(
        "bfloat16 on Turing",
        "gpu-unsupported",
        engine("--gpu", "75", version="0.14.0", model={"dtype": "bfloat16"}),
        engine("--gpu", "75", version="0.14.0"),
    ),
    *(
        Case(
            f"Turing on {version}",
            expected,
            engine("--gpu", "T4", version=version),
            engine("--gpu", "A10", version=version),
        )
        for version, expected in (("0.15.0", "gpu-unsupported?"), ("0.17.0", "gpu-unsupported"))
    ),
    Case(
        "user buffers in an engine for Ada",
        "gpu-unsupported",
        engine("--gpu", "L4", plugins={"user_buffer": True}),
        engine("--gpu", "L4", plugins={"user_buffer": False}),
    ),
    Case(
        "no KV cache, which an encoder does not need",
        "engine-without-kv-cache",
        engine(build={"kv_cache_type": "DISABLED"}, plugins={"paged_kv_cache": False}),
        engine(
            model={"architecture": "EncoderModel"},
            build={"kv_cache_type": "DISABLED"},
            plugins={"paged_kv_cache": False},
        ),
    ),
    Case(
        "a release that is older than a GB10",
        "gpu-unsupported",
        engine("--gpu", "NVIDIA GB10", version="0.21.0"),
        engine("--gpu", "NVIDIA GB10", version="1.2.1"),
    ),
    Case(
        "a release that is older than a B300",
        "gpu-unsupported",
        engine("--gpu", "B300", version="1.0.0"),
        engine("--gpu", "B200", version="1.0.0"),
    ),
    Case(
        "BART for one start token, which is enough for T5",
        "decoder-prompt-length",
        engine(write=write_encoder_decoder, model={"model_type": "bart"}, longest_prompt=1),
        engine(write=write_encoder_decoder, longest_prompt=1),
    ),
    Case(
        "Whisper for three start tokens",
        "decoder-prompt-length",
        whisper(decoder_build={"max_input_len": 3}),
        whisper(decoder_build={"max_input_len": 4}),
    ),
    Case(
        "T5 in pipeline stages",
        "encoder-pipeline-stages",
        engine(write=write_encoder_decoder, model=split(pp=2)),
        engine(write=write_encoder_decoder, model=split(tp=2)),
    ),
    Case(
        "an engine for external draft tokens",
        "draft-tokens-unused?",
        engine(build={"speculative_decoding_mode": 2, "max_draft_len": 4}),
        engine(build={"speculative_decoding_mode": 4, "max_draft_len": 63}),
    ),
    Case(
        "weights that leave no room for activations",
        "gpu-memory?",
        engine("--gpu", "L4", then=weighing(21)),
        engine("--gpu", "L4", then=weighing(19)),
    ),
    Case(
        "Volta after 0.14",
        "gpu-unsupported",
        engine("--gpu", "V100", version="0.15.0"),
        engine("--gpu", "V100", version="0.14.0"),
    ),
    Case(
        "built on another architecture",
        "engine-built-for-other-gpu?",
        engine("--gpu", "H100", build=BUILT_ON_L4),
        engine("--gpu", "L40S", build=BUILT_ON_L4),
    ),
    Case(
        "weights beyond the GPU",
        "gpu-memory",
        engine("--gpu", "A100-40GB", then=weighing(41)),
        engine("--gpu", "A100-80GB", then=weighing(41)),
    ),
    Case(
        "a sequence beyond what the weights leave",
        "gpu-memory?",
        engine("--gpu", "L4", model=LLAMA_3_8B, build={"max_seq_len": 60000}, then=weighing(16)),
        engine("--gpu", "L4", model=LLAMA_3_8B, build={"max_seq_len": 58000}, then=weighing(16)),
    ),
]
