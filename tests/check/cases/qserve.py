"""Weights that are fake-quantised as the two tools do it."""

import pytest

from tests.check.support import Case

FAULT_5 = "0.16.0.dev2024111900"
ROWS, COLUMNS = 8, 256


def write_qserve(folder, tool, key=None, group=128, spoiled=None):
    """`group` is None for per-channel. Layer number `spoiled` gets a weight beyond its scales."""
    torch = pytest.importorskip("torch", reason="QServe folders are PyTorch files")
    torch.manual_seed(0)
    key = key or {"lmquant": "zero", "DeepCompressor": "scaled_zero"}[tool]
    groups = COLUMNS // group if group else 1
    weights, scales = {}, {}
    for number in (10, 2, 0):
        name = f"model.layers.{number}.self_attn.q_proj.weight"
        first = torch.full((ROWS, 1, 1, 1), 2.0**-8)
        second = torch.randint(4, 9, (ROWS, 1, groups, 1)) if group else torch.ones(ROWS, 1, 1, 1)
        zero = torch.randint(6, 10, second.shape)
        levels = torch.randint(0, 16, (ROWS, 1, groups, COLUMNS // groups))
        levels[0, 0, 0, 0] += 3 + 15 - levels[0, 0, 0, 0] if number == spoiled else 0
        weights[name] = ((levels - zero) * second * first).reshape(ROWS, COLUMNS).half()
        scales[f"{name}.scale.0"] = first.half()
        if group:
            scales[f"{name}.scale.1"] = second.half()
        last = second if group else first
        scales[f"{name}.{key}"] = (zero if tool == "lmquant" else zero * last).half()
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(weights, folder / "model.pt")
    torch.save(scales, folder / "scale.pt")
    return folder


def qserve(release, tool, **how):
    return lambda folder: [write_qserve(folder, tool, **how), "--trtllm", release]


DEEP = "DeepCompressor"
CASES = [
    Case(
        "DeepCompressor's files in the build that applied lmquant's formula",
        "qserve-convention qserve-range",
        qserve(FAULT_5, DEEP),
        qserve("0.16.0", DEEP),
    ),
    Case(
        "the new key in 0.15", "qserve-convention", qserve("0.15", DEEP), qserve("0.15", "lmquant")
    ),
    Case(
        "the old key in 0.16.0, whose converter is inferred",
        "qserve-convention",
        qserve("0.16.0", "lmquant"),
        qserve("0.15.0", "lmquant"),
    ),
    Case(
        "a renamed key",
        "qserve-convention qserve-range",
        qserve("0.15.0", DEEP, key="zero"),
        qserve("0.17.0", DEEP),
    ),
    Case("before QServe", "qserve-convention", qserve("0.14.0", DEEP), qserve("1.2.1", DEEP)),
    Case(
        "a per-channel weight beyond its scale",
        "qserve-range",
        qserve("0.17.0", DEEP, group=None, spoiled=2),
        qserve("0.17.0", DEEP, group=None),
    ),
    Case("groups of 64", "qserve-format", qserve("0.17", DEEP, group=64), qserve("0.17", DEEP)),
]
