"""The nearest options that work, for a recipe that does not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, product
from typing import Any

from tritongen.recipe.fit import GPUS_IN_A_MACHINE
from tritongen.recipe.plan import Recipe, plan
from tritongen.recipe.setup import QUANTIZATIONS, Wanted
from tritongen.trtllm.releases import NEWEST_KNOWN, Release

Change = dict[str, Any]

_MOST_GPUS = 64
_SHORTEST = 512
# The newest, and the last for Volta and Turing.
_RELEASES = (NEWEST_KNOWN, "0.14.0")


@dataclass(frozen=True)
class Alternative:
    flags: list[str]
    recipe: Recipe


def alternatives_to(recipe: Recipe) -> list[Alternative]:
    """Changes of one option. Only where none of those works, changes of two."""
    wanted, options = recipe.setup.wanted, _options(recipe)
    found: list[Alternative] = []
    for name, changes in options.items():
        found += islice(_working(wanted, changes), None if name == "quantization" else 1)
    if not found:
        for one, other in combinations(options.values(), 2):
            found += islice(_working(wanted, [a | b for a, b in product(one, other)]), 1)
    return found


def _options(recipe: Recipe) -> dict[str, list[Change]]:
    """For each option its other values, nearest first."""
    wanted, length = recipe.setup.wanted, recipe.setup.max_seq_len
    gpus = wanted.gpus or GPUS_IN_A_MACHINE
    counts = [count for count in range(1, _MOST_GPUS + 1) if count <= 16 or count % 8 == 0]
    shorter = {2**power for power in range(24) if 2**power >= _SHORTEST}
    shorter.add(recipe.setup.decoder.positions)
    values: dict[str, list[Any]] = {
        "gpus": sorted(counts, key=lambda count: abs(count - gpus)),
        "quantization": [*QUANTIZATIONS],
        "max_seq_len": sorted((each for each in shorter if 0 < each < length), reverse=True),
        "release": [*map(Release.parse, _RELEASES)],
        "runtime": ["engine", "pytorch"] if wanted.runtime else [],
    }
    return {
        name: [{name: value} for value in others if value != getattr(wanted, name)]
        for name, others in values.items()
    }


def _working(wanted: Wanted, changes: list[Change]) -> Iterator[Alternative]:
    for change in changes:
        if (recipe := plan(replace(wanted, **change))).works:
            flags = {name.replace("release", "trtllm"): value for name, value in change.items()}
            words = [(f"--{name.replace('_', '-')}", str(value)) for name, value in flags.items()]
            yield Alternative([word for pair in words for word in pair], recipe)
