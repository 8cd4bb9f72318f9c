"""The TensorRT inside each TensorRT-LLM release. An engine loads only in the one that built it."""

from tritongen.trtllm.releases import Release, Series

_TENSORRT: dict[Series, tuple[str, ...]] = {
    (0, 9): ("9",),
    (0, 10): ("10.0",),
    (0, 11): ("10.2",),
    (0, 12): ("10.3",),
    (0, 13): ("10.4",),
    (0, 14): ("10.4",),
    (0, 15): ("10.6",),
    (0, 16): ("10.7",),
    (0, 17): ("10.8",),
    (0, 18): ("10.9",),
    (0, 19): ("10.9",),
    (0, 20): ("10.10",),
    (0, 21): ("10.11",),
    (1, 0): ("10.11", "10.13"),
    (1, 1): ("10.13",),
    (1, 2): ("10.14",),
}


def tensorrt_of(release: Release) -> set[str]:
    """Every TensorRT that this version may hold. Empty where that is not known."""
    known = list(_TENSORRT)
    series = max(release.series, known[0])
    if series not in _TENSORRT:
        return set()
    # A build on the way to a release may still have the TensorRT of the two before it.
    last = known.index(series)
    first = max(0, last - 2) if release.version.is_prerelease else last
    return {version for each in known[first : last + 1] for version in _TENSORRT[each]}
