"""What the user asked for, and the choices that follow from it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tritongen.errors import InputError
from tritongen.formats.manifest import Runtime
from tritongen.hub import HubModel
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.folders import Kind, kind_of_config
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.hf_config import Half, as_checkpoint, stored_quantization
from tritongen.trtllm.memory import DEFAULT_NUM_TOKENS
from tritongen.trtllm.releases import Release

Converter = Literal["llama", "whisper", "enc_dec"]

# `quant_algo` and `kv_cache_quant_algo`. W4A8 with an FP8 cache has given blank answers.
QUANTIZATIONS: dict[str, tuple[str | None, str | None]] = {
    "none": (None, None),
    "fp8": ("FP8", "FP8"),
    "int8": ("W8A16", None),
    "int4-awq": ("W4A16_AWQ", None),
    "w4a8-awq": ("W4A8_AWQ", None),
    "nvfp4": ("NVFP4", "FP8"),
}
# By `model_type`: the converter, and the quantisations that upstream documents for it.
_CONVERTERS: dict[str, tuple[Converter, tuple[str, ...]]] = {
    "llama": ("llama", tuple(QUANTIZATIONS)),
    "mistral": ("llama", tuple(QUANTIZATIONS)),
    "mixtral": ("llama", ("none", "fp8", "int8", "nvfp4")),
    "whisper": ("whisper", ("none", "int8")),
    "t5": ("enc_dec", ("none",)),
    "bart": ("enc_dec", ("none",)),
}
_DEFAULT_SEQ_LEN = 8192
_T5_POSITIONS = 512


@dataclass(frozen=True)
class Wanted:
    """The options of `tritongen recipe`. None leaves the choice to the recipe."""

    model: HubModel
    gpu: Gpu
    release: Release
    gpus: int | None = None
    quantization: str = "none"
    max_seq_len: int | None = None
    max_batch_size: int | None = None
    runtime: Runtime | None = None

    @property
    def model_type(self) -> str:
        return str(self.model.config.get("model_type"))

    @property
    def converter(self) -> Converter | None:
        return _CONVERTERS[self.model_type][0] if self.model_type in _CONVERTERS else None

    @property
    def quantizations(self) -> tuple[str, ...]:
        """Those that its converter has commands for."""
        return _CONVERTERS[self.model_type][1] if self.converter else ()


@dataclass(frozen=True)
class Setup:
    wanted: Wanted
    runtime: Runtime
    release: Release
    decoder: PretrainedConfig
    encoder: PretrainedConfig | None
    max_seq_len: int
    max_batch_size: int
    chunks_context: bool = True
    """Whether a prompt may be longer than the tokens of one step."""

    @property
    def parts(self) -> dict[str, PretrainedConfig]:
        """By the subfolder of each checkpoint and engine."""
        if self.encoder:
            return {"encoder": self.encoder, "decoder": self.decoder}
        return {"": self.decoder}

    @property
    def encoder_positions(self) -> int:
        if self.encoder is None:
            return 0
        return self.encoder.positions if self.encoder.is_whisper_encoder else self.max_seq_len

    @property
    def max_num_tokens(self) -> int:
        whole_prompt = 0 if self.chunks_context else self.max_seq_len
        return max(DEFAULT_NUM_TOKENS, whole_prompt, self.max_batch_size)

    @property
    def model_name(self) -> str:
        """Safe as a folder's name, and never taken for a flag."""
        words = re.findall("[A-Za-z0-9]+(?:[._][A-Za-z0-9]+)*", Path(self.wanted.model.source).name)
        return "-".join(words)[:60] or "model"

    @property
    def name(self) -> str:
        quantization = self.wanted.quantization
        return self.model_name + f"-{quantization}" * (quantization != "none")

    @property
    def image(self) -> str:
        """NVIDIA's, or the name to give an image of one's own."""
        return self.release.image or f"tritonserver-trtllm:{self.release.version.public}"

    def split(self, tp: int, pp: int) -> "Setup":
        decoder, encoder = (
            part and replace(part, tp_size=tp, pp_size=pp, world_size=tp * pp)
            for part in (self.decoder, self.encoder)
        )
        assert decoder
        return replace(self, decoder=decoder, encoder=encoder)


def set_up(wanted: Wanted, runtime: Runtime, release: Release) -> Setup:
    """For one GPU."""
    if (kind := kind_of_config(wanted.model.config)) is not Kind.HUGGING_FACE:
        found = f"is {kind.value}" if kind is not Kind.UNKNOWN else "has no model's config.json"
        raise InputError(f"{wanted.model.source} {found}", "give the Hugging Face model.")
    weights, cache = QUANTIZATIONS[wanted.quantization]
    if (stored := stored_quantization(wanted.model))[0]:
        weights, cache = stored

    def part(half: Half) -> PretrainedConfig:
        model = as_checkpoint(wanted.model, half)
        return replace(
            model,
            # AWQ's groups must divide a layer's input, and its kernels take these two sizes.
            group_size=64 if model.hidden_size % 128 else 128,
            dtype=_dtype(wanted),
            quant_algo=weights,
            kv_cache_quant_algo=cache if half == "decoder" else None,
            parallel_embedding=runtime == "pytorch",
        )

    decoder = part("decoder")
    encoder = part("encoder") if decoder.is_cross_attending else None
    positions = decoder.positions or (_T5_POSITIONS if encoder else _DEFAULT_SEQ_LEN)
    max_seq_len = wanted.max_seq_len or min(positions, _DEFAULT_SEQ_LEN)
    max_batch_size = wanted.max_batch_size or (8 if encoder else 64)
    return Setup(wanted, runtime, release, decoder, encoder, max_seq_len, max_batch_size)


def _dtype(wanted: Wanted) -> str:
    has_bfloat16 = wanted.gpu.sm >= 80
    if wanted.model_type == "t5":  # It overflows in float16.
        return "bfloat16" if has_bfloat16 else "float32"
    config = wanted.model.config
    trained_so = "bfloat16" in (config.get("torch_dtype"), config.get("dtype"))
    calibrated = wanted.quantization not in ("none", "int8")
    keeps = trained_so and has_bfloat16 and not calibrated and wanted.converter != "whisper"
    return "bfloat16" if keeps else "float16"
