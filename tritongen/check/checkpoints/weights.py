"""Rules for a checkpoint's safetensors files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, rule
from tritongen.trtllm.scales import Scale, Truncated, read_scales

_EVIDENCE = "quantisation layers' source; no real checkpoint was opened"
_FIX = "quantise again, and check that the calibration data runs without overflow."


@dataclass(frozen=True)
class WeightFile:
    path: Path
    scales: Sequence[Scale] = ()
    truncation: str | None = None


def read_weights(path: Path) -> WeightFile:
    try:
        return WeightFile(path, read_scales(path))
    except Truncated as error:
        return WeightFile(path, truncation=error.message)


@rule("safetensors-truncated", "error", "the safetensors layout")
def safetensors_truncated(weights: WeightFile) -> Iterator[Problem]:
    """A rank file ends before the data that its header lists."""
    if weights.truncation:
        yield Problem(weights.truncation, "copy it again, and check for a full disk.")


@rule("scale-not-finite", "error", _EVIDENCE)
def scale_not_finite(weights: WeightFile) -> Iterator[Problem]:
    """A quantisation scale holds NaN or infinity. Neither the builder nor the loader looks."""
    if bad := [scale for scale in weights.scales if scale.not_finite]:
        yield Problem(
            f"{bad[0].name} has NaN or infinity in {bad[0].not_finite} of {bad[0].count} values"
            f"{_and_more(bad)}. The engine would build, and compute with them.",
            _FIX,
            bad[0].name,
        )


@rule("scale-not-positive", "error", _EVIDENCE)
def scale_not_positive(weights: WeightFile) -> Iterator[Problem]:
    """A scalar quantisation scale is zero or negative. A warning within a per-channel or per-group
    tensor, where a dead channel can explain it."""
    bad = [scale for scale in weights.scales if scale.not_positive]
    if scalars := [scale for scale in bad if scale.count == 1]:
        yield Problem(
            f"{scalars[0].name} is zero or negative{_and_more(scalars)}. It scales, or divides, a "
            "whole tensor.",
            _FIX,
            scalars[0].name,
        )
    if vectors := [scale for scale in bad if scale.count > 1]:
        yield Problem(
            f"{vectors[0].name} is zero or negative in {vectors[0].not_positive} of "
            f"{vectors[0].count} values{_and_more(vectors)}. A few dead channels are harmless.",
            f"if they are many, {_FIX}",
            vectors[0].name,
            certain=False,
        )


def _and_more(scales: Sequence[Scale]) -> str:
    return f", the first of {len(scales)} such tensors" if len(scales) > 1 else ""


RULES = (safetensors_truncated, scale_not_finite, scale_not_positive)
