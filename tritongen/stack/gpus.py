"""Which of a host's GPUs each server gets, and the start order of servers that share one."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice

from tritongen.errors import InputError
from tritongen.stack.plan import Server, one_for_each
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION, KV_FRACTION
from tritongen.trtllm.placement import kv_shares, tenants


@dataclass(frozen=True)
class Assignment:
    device_ids: list[int]
    """The host's GPUs, in the order in which the container numbers them."""
    after: list[Server]
    """The servers that must have loaded first."""


def assign(servers: Sequence[Server], flags: Sequence[str]) -> dict[str, Assignment]:
    """By server name. `flags` holds the values of --gpus."""
    devices = _devices_from_flags(servers, flags) if flags else _separate_devices(servers)
    fractions = {server.name: _fractions(server, devices[server.name]) for server in servers}
    # An engine takes its fraction of the memory that is free when it loads: the greediest is last.
    order = sorted(servers, key=lambda server: max(fractions[server.name].values()))
    for gpu in sorted({gpu for used in fractions.values() for gpu in used}):
        _require_free_memory(
            gpu, [(s, fractions[s.name][gpu]) for s in order if gpu in fractions[s.name]]
        )
    return {
        server.name: Assignment(
            devices[server.name],
            [s for s in order[:position] if fractions[s.name].keys() & fractions[server.name]],
        )
        for position, server in enumerate(order)
    }


def _devices_from_flags(servers: Sequence[Server], flags: Sequence[str]) -> dict[str, list[int]]:
    devices = {}
    for server, flag in zip(servers, one_for_each("--gpus", flags, len(servers)), strict=True):
        valid = re.fullmatch("[0-9]{1,4}(,[0-9]{1,4})*", flag)
        ids = [int(gpu) for gpu in flag.split(",")] if valid else []
        if not len(ids) == len(set(ids)) == server.gpus:
            raise InputError(
                f"--gpus {flag!r:.120} does not fit {server.repository}, which needs {server.gpus}",
                f"list that many different ids, such as {','.join(map(str, range(server.gpus)))}.",
            )
        # The container numbers them in the host's order.
        devices[server.name] = sorted(ids)
    return devices


def _separate_devices(servers: Sequence[Server]) -> dict[str, list[int]]:
    """A repository that names its GPUs gets those. The others get the lowest that are left."""
    pinned = {s.name: s for s in servers if any(each.device_ids for each in s.placements)}
    taken = {gpu for server in pinned.values() for gpu in tenants(server.placements)}
    free = (gpu for gpu in count() if gpu not in taken)
    return {s.name: list(islice(count() if s.name in pinned else free, s.gpus)) for s in servers}


def _fractions(server: Server, device_ids: Sequence[int]) -> Mapping[int, float]:
    """By GPU of the host, the fraction of its free memory that the server's KV caches take."""
    shares = kv_shares(server.placements)
    return {
        device_ids[gpu]: sum(shares[rank.model] for rank in ranks)
        for gpu, ranks in tenants(server.placements).items()
    }


def _require_free_memory(gpu: int, starting: Sequence[tuple[Server, float]]) -> None:
    """The servers that start earlier must leave the last one an even share."""
    *earlier, (last, _) = starting
    left = math.prod(1 - fraction for _, fraction in earlier)
    if left < 1 / len(starting):
        raise InputError(
            f"{len(starting)} servers share GPU {gpu}, and the KV cache of "
            f"{' and '.join(str(server.repository) for server, _ in earlier)} would leave only "
            f"{left:.0%} of its free memory for {last.repository}",
            f"render again with --set {KV_FRACTION}={DEFAULT_KV_FRACTION / len(starting):.2g} or "
            "less, or give each server GPUs of its own with --gpus.",
        )
