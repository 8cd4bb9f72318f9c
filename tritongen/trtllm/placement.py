"""Which rank sits on which GPU, which engines can share a server, and how they share memory."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tritongen.errors import InputError
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION, KV_FRACTION

_MOST_RANKS = 4096
_EVEN_PART = 0.1


@dataclass(frozen=True)
class Placement:
    """One engine model of a server."""

    model: str
    world_size: int = 1
    instances: int = 1
    device_ids: str = ""
    """The parameter `gpu_device_ids`."""
    has_encoder: bool = False
    on_pytorch: bool = False
    kv_fraction: float | None = None
    """Where the user has fixed it."""
    kv_need: int | None = None
    """Bytes on each GPU for a full batch of full-length requests, where that is known."""

    @property
    def gpus(self) -> list[int]:
        """One for each rank of each instance. Instances take the groups of ids in turn."""
        groups = [
            [int(gpu) for gpu in re.findall("[0-9]{1,9}", group)]
            or [*range(min(self.world_size, _MOST_RANKS))]
            for group in self.device_ids.split(";")
        ]
        instances = range(min(self.instances, _MOST_RANKS))
        return [gpu for instance in instances for gpu in groups[instance % len(groups)]]


def tenants(placements: Iterable[Placement]) -> dict[int, list[Placement]]:
    """By GPU, an entry for each rank that sits on it."""
    found = defaultdict(list)
    for placement in placements:
        for gpu in placement.gpus:
            found[gpu].append(placement)
    return dict(sorted(found.items()))


def gpu_count(placements: Iterable[Placement]) -> int:
    """How many GPUs the server must see. Ids count from 0, so a gap among them counts too."""
    return max(tenants(placements), default=-1) + 1


def needs_orchestrator(placements: Sequence[Placement]) -> bool:
    """Whether the `tensorrtllm` backend must run its engines in worker processes."""
    engines = sum(each.instances for each in placements if not each.on_pytorch)
    return engines > 1 or (engines > 0 and any(each.on_pytorch for each in placements))


@dataclass(frozen=True)
class ServerConflict:
    model: str
    message: str
    fix: str


def conflicts(placements: Sequence[Placement]) -> Iterator[ServerConflict]:
    """Why these models cannot run in one server on GPUs."""
    engines = [each for each in placements if not each.on_pytorch]
    apart = (
        "render each into a repository of its own, and give them all to `tritongen stack`, which "
        "starts a server for each."
    )
    for each in (each for each in engines if each.has_encoder):
        others = [other.model for other in engines if other is not each]
        if others or each.instances > 1:
            company = f"beside {others[0]}" if others else f"in {each.instances} instances"
            yield ServerConflict(
                each.model,
                f"{each.model} is an encoder-decoder engine {company}. That needs orchestrator "
                "mode, which by upstream's source and docs loads no encoder: the server can "
                "report ready and never answer rightly.",
                apart if others else "use one instance, and start more servers for more capacity.",
            )
    if engines and (pytorch := next((each for each in placements if each.on_pytorch), None)):
        yield ServerConflict(
            engines[0].model,
            f"{engines[0].model} is an engine beside {pytorch.model} on the PyTorch runtime. Both "
            "initialise MPI as one rank, and the second aborts (observed with stand-in processes).",
            apart,
        )


def parts_by_need(placements: Sequence[Placement]) -> list[float]:
    """Parts that add up to 1. They are even unless every need is known."""
    needs = [each.kv_need or 0 for each in placements]
    if not all(needs):
        needs = [1] * len(needs)
    # Needs can differ a thousandfold, and an estimate must not starve the smaller model.
    return [_EVEN_PART / len(needs) + (1 - _EVEN_PART) * need / sum(needs) for need in needs]


def kv_shares(placements: Sequence[Placement]) -> dict[str, float]:
    """By model, its fraction of the free memory: the user's, or a share of what those leave.

    Engines in one server load at the same time, so the fractions on a GPU have to fit together.
    """
    shares = {each.model: each.kv_fraction or DEFAULT_KV_FRACTION for each in placements}
    for gpu, ranks in tenants(placements).items():
        sharing = [each for each in ranks if each.kv_fraction is None]
        taken = sum(each.kv_fraction or 0 for each in ranks)
        left = DEFAULT_KV_FRACTION - taken
        if taken >= 1 or (sharing and left < 0.01 * len(sharing)):
            raise InputError(
                f"{len(ranks)} engines share GPU {gpu}, and {KV_FRACTION} already gives away "
                f"{taken:g} of its memory",
                "lower the fractions, or keep the engines apart with --set gpu_device_ids.",
            )
        for each, part in zip(sharing, parts_by_need(sharing), strict=True):
            share = max(math.floor(left * part * 1000 + 1e-6), 1) / 1000
            shares[each.model] = min(shares[each.model], share)
    return shares
