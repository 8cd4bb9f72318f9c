"""Rules for a model's quantisation and layout, which hold for its checkpoint and its engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, rule
from tritongen.trtllm import support
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import Release, Runtime


@dataclass(frozen=True)
class Target:
    """A model, and the release and GPU that it is meant for."""

    path: Path
    model: PretrainedConfig
    release: Release
    gpu: Gpu | None
    is_built: bool = False
    plugins: tuple[str, ...] = ()
    """Those that are on in an engine."""
    runtime: Runtime = "engine"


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


@rule("gpu-unsupported", "error", "[the table of features](#features-gpus-and-releases)")
def gpu_unsupported(target: Target) -> Iterator[Problem]:
    """The GPU in `--gpu` or the release lacks the dtype, the quantisation or a plugin, or the
    release does not run on the GPU."""
    model = target.model
    keys: dict[str, str | None] = {support.ANY: None, model.dtype: "dtype"}
    keys |= {model.quant_algo or "": "quant_algo"} | {name: name for name in target.plugins}
    if model.kv_cache_quant_algo == "INT8":
        keys[support.INT8_KV_CACHE] = "kv_cache_quant_algo"
    for each in support.conflicts(keys, target.release, target.gpu, target.runtime):
        yield Problem(each.message, each.fix, keys[each.feature], certain=each.certain)


@rule("encoder-pipeline-stages", "error", "read in the executor's trtEncoderModel.cpp")
def encoder_pipeline_stages(target: Target) -> Iterator[Problem]:
    """An encoder is split into pipeline stages, which Triton's backend refuses at load. A warning
    for a checkpoint, which builds."""
    model = target.model
    if model.architecture in ("EncoderModel", "WhisperEncoder") and model.pp_size > 1:
        yield Problem(
            f"pp_size is {model.pp_size}. By its source, the executor in Triton's backend refuses "
            "to load an encoder in pipeline stages.",
            "convert again with --pp_size 1, and with --tp_size if it needs several GPUs.",
            "pp_size",
            certain=target.is_built,
        )


RULES = (
    whisper_quantized_kv_cache,
    w4a8_awq_fp8_kv_cache,
    w4a8_awq_group_size,
    parallelism_mismatch,
    gpu_unsupported,
    encoder_pipeline_stages,
)
