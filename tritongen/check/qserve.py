"""Rules for the folder that `convert_checkpoint.py --use_qserve` takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, Report, apply, rule
from tritongen.trtllm.qserve import (
    GROUP_SIZE,
    SCALES,
    WEIGHTS,
    Convention,
    Converter,
    Layer,
    converter_of,
    first_overflow,
    read_layers,
)
from tritongen.trtllm.releases import Release

_EVIDENCE = "TensorRT-LLM #2507; observed in upstream's conversion functions"
_WAY_OUT = {
    Convention.lmquant: "convert with TensorRT-LLM 0.15.0, or quantise again with DeepCompressor.",
    Convention.DeepCompressor: "convert with TensorRT-LLM 0.16.0 (inferred) or later.",
}


@dataclass(frozen=True)
class Conversion:
    path: Path
    layers: list[Layer]
    convention: Convention
    release: Release
    converter: Converter | None

    @property
    def caveat(self) -> str:
        inferred = self.converter and self.converter.inferred
        return " That this release has that converter is inferred." if inferred else ""


def check_qserve(folder: Path, release: Release) -> Report:
    layers = read_layers(folder)
    convention = _convention_of(layers[0])
    conversion = Conversion(folder / SCALES, layers, convention, release, converter_of(release))
    grain = "per-group" if layers[0].per_group else "per-channel"
    subject = f"{grain} QServe weights with {convention.name}'s zero points, for {release}"
    return Report(str(folder), subject, apply(RULES, conversion))


def _convention_of(layer: Layer) -> Convention:
    """By the numbers where they tell, since people rename the key."""
    fitting = [each for each in Convention if first_overflow(layer, each) is None]
    return fitting[0] if len(fitting) == 1 else layer.key


@rule("qserve-convention", "error", _EVIDENCE, "0.15 on; 0.16.0 is inferred")
def qserve_convention(conversion: Conversion) -> Iterator[Problem]:
    """The release has no QServe converter, or reads zero points under another key or by another
    formula than the files use."""
    converter, ours = conversion.converter, conversion.convention
    key = conversion.layers[0].key
    fix = f"{_WAY_OUT[ours]} Renaming the key is no fix."
    if converter is None:
        yield Problem(f"TensorRT-LLM {conversion.release} has no QServe converter.", fix)
    elif (converter.key, converter.formula) != (key, ours):
        formula = f"{converter.formula.name}'s formula"
        yield Problem(
            f"The zero points are {ours.name}'s, under .weight.{key.value}. TensorRT-LLM "
            f"{conversion.release} reads .weight.{converter.key.value}, by {formula}"
            f"{'' if converter.key is converter.formula else ' (inferred)'}.{conversion.caveat}",
            fix if key is ours else f"restore the key .weight.{ours.value}, and {_WAY_OUT[ours]}",
            f"{conversion.layers[0].name}.weight.{key.value}",
        )


@rule("qserve-range", "error", _EVIDENCE, "0.15 on; 0.16.0 is inferred")
def qserve_range(conversion: Conversion) -> Iterator[Problem]:
    """Names the first layer whose integers would leave their range, which stops the conversion
    with `Quantized weight out of range`."""
    converter = conversion.converter
    if converter is None or converter.key is not conversion.layers[0].key:
        return
    overflows = (first_overflow(layer, converter.formula) for layer in conversion.layers)
    if overflow := next(filter(None, overflows), None):
        own_formula = converter.formula is conversion.convention
        yield Problem(
            f"{overflow.layer} is the first layer to leave its range: stage {overflow.stage} gives "
            f"{overflow.low:g} to {overflow.high:g}, outside "
            f"{'-128 to 127' if overflow.stage == 1 else '0 to 15'}.{conversion.caveat}",
            f"quantise again: {WEIGHTS} and {SCALES} do not fit together."
            if own_formula
            else _WAY_OUT[conversion.convention],
            overflow.layer,
        )


@rule("qserve-format", "error", "converter source", "0.15 on")
def qserve_format(conversion: Conversion) -> Iterator[Problem]:
    """The group size is not 128. A warning where the weights are not float16."""
    layer = conversion.layers[0]
    if layer.per_group and (size := layer.weight.numel() // layer.zero.numel()) != GROUP_SIZE:
        yield Problem(
            f"{layer.name} has groups of {size}, and the converter takes only {GROUP_SIZE}.",
            f"quantise again with a g{GROUP_SIZE} recipe.",
            layer.name,
        )
    if (dtype := str(layer.weight.dtype).removeprefix("torch.")) != "float16":
        yield Problem(
            f"{layer.name}.weight is {dtype}. The converter accepts only float16 models; whether "
            "it casts these is unverified.",
            "quantise again in float16.",
            layer.name,
            path=conversion.path.with_name(WEIGHTS),
            certain=False,
        )


RULES = (qserve_convention, qserve_range, qserve_format)
