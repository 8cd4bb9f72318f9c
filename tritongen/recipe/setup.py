"""What the user asked for, and the choices that follow from it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tritongen.hub import HubModel
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.fit import Fit, Footprint, fit_of, footprint_of
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.memory import DEFAULT_NUM_TOKENS
from tritongen.trtllm.quantization import stored_quantization
from tritongen.trtllm.releases import Release, Runtime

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
# By `model_type`, what ModelOpt exports for the PyTorch runtime, by its table of models and that
# runtime's.
_EXPORTS = {
    **dict.fromkeys(("llama", "qwen2"), ("fp8", "int4-awq", "w4a8-awq", "nvfp4")),
    **dict.fromkeys(("llama4", "mixtral", "qwen3_moe"), ("fp8", "nvfp4")),
    **dict.fromkeys(("mistral", "gemma3_text"), ("fp8", "int4-awq")),
    "qwen3": ("fp8", "int4-awq", "nvfp4"),
    "phi3": ("fp8", "w4a8-awq"),
}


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
    def quantizes(self) -> bool:
        """Whether the weights are asked for in another form than they are stored in."""
        stored = stored_quantization(self.model).weights or ""
        asked = QUANTIZATIONS[self.quantization][0]
        return asked is not None and not stored.startswith(asked)

    def quantizations(self, runtime: Runtime) -> tuple[str, ...]:
        """Those that there are commands for."""
        if stored_quantization(self.model).weights:
            return ("none",)
        if runtime == "pytorch":
            return ("none", *_EXPORTS.get(self.model_type, ()))
        return _CONVERTERS[self.model_type][1] if self.converter else ()


@dataclass(frozen=True)
class Setup:
    wanted: Wanted
    release: Release
    footprint: Footprint
    max_seq_len: int
    max_batch_size: int
    chunks_context: bool = True
    """Whether a prompt may be longer than the tokens of one step."""

    @property
    def runtime(self) -> Runtime:
        return self.footprint.runtime

    @property
    def decoder(self) -> PretrainedConfig:
        return self.footprint.decoder

    @property
    def encoder(self) -> PretrainedConfig | None:
        return self.footprint.encoder

    @property
    def encoder_positions(self) -> int:
        return self.footprint.encoder_positions(self.max_seq_len)

    @property
    def usable_memory(self) -> int:
        assert self.wanted.gpu.usable_memory
        return self.wanted.gpu.usable_memory

    @property
    def fit(self) -> Fit | None:
        lengths = (self.max_seq_len, self.max_num_tokens)
        return fit_of(self.footprint, self.usable_memory, self.release.series, *lengths)

    @property
    def calibrates(self) -> bool:
        """Whether a step runs the unquantised model on the GPUs to find the scales."""
        return self.wanted.quantizes and self.wanted.quantization != "int8"

    @property
    def unquantized_bytes(self) -> int:
        return self.footprint.split(1, 1).changed(quant_algo=None).weight_bytes or 0

    @property
    def max_num_tokens(self) -> int:
        whole_prompt = 0 if self.chunks_context else self.max_seq_len
        return max(DEFAULT_NUM_TOKENS, whole_prompt, self.max_batch_size)

    @property
    def needs_chunks(self) -> bool:
        return self.encoder is None and self.max_seq_len > self.max_num_tokens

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

    @property
    def weights(self) -> str:
        """The folder of the Hugging Face model, once it is downloaded."""
        model = self.wanted.model
        return f"models/{self.model_name}" if model.revision else model.source


def set_up(wanted: Wanted, runtime: Runtime, release: Release) -> Setup:
    """For one GPU."""
    footprint = footprint_of(wanted.model, runtime)
    # AWQ's groups must divide a layer's input, and its kernels take these two sizes.
    footprint = footprint.changed(group_size=64 if footprint.decoder.hidden_size % 128 else 128)
    if runtime == "engine":
        footprint = footprint.changed(dtype=_dtype(wanted))
    if wanted.quantizes:
        weights, cache = QUANTIZATIONS[wanted.quantization]
        footprint = footprint.changed(quant_algo=weights, kv_cache_quant_algo=cache)
    max_seq_len = wanted.max_seq_len or footprint.default_seq_len
    max_batch_size = wanted.max_batch_size or (8 if footprint.encoder else 64)
    return Setup(wanted, release, footprint, max_seq_len, max_batch_size)


def _dtype(wanted: Wanted) -> str:
    has_bfloat16 = wanted.gpu.sm >= 80
    if wanted.model_type == "t5":  # It overflows in float16.
        return "bfloat16" if has_bfloat16 else "float32"
    config = wanted.model.config
    trained_so = "bfloat16" in (config.get("torch_dtype"), config.get("dtype"))
    calibrated = wanted.quantization not in ("none", "int8")
    keeps = trained_so and has_bfloat16 and not calibrated and wanted.converter != "whisper"
    return "bfloat16" if keeps else "float16"
