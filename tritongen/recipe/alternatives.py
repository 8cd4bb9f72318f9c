"""The nearest options that work, for a recipe that does not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice, product
from typing import Any

from tritongen.check.engines.limits import gpu_memory
from tritongen.check.engines.models import parallelism_mismatch
from tritongen.recipe.plan import QUANTIZATION_MEMORY, Recipe, plan
from tritongen.recipe.setup import QUANTIZATIONS, Wanted
from tritongen.trtllm.fit import GPUS_IN_A_MACHINE, USUAL_GPU_COUNTS
from tritongen.trtllm.releases import NEWEST_KNOWN, Release

Change = dict[str, Any]

_SHORTEST = 512
# The newest, and the last for Volta and Turing.
_RELEASES = (NEWEST_KNOWN, "0.14.0")


@dataclass(frozen=True)
class Alternative:
    flags: list[str]
    recipe: Recipe


def alternatives_to(recipe: Recipe) -> list[Alternative]:
    """Changes of one option. Where none is enough, those of one more after a fault is mended."""
    wanted, options = recipe.setup.wanted, _options(recipe)
    if _lacks_only_room(recipe):
        del options["release"], options["runtime"]
    if (found := _single_changes(wanted, options, {})) or _lacks_only_room(recipe):
        return found
    kinds = [options[name] for name in ("release", "runtime", "quantization")]
    pairs = (a | b for one, other in combinations(kinds, 2) for a, b in product(one, other))
    for mend in chain(*kinds, pairs):
        if (mended := plan(replace(wanted, **mend))).works:
            return [Alternative(_flags(mend), mended)]
        if _lacks_only_room(mended):
            others = {name: changes for name, changes in options.items() if name not in mend}
            return _single_changes(wanted, others, mend)
    return []


def _lacks_only_room(recipe: Recipe) -> bool:
    errors = {each.rule for each in recipe.findings if each.severity == "error"}
    return errors <= {gpu_memory.id, parallelism_mismatch.id, QUANTIZATION_MEMORY}


def _single_changes(
    wanted: Wanted, options: dict[str, list[Change]], mend: Change
) -> list[Alternative]:
    """Every quantisation that works, and the nearest value of each other option."""
    found: list[Alternative] = []
    for name, changes in options.items():
        working = _working(wanted, [mend | change for change in changes])
        found += islice(working, None if name == "quantization" else 1)
    return found


def _options(recipe: Recipe) -> dict[str, list[Change]]:
    """For each option its other values, nearest first."""
    wanted, length = recipe.setup.wanted, recipe.setup.max_seq_len
    gpus = wanted.gpus or GPUS_IN_A_MACHINE
    shorter = {2**power for power in range(24) if 2**power >= _SHORTEST}
    positions = recipe.setup.decoder.positions
    lengths = sorted((each for each in {*shorter, positions} if each < length), reverse=True)
    # Without --gpus, those of one machine have been tried.
    counts = [count for count in USUAL_GPU_COUNTS if wanted.gpus or count > gpus]
    values: dict[str, list[Any]] = {
        "gpus": sorted(counts, key=lambda count: abs(count - gpus)),
        "quantization": [*QUANTIZATIONS],
        "max_seq_len": [each for each in (*lengths, positions) if each],
        "release": [*map(Release.parse, _RELEASES)],
        "runtime": [each for each in ("engine", "pytorch") if each != recipe.setup.runtime],
    }
    return {
        name: [{name: value} for value in others if value != getattr(wanted, name)]
        for name, others in values.items()
    }


def _working(wanted: Wanted, changes: list[Change]) -> Iterator[Alternative]:
    for change in changes:
        if (recipe := plan(replace(wanted, **change))).works:
            yield Alternative(_flags(change), recipe)


def _flags(change: Change) -> list[str]:
    flags = {name: f"--{name}".replace("release", "trtllm").replace("_", "-") for name in change}
    return [word for name, value in change.items() for word in (flags[name], str(value))]
