"""Rules for what `trtllm-build` wrote: one folder, or an encoder and a decoder together."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.engines.ranks import RankFile, Ranks
from tritongen.check.findings import Problem, rule
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.engine import Build
from tritongen.trtllm.folders import Kind
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import NEWEST, Release


@dataclass(frozen=True)
class Built:
    path: Path
    """Its config.json."""
    build: Build
    model: PretrainedConfig
    ranks: Ranks
    built_on: Gpu | None
    serving_release: Release | None
    gpu: Gpu | None

    @property
    def release(self) -> Release:
        return Release.parse(self.build.version)


@dataclass(frozen=True)
class EngineFolder:
    path: Path
    kind: Kind


@rule("legacy-engine", "warning", "runtime source", "up to 0.10")
def legacy_engine(folder: EngineFolder) -> Iterator[Problem]:
    """The engine comes from a per-model `build.py`. It records no release and is not checked."""
    if folder.kind is Kind.LEGACY_ENGINE:
        yield Problem(
            "This engine comes from a per-model build.py and records no release, so it went "
            "unchecked. It loads only in the TensorRT that built it.",
            "convert the model and build it with trtllm-build from TensorRT-LLM 0.12 to 1.2.",
        )


@rule("engine-header", "warning", "one real TensorRT 10 plan; TensorRT #3073")
def engine_header(built: Built) -> Iterator[Problem]:
    """A rank file does not start like a TensorRT plan, or is shorter than its header says. The
    format is undocumented."""
    for file in built.ranks.present:
        if file.has_content and (oddity := _header_oddity(file)):
            yield Problem(
                f"The file {oddity}. The format is undocumented, so this sign is unverified.",
                "compare its checksum with the original's, or build it again.",
                path=file.path,
            )


def _header_oddity(file: RankFile) -> str | None:
    if not file.head.startswith(b"ftrt"):
        return f"starts with {file.head[:4]!r}, where a TensorRT plan has b'ftrt'"
    stated = int.from_bytes(file.head[16:24], "little")
    if file.size < stated < 2**42:
        return f"has {file.size} bytes and its header says {stated}, as if a copy was cut short"
    return None


@rule("engine-without-inflight-batching", "error", "runtime source; TensorRT-LLM #89")
def engine_without_inflight_batching(built: Built) -> Iterator[Problem]:
    """The engine lacks the GPT attention plugin, packed input or a paged KV cache, all of which
    in-flight batching needs."""
    build = built.build
    if build.batches_in_flight or not built.model.needs_paged_attention:
        return
    needs = (
        ("gpt_attention_plugin", "auto", build.gpt_attention_plugin),
        ("remove_input_padding", "enable", build.remove_input_padding),
        ("paged_kv_cache", "enable", build.kv_cache_type != "continuous"),
    )
    lacking = {key: wanted for key, wanted, has in needs if not has}
    flags = " ".join(f"--{key} {wanted}" for key, wanted in lacking.items())
    yield Problem(
        f"The engine was built without {' and '.join(lacking)}. The backend refuses to load it "
        "for in-flight batching.",
        f"build again with {flags}, or with trtllm-build's defaults.",
        next(iter(lacking)),
    )


@rule("engine-release-mismatch", "error", "Triton's compatibility table; tensorrtllm_backend #531")
def engine_release_mismatch(built: Built) -> Iterator[Problem]:
    """The engine was built by another release than the one in `--trtllm`. A warning where the two
    may share a TensorRT."""
    ours, theirs = built.release, built.serving_release
    if theirs is None or ours.version.public == theirs.version.public or ours == theirs:
        return
    builder, server = ours.tensorrt, theirs.tensorrt
    differs = bool(builder and server) and builder.isdisjoint(server)
    yield Problem(
        f"version is {ours}, but the server has TensorRT-LLM {theirs}. "
        + (
            "Their TensorRT versions differ, so the engine will not deserialise."
            if differs
            else "They may share a TensorRT, but whether the engine loads is unverified."
        ),
        f"build the engine again with {theirs}"
        + (f", or serve it with {ours.image}." if ours.image else "."),
        "version",
        certain=differs,
    )


@rule("engine-without-image", "warning", "Triton's compatibility table")
def engine_without_image(built: Built) -> Iterator[Problem]:
    """No Triton image that tritongen knows ships the version that built the engine."""
    # Whoever names the serving release has a server already.
    if built.release.image is None and built.serving_release is None:
        yield Problem(
            f"version is {built.release}, which no Triton image known to tritongen ships. An "
            "engine needs the TensorRT-LLM and TensorRT that built it.",
            "build the engine inside the image that will serve it, such as "
            f"{NEWEST.image}, or make an image with this version.",
            "version",
        )


@rule("awq-fp8-kv-cache-paged-fmha", "warning", "TensorRT-LLM #9253", "seen in 1.2.0rc1")
def awq_fp8_kv_cache_paged_fmha(built: Built) -> Iterator[Problem]:
    """AWQ weights, an FP8 KV cache and paged context FMHA together have failed at run time."""
    build = built.build
    awq = (build.quant_algo or "").endswith("_AWQ")
    if awq and build.kv_cache_quant_algo == "FP8" and build.use_paged_context_fmha:
        yield Problem(
            f"use_paged_context_fmha is on, with {build.quant_algo} weights and an FP8 KV cache. "
            "Such an engine has failed with `FMHA kernels not found`; the cause is unverified.",
            "if requests fail so, build again with --use_paged_context_fmha disable.",
            "use_paged_context_fmha",
        )


@rule("engine-built-for-other-gpu", "warning", "TensorRT-LLM #3031", "0.9 to at least 0.17")
def engine_built_for_other_gpu(built: Built) -> Iterator[Problem]:
    """The config names a build GPU of another architecture than the one in `--gpu`."""
    if built.gpu and built.built_on and built.gpu.sm != built.built_on.sm:
        yield Problem(
            f"cluster_key suggests a build on {built.built_on}, and the GPU is {built.gpu}. An "
            "engine runs only on the architecture that built it. The key is only a hint.",
            "build the engine on the kind of GPU that will serve it.",
            "cluster_key",
        )


BUILT_RULES = (
    engine_header,
    engine_without_inflight_batching,
    engine_release_mismatch,
    engine_without_image,
    awq_fp8_kv_cache_paged_fmha,
    engine_built_for_other_gpu,
)
RULES = (legacy_engine, *BUILT_RULES)
