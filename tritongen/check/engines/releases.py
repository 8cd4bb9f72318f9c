"""Rules for the TensorRT-LLM release that builds or serves an engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, rule
from tritongen.trtllm import features
from tritongen.trtllm.releases import NEVER_RELEASED, NEWEST, Release


@dataclass(frozen=True)
class Serving:
    path: Path
    release: Release
    whisper: bool


@rule(
    "release-without-engines",
    "error",
    "TensorRT-LLM's migration guide, #15918",
    "late 1.3 candidates on",
)
def release_without_engines(serving: Serving) -> Iterator[Problem]:
    """The release has no engine backend and no `trtllm-build`. A warning for the 1.3 release
    candidates after rc3, since the late ones have none."""
    release = serving.release
    if release.has_engines is not True:
        yield Problem(
            f"TensorRT-LLM {release} neither builds nor runs engines: 1.3 removed them."
            if release.has_engines is False
            else f"Late 1.3 release candidates have no engines. For {release} that is unverified.",
            "stay on 1.2, or serve the Hugging Face model with `tritongen render --runtime "
            "pytorch`.",
            certain=release.has_engines is False,
        )


@rule("whisper-release-too-old", "error", "backend source", "before 0.15")
def whisper_release_too_old(serving: Serving) -> Iterator[Problem]:
    """Whisper meets a release whose Triton backend takes no audio features."""
    if serving.whisper and serving.release.series not in features.WHISPER_ON_TRITON:
        yield Problem(
            f"The release is {serving.release}. Whisper on Triton needs 0.15, from which the "
            "tensorrtllm backend takes audio features.",
            "build the encoder and the decoder with TensorRT-LLM 0.15 or later.",
            "version",
        )


@rule("release-too-old", "warning", "backend source, read from 0.12", "before 0.12")
def release_too_old(serving: Serving) -> Iterator[Problem]:
    """The release is older than any whose Triton backend tritongen knows."""
    if serving.release.series not in features.KNOWN_BACKEND:
        yield Problem(
            f"TensorRT-LLM {serving.release} is too old: tritongen knows the backend from 0.12. "
            "`render` writes 0.12's tensors and parameters, which this backend may refuse.",
            "build the engine again with TensorRT-LLM 0.12 to 1.2.",
            "version",
        )


@rule("release-never-published", "warning", "the package index")
def release_never_published(serving: Serving) -> Iterator[Problem]:
    """The version was never released, though its release candidates were."""
    for version, last in NEVER_RELEASED.items():
        if serving.release == Release.parse(version):
            yield Problem(
                f"There is no TensorRT-LLM {version}. Its last release candidate is {last}, and "
                "NVIDIA has a Triton image for none of them.",
                f"give --trtllm {NEWEST}, or the version in your own image, such as {last}.",
            )


RULES = (release_never_published, release_without_engines, whisper_release_too_old, release_too_old)
