"""KV cache fractions for engines that share a server.

Each engine takes its fraction of the memory that is free when it loads, and they load at the same
time, so the fractions on one GPU have to fit together.
"""

import math
import re
from collections.abc import Sequence

from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION, KV_FRACTION

_KEYS = (KV_FRACTION, "kv_cache_config.free_gpu_memory_fraction")
_LINE = re.compile(rf'(key: "{KV_FRACTION}", value {{ string_value: ")[^"]*'.encode())


def _chosen(deployment: Deployment) -> float | None:
    return next((float(deployment.settings[k]) for k in _KEYS if k in deployment.settings), None)


def fraction(deployment: Deployment, everyone: Sequence[Deployment]) -> float | None:
    """An even share of what the user's own fractions leave. None where the user chose it."""
    shares = []
    for gpu in set(deployment.gpus):
        tenants = [_chosen(other) for other in everyone for used in other.gpus if used == gpu]
        taken = sum(chosen for chosen in tenants if chosen)
        if taken >= 1 or (
            None in tenants and taken > DEFAULT_KV_FRACTION - 0.01 * tenants.count(None)
        ):
            raise InputError(
                f"{len(tenants)} engines share GPU {gpu}, and --set {KV_FRACTION} already gives "
                f"away {taken:g} of its memory",
                "lower the fractions, or keep the engines apart with --set gpu_device_ids.",
            )
        shares.append((DEFAULT_KV_FRACTION - taken) / max(tenants.count(None), 1))
    return None if _chosen(deployment) else math.floor(min(shares) * 1000 + 1e-6) / 1000


def with_fraction(config: bytes, share: float) -> bytes:
    return _LINE.sub(lambda match: match[1] + str(share).encode(), config)
