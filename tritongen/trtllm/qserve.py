"""QServe's input folder, and what each release's converter would make of it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from packaging.version import Version

from tritongen.documents import LFS_POINTER
from tritongen.errors import InputError
from tritongen.trtllm.releases import Release

WEIGHTS, SCALES = "model.pt", "scale.pt"
GROUP_SIZE = 128
_ROWS_AT_ONCE = 1024
_FIRST_SCALE = ".weight.scale.0"


class Convention(Enum):
    """The tool that wrote the zero points, by the key that it gives them."""

    lmquant = "zero"
    DeepCompressor = "scaled_zero"


@dataclass(frozen=True)
class Converter:
    key: Convention
    formula: Convention
    inferred: bool


def converter_of(release: Release) -> Converter | None:
    """None before QServe was added."""
    version = Version(release.version.public)
    if release.series < (0, 15):
        return None
    if release.series == (0, 15):
        return Converter(Convention.lmquant, Convention.lmquant, inferred=False)
    if version < Version("0.16.0.dev2024120000"):
        seen_to_fail = version == Version("0.16.0.dev2024111900")
        return Converter(Convention.DeepCompressor, Convention.lmquant, inferred=not seen_to_fail)
    # The main branch of December 2024 was read. That 0.16.0 was cut after it is inferred.
    return Converter(
        Convention.DeepCompressor, Convention.DeepCompressor, inferred=release.series == (0, 16)
    )


@dataclass(frozen=True)
class Layer:
    """The tensors are torch's, mapped from their files."""

    name: str
    weight: Any
    first_scale: Any
    second_scale: Any | None
    zero: Any
    key: Convention

    @property
    def per_group(self) -> bool:
        return self.second_scale is not None


@dataclass(frozen=True)
class Overflow:
    layer: str
    stage: int
    low: float
    high: float


def is_qserve(folder: Path) -> bool:
    return (folder / SCALES).is_file()


def read_layers(folder: Path) -> list[Layer]:
    """In the model's order."""
    weights, scales = _load(folder / WEIGHTS), _load(folder / SCALES)
    names = [key.removesuffix(_FIRST_SCALE) for key in scales if key.endswith(_FIRST_SCALE)]
    if not names:
        raise InputError(f"{folder / SCALES} has no key that ends in {_FIRST_SCALE}")
    names.sort(key=lambda name: [int(number) for number in re.findall(r"[0-9]{1,9}", name)])
    return [_layer(folder, name, weights, scales) for name in names]


def first_overflow(layer: Layer, formula: Convention) -> Overflow | None:
    """The first stage of the conversion whose integers leave their range."""
    ranges: dict[int, list[float]] = {}
    for stage, integers in _stages(layer, formula):
        ranges.setdefault(stage, []).extend((float(integers.min()), float(integers.max())))
    for stage, ends in ranges.items():
        low, high = (-128, 127) if stage == 1 else (0, 15)
        if not all(low <= end <= high for end in ends):
            return Overflow(layer.name, stage, min(ends), max(ends))
    return None


def _stages(layer: Layer, formula: Convention) -> Iterator[tuple[int, Any]]:
    rows = layer.weight.shape[0]
    zeros = layer.zero.float().reshape(rows, -1, 1)
    # The loader takes a negative zero point for a signed one, and shifts the whole tensor.
    if zeros.min() < 0:
        zeros = zeros + 8
    for start in range(0, rows, _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        zero = zeros[part]
        weight = layer.weight[part].float().reshape(*zero.shape[:2], -1)
        scale = layer.first_scale[part].float().reshape(-1, 1, 1)
        if layer.second_scale is not None:
            weight = (weight / scale).round()
            yield 1, weight
            scale = layer.second_scale[part].float().reshape(zero.shape)
        if formula is Convention.lmquant:
            yield 2, (weight / scale).round() + zero
        else:
            yield 2, ((weight + zero) / scale).round()


def _layer(folder: Path, name: str, weights: Mapping[str, Any], scales: Mapping[str, Any]) -> Layer:
    weight = weights.get(f"{name}.weight")
    if weight is None or weight.dim() != 2 or weight.numel() == 0:
        raise InputError(f"{folder / WEIGHTS} has no matrix {name}.weight, which {SCALES} scales")
    key = next((each for each in Convention if f"{name}.weight.{each.value}" in scales), None)
    if key is None:
        raise InputError(f"{folder / SCALES} has no {name}.weight.zero or .scaled_zero")
    first, second = scales[name + _FIRST_SCALE], scales.get(f"{name}.weight.scale.1")
    zero = scales[f"{name}.weight.{key.value}"]
    rows, columns = weight.shape
    last = first if second is None else second
    groups = last.numel() // rows
    fits = first.shape[:1] == last.shape[:1] == (rows,) and first.numel() == rows
    if not (fits and groups and columns % groups == 0 and zero.numel() == last.numel()):
        raise InputError(
            f"{folder / SCALES}: the scales and zeros of {name} do not fit its {rows} x {columns} "
            "weights"
        )
    return Layer(name, weight, first, second, zero, key)


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise InputError(f"{path} is a Git LFS pointer, not the file", "run `git lfs pull`.")
    try:
        import torch
    except ImportError:
        raise InputError(
            f"{path} is a PyTorch file, and torch is not installed",
            "run `pip install torch`; the CPU build is enough.",
        ) from None
    try:
        # weights_only keeps a pickle from running code.
        loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{path} does not load as plain tensors ({type(error).__name__})",
            "copy it again, or save its state dict with a current torch.save.",
        ) from error
    if not isinstance(loaded, dict):
        raise InputError(f"{path} must hold a dict of tensors, not a {type(loaded).__name__}")
    return {str(key): value for key, value in loaded.items() if isinstance(value, torch.Tensor)}
