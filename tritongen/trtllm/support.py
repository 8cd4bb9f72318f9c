"""Which feature fails on which GPU, release and runtime, and how that is known.

A feature is named as the configs name it: a dtype, a `quant_algo` or a build flag. The constants
below name the others.
"""

from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, replace

from packaging.version import Version

from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import Release, Runtime

ANY = "TensorRT-LLM"
INT8_KV_CACHE = "an INT8 KV cache"
HOST_KV_OFFLOAD = "host KV offload"

_NEWER_GPU = "use a newer GPU, or weights that are stored or converted another way."
_MATRIX = "the support matrix"
_BLACKWELL = range(100, 120)


@dataclass(frozen=True)
class Limitation:
    features: tuple[str, ...]
    """One that ends in `*` stands for all that start so."""
    fact: str
    """Follows the feature's name."""
    fix: str
    source: str
    sms: Container[int] | None = None
    """None for every GPU."""
    since: str = "0"
    before: str = "999"
    certain_since: str | None = "0"
    """For earlier releases, or with None for all, it is a warning."""
    runtime: Runtime | None = None
    """None for both."""

    def covers(self, feature: str) -> bool:
        return any(
            feature.startswith(each[:-1]) if each.endswith("*") else feature == each
            for each in self.features
        )


@dataclass(frozen=True)
class Conflict:
    feature: str
    message: str
    fix: str
    certain: bool
    needs_newer_release: bool
    """As against a newer GPU, or other settings."""


def _needs(sm: int, *features: str) -> Limitation:
    return Limitation(features, f"needs SM {sm} or later", _NEWER_GPU, _MATRIX, range(sm))


def _first_release(series: str, gpus: str, sms: Container[int]) -> Limitation:
    return Limitation(
        (ANY,),
        f"has kernels for {gpus} from {series}, so earlier releases are older than the GPU",
        f"use a newer release: TensorRT-LLM {series} or later.",
        f"the release notes of {series}",
        sms,
        before=f"{series}.dev0",
    )


def _listed_for(gpus: str, sms: Container[int], *features: str) -> Limitation:
    """Upstream's table for the PyTorch runtime lags its code, so a gap in it is only a warning."""
    return Limitation(
        features,
        f"is listed for the PyTorch runtime only on {gpus}",
        "use such a GPU, or weights that are stored another way. The list lags the code, so you "
        "may also try it, and judge the answers with `tritongen smoke`.",
        "quantization.md of 1.3.0rc3",
        {sm for sm in range(200) if sm not in sms},
        certain_since=None,
    )


