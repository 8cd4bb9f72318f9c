"""When a request samples, and with which seed.

Left to itself the engine is greedy without top-k or top-p, whatever the temperature, and every
request without a seed has the same one.
"""

import secrets

from ..inputs import RequestError, Tensors, column, scalar
from .settings import TextSettings

SEEDS = ("seed", "random_seed")
_MIN_TOKENS = ("min_tokens", "min_length")


def sampling_tensors(request: Tensors, settings: TextSettings) -> Tensors:
    """The engine's top-p, and its seed and least length under the names that it reads."""
    rows = range(len(request["max_tokens"]))
    top_ps = [_top_p(request, row, settings) for row in rows]
    tensors = {"runtime_top_p": column(top_ps, "float32")} if any(top_ps) else {}
    given = {
        names: next((request[name] for name in names if name in request), None)
        for names in (SEEDS, _MIN_TOKENS)
    }
    if any(_samples(request, row, top_ps[row]) for row in rows):
        if settings.greedy_only:
            raise RequestError(f"send a temperature of 0, or none: {settings.greedy_only}")
        if reason := settings.refused.get("seed"):
            if given[SEEDS] is not None:
                raise RequestError(f"seed cannot be honoured: {reason}")
        elif given[SEEDS] is None:
            given[SEEDS] = column([secrets.randbits(63) for _ in rows], "uint64")
    for names, values in given.items():
        if values is not None and names[0] not in settings.refused:
            tensors |= {name: values for name in names if name in settings.engine_spellings}
    return tensors


def _top_p(request: Tensors, row: int, settings: TextSettings) -> float:
    """0 stands for none."""
    top_p: float = max(scalar(request, "top_p", row, 0), 0)
    if top_p or scalar(request, "top_k", row) or scalar(request, "beam_width", row, 1) > 1:
        return top_p
    return float(settings.samples_on_temperature and scalar(request, "temperature", row, 0) > 0)


def _samples(request: Tensors, row: int, top_p: float) -> bool:
    top_k = scalar(request, "top_k", row, 0)
    return bool(top_p or top_k) and top_k != 1 and scalar(request, "temperature", row, 1) > 0
