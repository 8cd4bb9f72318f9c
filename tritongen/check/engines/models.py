"""Rules for a model's quantisation and layout, which hold for its checkpoint and its engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, rule
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import FIRST_WITHOUT_ENGINES, Release

_LOWEST_SM = {
    "W4A16_AWQ": 75,
    "W4A16_GPTQ": 75,
    "W8A8_SQ_PER_CHANNEL": 80,
    "FP8": 89,
    "FP8_PER_CHANNEL_PER_TOKEN": 89,
    "W4A8_AWQ": 89,
    "NVFP4": 100,
}
BLACKWELL = range(100, 120)


@dataclass(frozen=True)
class Target:
    """A model, and the release and GPU that it is meant for."""

    path: Path
    model: PretrainedConfig
    release: Release
    gpu: Gpu | None


@rule(
    "whisper-quantized-kv-cache",
    "error",
    "TensorRT-LLM #2748",
    "seen in 0.17.0.post1; no fix is named up to 1.2",
)
def whisper_quantized_kv_cache(target: Target) -> Iterator[Problem]:
    """A Whisper decoder has an FP8 or INT8 KV cache. It loads, then crashes on the first request.
    T5 and BART are not affected."""
    if target.model.is_whisper_decoder and (algo := target.model.kv_cache_quant_algo):
        yield Problem(
            f"kv_cache_quant_algo is {algo}. Whisper engines built this way load, then crash on "
            "the first request.",
            "quantise again without KV cache quantisation; FP8 weights can stay.",
            "kv_cache_quant_algo",
        )


@rule("w4a8-awq-fp8-kv-cache", "warning", "TensorRT-LLM #2133", "seen in 0.12.0.dev2024073000")
def w4a8_awq_fp8_kv_cache(target: Target) -> Iterator[Problem]:
    """W4A8 AWQ weights with an FP8 KV cache have given blank answers. The cause is unverified."""
    if (target.model.quant_algo, target.model.kv_cache_quant_algo) == ("W4A8_AWQ", "FP8"):
        yield Problem(
            "quant_algo is W4A8_AWQ and kv_cache_quant_algo is FP8. A Llama 3.1 engine built so "
            "with a 0.12 development version answered with blank text. The cause is unverified, "
            "and later releases support the combination.",
            "run `tritongen smoke` on the server. If answers are blank, try another quantisation.",
            "kv_cache_quant_algo",
        )


@rule("w4a8-awq-group-size", "warning", "TensorRT-LLM #1770", "seen in 0.11.0.dev2024052100")
def w4a8_awq_group_size(target: Target) -> Iterator[Problem]:
    """W4A8 AWQ with a group size other than 128 has stopped builds."""
    model = target.model
    if model.quant_algo == "W4A8_AWQ" and model.group_size not in (None, 128):
        yield Problem(
            f"group_size is {model.group_size}. W4A8_AWQ builds have stopped at an assertion with "
            "sizes other than 128; which releases do so is unverified.",
            "quantise again with --awq_block_size 128.",
            "group_size",
        )


@rule("parallelism-mismatch", "error", "builder source", "read in 1.3.0rc3")
def parallelism_mismatch(target: Target) -> Iterator[Problem]:
    """`world_size` is not tp x pp x cp, or the attention heads do not divide among the ranks."""
    model = target.model
    ranks = model.tp_size * model.pp_size * model.cp_size
    # Auto parallelism records its ranks in world_size alone.
    if model.world_size != ranks and not model.auto_parallel:
        yield Problem(
            f"mapping.world_size is {model.world_size}, but tp_size x pp_size x cp_size "
            f"is {ranks}.",
            "convert again with the sizes you want; editing config.json does not split weights.",
            "world_size",
            certain=ranks > 1,
        )
    if model.heads % model.tp_size:
        yield Problem(
            f"num_attention_heads is {model.heads}, which tp_size {model.tp_size} does not divide.",
            f"convert again with a --tp_size that divides {model.heads}, or use --pp_size.",
            "tp_size",
        )


@rule("gpu-unsupported", "error", "builder source; the support matrix")
def gpu_unsupported(target: Target) -> Iterator[Problem]:
    """The GPU in `--gpu` lacks the dtype or the quantisation, or the release has dropped it."""
    model, gpu = target.model, target.gpu
    if gpu is None:
        return
    needs = {
        "dtype": (model.dtype, 80 if model.dtype == "bfloat16" else 0),
        "quant_algo": (model.quant_algo, _LOWEST_SM.get(model.quant_algo or "", 0)),
    }
    for key, (value, lowest) in needs.items():
        if gpu.sm < lowest:
            yield Problem(
                f"{key} is {value}, which needs SM {lowest} or later. The GPU is {gpu}.",
                f"use a newer GPU, or convert the model again with another {key}.",
                key,
            )
    if gpu.sm < 75 and target.release.series > (0, 14):
        yield Problem(
            f"TensorRT-LLM {target.release} does not run on {gpu}: Volta's last release is 0.14.",
            "use a newer GPU, or TensorRT-LLM 0.14.",
        )
    if gpu.sm in BLACKWELL and (integer := _integer_quantisation(model)):
        yield Problem(
            f"The model is quantised as {integer}, which the 1.3 release candidates refuse on "
            f"{gpu}. For earlier releases that is unverified.",
            "quantise with --qformat fp8 or nvfp4, and an FP8 or unquantised KV cache.",
            "quant_algo",
            certain=target.release.series >= FIRST_WITHOUT_ENGINES,
        )


def _integer_quantisation(model: PretrainedConfig) -> str | None:
    if (model.quant_algo or "").startswith(("W8A16", "W4A16_AWQ", "W4A16_GPTQ", "W8A8_SQ")):
        return model.quant_algo
    if model.quant_algo in ("W4A16", "FP8_PER_CHANNEL_PER_TOKEN"):
        return model.quant_algo
    return "an INT8 KV cache" if model.kv_cache_quant_algo == "INT8" else None


RULES = (
    whisper_quantized_kv_cache,
    w4a8_awq_fp8_kv_cache,
    w4a8_awq_group_size,
    parallelism_mismatch,
    gpu_unsupported,
)
