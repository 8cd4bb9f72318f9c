"""What a model takes of one GPU's memory: weights, a reserve and the KV cache.

The formulas and the figures that they are held against are in docs/recipe.md.
"""

from collections.abc import Iterable
from math import ceil

from tritongen.trtllm import features
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION
from tritongen.trtllm.releases import Series

GIB = 2**30
DEFAULT_NUM_TOKENS = 8192
"""The builder's and the PyTorch runtime's default for the tokens of one step."""

# From the one log in TensorRT-LLM's memory guide. Activations have no formula.
_CUDA_AND_BUFFERS, _ACTIVATIONS = 1.0 * GIB, 1.1 * GIB
# Bytes for a weight of a linear layer, with its share of the scales, by the start of quant_algo.
_QUANTISED_BYTES = {
    "W4A16_": 0.5 + 2 / 128,
    "W4A8_": 0.5 + 2 / 128,
    "W4A16": 0.5,
    "NVFP4": 0.5 + 2 / 16,
    "MXFP4": 0.5 + 1 / 32,
    "W8A": 1,
    "FP8": 1,
}


def knows_size_of(quant_algo: str | None) -> bool:
    return quant_algo is None or quant_algo.startswith(tuple(_QUANTISED_BYTES))


def weight_bytes(model: PretrainedConfig) -> int:
    """On the rank that holds the most. Norms and biases are too small to count."""
    mlp = (2 + model.gated_mlp) * model.hidden_size * model.mlp_width / model.tp_size
    plain, algo = _dtype_bytes(model.dtype), model.quant_algo or ""
    size = next((size for start, size in _QUANTISED_BYTES.items() if algo.startswith(start)), plain)
    # MXFP4 checkpoints quantise their experts alone.
    layer = _attention(model) * (plain if algo == "MXFP4" else size) + mlp * size
    return int(ceil(model.layers / model.pp_size) * layer + _unquantised(model) * plain)


def _attention(model: PretrainedConfig) -> float:
    """The weights of one layer's attention, on one rank."""
    hidden, heads = model.hidden_size, model.heads / model.tp_size
    if latent := model.latent:
        # Every rank has the projections down. Those up are split by head.
        down = hidden * (latent.q_lora_rank + latent.kv_lora_rank + latent.qk_rope_head_dim)
        query = (latent.q_lora_rank or hidden) * (latent.qk_nope_head_dim + latent.qk_rope_head_dim)
        key_and_value = latent.kv_lora_rank * (latent.qk_nope_head_dim + latent.v_head_dim)
        return down + heads * (query + key_and_value + latent.v_head_dim * hidden)
    kv_heads = _kv_heads(model.kv_heads_by_layer, model.tp_size) / max(model.layers, 1)
    return 2 * hidden * (heads + kv_heads) * model.head_size * (1 + model.is_cross_attending)


def _unquantised(model: PretrainedConfig) -> float:
    """The weights outside the layers: the embedding and the head."""
    hidden, table = model.hidden_size, model.vocab_size * model.hidden_size
    if model.is_whisper_encoder:  # Two convolutions of width 3, and the positions.
        return hidden * (3 * (128 + hidden) + model.positions)
    embedding = table / model.tp_size if model.parallel_embedding else table
    head = 0 if model.is_encoder else table / model.tp_size
    # Pipeline stages hold one of the two, and a tied pair is stored once if it is split alike.
    is_one = model.pp_size > 1 or (model.tied_embedding and embedding == head)
    return embedding if is_one else embedding + head


def kv_bytes_per_token(model: PretrainedConfig) -> int:
    """On the rank that holds the most."""
    if model.is_encoder or not model.layers:
        return 0
    if latent := model.latent:  # Each tensor rank keeps the whole of it.
        size = 1 if model.kv_cache_quant_algo else _dtype_bytes(model.dtype)
        layer = (latent.kv_lora_rank + latent.qk_rope_head_dim) * size + latent.index_head_dim
        return layer * ceil(model.layers / model.pp_size)
    heads = _kv_heads(model.kv_heads_by_layer, model.tp_size * model.cp_size)
    on_stage = heads * ceil(model.layers / model.pp_size) // model.layers
    return _kv_bytes(on_stage, model.head_size, model.dtype, model.kv_cache_quant_algo)


def kv_bytes_per_request(engine: Engine) -> int | None:
    """On each GPU, for one full-length request with its cross cache. None where the engine's
    sizes are unknown, as in older manifests or for an unusual planned model."""
    build = engine.decoder
    if not (build.num_hidden_layers and build.num_key_value_heads and build.head_size):
        return None
    heads = _kv_heads([build.num_key_value_heads], max(1, build.world_size // build.pp_size))
    heads *= ceil(build.num_hidden_layers / build.pp_size)
    per_token = _kv_bytes(heads, build.head_size, build.dtype, build.kv_cache_quant_algo)
    return per_token * (build.max_seq_len + engine.encoder_positions)


def kv_need(engine: Engine) -> int | None:
    """On each GPU, the bytes at which a full batch of full-length requests runs at once."""
    per_request = kv_bytes_per_request(engine)
    return per_request and per_request * engine.max_batch_size


def reserve_bytes(max_num_tokens: int = DEFAULT_NUM_TOKENS) -> int:
    """An estimate of what CUDA, buffers and activations take."""
    return int(_CUDA_AND_BUFFERS + _ACTIVATIONS * max(1, max_num_tokens / DEFAULT_NUM_TOKENS))


def kv_pool_bytes(free: float) -> int:
    return max(0, int(free * DEFAULT_KV_FRACTION))


def kv_blocks(free: float, bytes_per_token: int, tokens_per_block: int) -> int:
    """`free` is what the weights and the reserve leave."""
    return kv_pool_bytes(free) // (bytes_per_token * tokens_per_block)


def default_tokens_per_block(series: Series) -> int:
    return 64 if series in features.BLOCKS_OF_64_TOKENS else 32


def gib(size: float) -> str:
    return f"{size / GIB:,.1f} GiB"


def _kv_heads(by_layer: Iterable[int], shards: int) -> int:
    """Where there are fewer KV heads than ranks, each rank has a copy of one."""
    return sum(ceil(count / shards) for count in by_layer)


def _kv_bytes(heads: int, head_size: int, dtype: str, cache_algo: str | None) -> int:
    return 2 * heads * head_size * (1 if cache_algo else _dtype_bytes(dtype))


def _dtype_bytes(dtype: str) -> int:
    return 4 if dtype == "float32" else 2
