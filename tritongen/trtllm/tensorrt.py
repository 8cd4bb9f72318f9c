"""Going, once the log reader asks `Release.tensorrt`."""

from tritongen.trtllm.releases import Release


def tensorrt_of(release: Release) -> set[str]:
    return release.tensorrt
