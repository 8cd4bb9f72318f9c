"""How a model can be split over GPUs, and what each of them then holds."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.trtllm import memory
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.hf_config import as_checkpoint, stored_bytes, why_size_is_unknown
from tritongen.trtllm.releases import Runtime, Series

GPUS_IN_A_MACHINE = 8
USUAL_GPU_COUNTS = (1, 2, 4, *range(GPUS_IN_A_MACHINE, 65, GPUS_IN_A_MACHINE))

_DEFAULT_SEQ_LEN = 8192
_T5_POSITIONS = 512
# A rehearsal on a CPU holds its weights in float32, so this is about four billion of them.
_MOST_TO_REHEARSE = 8 * memory.GIB


@dataclass(frozen=True)
class Footprint:
    """A model as a runtime would hold it."""

    decoder: PretrainedConfig
    encoder: PretrainedConfig | None
    runtime: Runtime
    size_unknown: str | None
    """Why the formulas do not cover it, if they do not."""
    stored_bytes: int | None
    """The size of its files, which then bounds it."""

    @property
    def parts(self) -> dict[str, PretrainedConfig]:
        """By the subfolder of each checkpoint and engine."""
        if self.encoder:
            return {"encoder": self.encoder, "decoder": self.decoder}
        return {"": self.decoder}

    @property
    def weight_bytes(self) -> int | None:
        """On the GPU that holds the most."""
        if self.size_unknown:
            return self.stored_bytes and self.stored_bytes // self.decoder.world_size
        return sum(map(memory.weight_bytes, self.parts.values()))

    @property
    def default_seq_len(self) -> int:
        positions = self.decoder.positions or (_T5_POSITIONS if self.encoder else _DEFAULT_SEQ_LEN)
        return min(positions, _DEFAULT_SEQ_LEN)

    def changed(self, **fields: Any) -> "Footprint":
        """With these fields of both halves replaced."""
        decoder, encoder = (
            part and replace(part, **fields) for part in (self.decoder, self.encoder)
        )
        assert decoder
        return replace(self, decoder=decoder, encoder=encoder)

    def split(self, tp: int, pp: int) -> "Footprint":
        return self.changed(tp_size=tp, pp_size=pp, world_size=tp * pp)

    def splits(self, gpus: int) -> list["Footprint"]:
        """Those that the model allows, with the fewest pipeline stages first."""
        if self.runtime == "engine" and self.decoder.is_whisper_decoder:
            return [self] if gpus == 1 else []
        return [
            self.split(tp, pp)
            for tp in range(min(gpus, GPUS_IN_A_MACHINE), 0, -1)
            if (pp := gpus // tp) * tp == gpus
            and self._takes_stages(pp)
            and all(_takes_ranks(part, tp) for part in self.parts.values())
        ]

    def _takes_stages(self, pp: int) -> bool:
        layers = self.decoder.layers
        # The PyTorch runtime gives the layers that are left over to the first stages.
        divides = layers % pp == 0 or (self.runtime == "pytorch" and pp < layers)
        return pp == 1 or (self.encoder is None and divides)

    def encoder_positions(self, max_seq_len: int) -> int:
        if self.encoder is None:
            return 0
        return self.encoder.positions if self.encoder.is_whisper_encoder else max_seq_len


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


def footprint_of(model: HubModel, runtime: Runtime) -> Footprint:
    """On one GPU, with the weights as they are stored."""
    decoder = as_checkpoint(model)
    encoder = as_checkpoint(model, "encoder") if decoder.is_cross_attending else None
    unknown = why_size_is_unknown(model)
    if not memory.knows_size_of(decoder.quant_algo):
        unknown = unknown or f"the size of its {decoder.quant_algo!s:.40} weights is not known here"
    whole = Footprint(decoder, encoder, runtime, unknown, stored_bytes(model))
    if runtime == "engine":
        return whole
    # `LLM()` keeps the weights in the type that they were saved in.
    saved = model.config.get("dtype") or model.config.get("torch_dtype")
    dtype = saved if saved in ("float16", "float32") else "bfloat16"
    return whole.changed(parallel_embedding=True, dtype=dtype)


def fit_of(
    model: Footprint, usable: int, series: Series, max_seq_len: int, max_num_tokens: int
) -> Fit | None:
    """None where the formulas do not cover the model."""
    if model.size_unknown:
        return None
    weights, reserve = model.weight_bytes or 0, memory.reserve_bytes(max_num_tokens)
    free, per_token = usable - weights - reserve, memory.kv_bytes_per_token(model.decoder)
    block = memory.default_tokens_per_block(series)
    blocks = memory.kv_blocks(free, per_token, block)
    per_request = ceil(max_seq_len / block) + ceil(model.encoder_positions(max_seq_len) / block)
    pool, tokens = memory.kv_pool_bytes(free), blocks * block
    return Fit(usable, weights, reserve, pool, per_token, tokens, blocks // per_request)


def has_room_for_weights(model: Footprint, usable: int) -> bool:
    return (model.weight_bytes or 0) + memory.reserve_bytes() < usable


def can_rehearse_on_a_cpu(model: HubModel) -> bool:
    """Whether to suggest that: false for a model that is known to be large."""
    try:
        size = footprint_of(model, "engine").changed(quant_algo=None).weight_bytes
    except InputError:  # Such as sizes that differ by layer.
        size = stored_bytes(model)
    return (size or 0) <= _MOST_TO_REHEARSE


def _takes_ranks(model: PretrainedConfig, tp: int) -> bool:
    # KV heads are shared out, or else copied to a whole number of ranks each.
    kv_heads = all(count % tp == 0 or tp % count == 0 for count in model.kv_heads_by_layer if count)
    in_groups = tp > 1 and (model.quant_algo or "").endswith("AWQ")
    width = tp * ((model.group_size or 1) if in_groups else 1)
    sizes = (model.heads * model.head_size, model.mlp_width)
    return model.heads % tp == 0 and kv_heads and all(size % width == 0 for size in sizes)