_ON_BOTH = (
    _needs(80, "bfloat16"),
    Limitation(
        (ANY,),
        "dropped Volta after 0.14",
        "use a newer GPU, or TensorRT-LLM 0.14.",
        "the release notes of 0.15",
        range(75),
        since="0.15.dev0",
    ),
    Limitation(
        (ANY,),
        "lists Turing up to 0.14 only. Later attention kernels throw on it, and the stock 0.17 "
        "image has failed there",
        "use an Ampere or newer GPU, or TensorRT-LLM 0.14.",
        "read in the support matrix and fmhaRunner.cpp; Spark-TTS #132",
        range(75, 80),
        since="0.15.dev0",
        certain_since="0.17.dev0",
    ),
    _first_release("0.17", "Blackwell", {*range(100, 200)} - {103, 121}),
    _first_release("1.0", "SM 121", {121}),
    _first_release("1.1", "SM 103", {103}),
    Limitation(
        (ANY,),
        "supports DGX Spark from 1.2, in beta. Earlier releases lack some of its kernels",
        "use a newer release: TensorRT-LLM 1.2 or later.",
        "the release notes of 1.2",
        {121},
        since="1.0.dev0",
        before="1.2.dev0",
        certain_since=None,
    ),
    Limitation(
        (HOST_KV_OFFLOAD,),
        "has leaked tokens between prompts on 1.2.0rc0, and lost the start of prompts on 1.2.0rc1. "
        "The release that mends both is unverified",
        "leave the host cache out, or run `tritongen smoke --stress` before trusting it.",
        "TensorRT-LLM #8274, #8813",
        since="1.2.dev0",
        before="1.2",
        certain_since=None,
    ),
)
_ON_ENGINES = (
    _needs(75, "W4A16_AWQ", "W4A16_GPTQ"),
    _needs(80, "W8A8_SQ_PER_CHANNEL"),
    _needs(89, "FP8*", "W4A8_AWQ"),
    _needs(100, "NVFP4"),
    Limitation(
        ("NVFP4",),
        "came with 0.17",
        "use TensorRT-LLM 0.17 or later.",
        "the release notes of 0.17",
        before="0.17.dev0",
    ),
    Limitation(
        (
            "W8A16*",
            "W4A16",
            "W4A16_AWQ",
            "W4A16_GPTQ",
            "W4A8_AWQ",
            "W8A8_SQ*",
            "FP8_PER_CHANNEL_PER_TOKEN",
            INT8_KV_CACHE,
        ),
        "is refused by the builder on SM 100 to 119",
        "quantise with --qformat fp8 or nvfp4, and an FP8 or unquantised KV cache.",
        "observed in 1.3.0rc3, the nearest source to 1.2",
        _BLACKWELL,
        certain_since="1.2.dev0",
    ),
    Limitation(
        (
            "gemm_swiglu_plugin",
            "fp8_rowwise_gemm_plugin",
            "low_latency_gemm*",
            "bert_context_fmha_fp32_acc",
        ),
        "is refused by the builder on SM 100",
        "build without it.",
        "read in 1.3.0rc3",
        range(100, 101),
        certain_since="1.3.dev0",
    ),
    Limitation(
        ("user_buffer",),
        "needs Hopper or later. On Ada the server loads, then aborts in userbuffers.cu",
        "build without --user_buffer.",
        "TensorRT-LLM #2817, on 0.17.0.post1",
        range(90),
        certain_since="0.17.dev0",
    ),
)
_ON_PYTORCH = (
    _listed_for("Blackwell", range(100, 200), "NVFP4*", "MXFP4"),
    _listed_for("Ada and later", range(89, 200), "FP8"),
    _listed_for("Hopper, SM 100 and SM 103", range(90, 120), "FP8_BLOCK_SCALES"),
    _listed_for("Hopper", {90}, "FP8_PER_CHANNEL_PER_TOKEN"),
    _listed_for("Ampere to SM 103", range(80, 120), "W4A16_AWQ", "W4A16_GPTQ"),
    _listed_for("Ada to SM 103", range(89, 120), "W4A8_AWQ"),
)
LIMITATIONS = (
    *_ON_BOTH,
    *(replace(each, runtime="engine") for each in _ON_ENGINES),
    *(replace(each, runtime="pytorch") for each in _ON_PYTORCH),
)


def conflicts(
    features: Collection[str], release: Release, gpu: Gpu | None, runtime: Runtime = "engine"
) -> Iterator[Conflict]:
    """Limitations of particular GPUs are left out where the GPU is not known."""
    version = release.version
    for each in (each for each in LIMITATIONS if each.runtime in (None, runtime)):
        on_this_gpu = each.sms is None or (gpu is not None and gpu.sm in each.sms)
        if not (on_this_gpu and Version(each.since) <= version < Version(each.before)):
            continue
        doubted = each.certain_since is not None and version < Version(each.certain_since)
        here = f"{release} on {gpu}" if each.sms else release
        for feature in filter(each.covers, features):
            yield Conflict(
                feature,
                f"{feature} {each.fact} ({each.source}). This is TensorRT-LLM {here}"
                + (", for which that is unverified." if doubted else "."),
                each.fix,
                certain=each.certain_since is not None and not doubted,
                needs_newer_release=each.before != Limitation.before,
            )


def gpu_conflict(release: Release, gpu: Gpu) -> Conflict | None:
    """Why the release does not run on the GPU: it is older than the GPU, or has dropped it."""
    return next(conflicts([ANY], release, gpu), None)
