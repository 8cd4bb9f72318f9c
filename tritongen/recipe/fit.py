"""How a model can be split over GPUs, and what each of them then holds."""

from dataclasses import dataclass, replace
from math import ceil

from tritongen.recipe.setup import Setup
from tritongen.trtllm import memory
from tritongen.trtllm.checkpoint import PretrainedConfig

GPUS_IN_A_MACHINE = 8


@dataclass(frozen=True)
class Fit:
    """Bytes on the GPU that holds the most."""

    usable: int
    weights: int
    reserve: int
    kv_cache: int
    kv_bytes_per_token: int
    kv_tokens: int
    requests: int
    """How many of full length the cache holds."""


def fit_of(setup: Setup) -> Fit:
    usable = setup.wanted.gpu.usable_memory
    assert usable
    weights = sum(map(memory.weight_bytes, setup.parts.values()))
    reserve = memory.reserve_bytes(setup.max_num_tokens)
    free, per_token = usable - weights - reserve, memory.kv_bytes_per_token(setup.decoder)
    block = memory.default_tokens_per_block(setup.release.series)
    blocks = memory.kv_blocks(free, per_token, block)
    per_request = ceil(setup.max_seq_len / block) + ceil(setup.encoder_positions / block)
    pool, tokens = memory.kv_pool_bytes(free), blocks * block
    return Fit(usable, weights, reserve, pool, per_token, tokens, blocks // per_request)


def splits(setup: Setup, gpus: int) -> list[Setup]:
    """Those that the model allows, with the fewest pipeline stages first."""
    if setup.wanted.converter == "whisper":
        return [setup] if gpus == 1 else []
    return [
        setup.split(tp, pp)
        for tp in range(min(gpus, GPUS_IN_A_MACHINE), 0, -1)
        if (pp := gpus // tp) * tp == gpus
        and (pp == 1 or (setup.encoder is None and setup.decoder.layers % pp == 0))
        and all(_divides(part, tp) for part in setup.parts.values())
    ]


def _divides(model: PretrainedConfig, tp: int) -> bool:
    # KV heads are shared out, or else copied to a whole number of ranks each.
    kv_heads = all(count % tp == 0 or tp % count == 0 for count in model.kv_heads_by_layer if count)
    in_groups = tp > 1 and (model.quant_algo or "").endswith("AWQ")
    width = tp * ((model.group_size or 1) if in_groups else 1)
    sizes = (model.heads * model.head_size, model.mlp_width)
    return model.heads % tp == 0 and kv_heads and all(size % width == 0 for size in sizes)


def unquantized_bytes(setup: Setup) -> int:
    """The whole model, as quantize.py loads it."""
    return memory.weight_bytes(replace(setup.split(1, 1).decoder, quant_algo=None))
