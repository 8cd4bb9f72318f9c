"""One forward pass for all active sequences, their tokens packed end to end without padding.

Sequences with different LoRA adapters get a pass for each adapter.

The layers are those of `transformers`. Only attention is replaced, since it alone has to know
which token belongs to which sequence.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional

from tritongen.rehearsal.kv_cache import PromptCache, SequenceCache
from tritongen.rehearsal.network import Feed
from tritongen.rehearsal.weights import Weights, encode
from tritongen.runtime.engine.producer import Job
from tritongen.runtime.inputs import Array

# Each of these is held against `transformers.generate` in the tests.
_PACKABLE = ("llama", "mistral", "qwen2", "qwen3", "whisper")
_ATTENTION = "tritongen_packed"
# A longer prompt has a pass of its own, so that the next one can reuse its keys and values.
_LONGEST_PACKED_PROMPT = 96
_KEPT_CLIPS = 32
# For a smaller share of a matrix product, waking a thread costs more than it saves, and on a busy
# machine far more. Fewer tokens than these cost no less, since the weights must still be read.
_PRODUCTS_PER_THREAD = 2**23
_FEWEST_COSTLY_TOKENS = 8

_Batch = Sequence[tuple["PackedContext", slice]]
_batch: ContextVar[_Batch] = ContextVar("batch", default=())


def can_pack(model: Any) -> bool:
    # These two kinds of RoPE depend on the largest position in the pass.
    rope = (getattr(model.config, "rope_parameters", None) or {}).get("rope_type")
    return model.config.model_type in _PACKABLE and rope not in ("dynamic", "longrope")


class PackedNetwork:
    def __init__(self, weights: Weights) -> None:
        model = weights.model
        transformers.AttentionInterface.register(_ATTENTION, _attention)
        model.set_attn_implementation(_ATTENTION)
        if model.device.type == "cpu" and torch.backends.mkldnn.is_available():
            _use_onednn(model)
        self._model = model
        self._use_adapter = weights.use
        self._decoder = model.get_decoder()
        self._prompts = PromptCache()
        self._encode = lru_cache(_KEPT_CLIPS)(
            lambda data, dtype, shape: encode(model, np.frombuffer(data, dtype).reshape(shape))
        )

    def context(self, job: Job) -> "PackedContext":
        return PackedContext(self, job, len(self._decoder.layers))

    def run_together(self, feeds: Sequence[Feed]) -> list[Array]:
        short: dict[str, list[Feed]] = {}
        passes = []
        for feed in feeds:
            if feed.tokens or len(feed.context.job.prompt) <= _LONGEST_PACKED_PROMPT:
                short.setdefault(feed.context.job.adapter, []).append(feed)
            else:
                passes.append([feed])
        logits: dict[int, Array] = {}
        for group in [*short.values(), *passes]:
            self._use_adapter(group[0].context.job.adapter)
            with torch.inference_mode():
                logits.update(zip(map(id, group), self._forward(group), strict=True))
        return [logits[id(feed)] for feed in feeds]

    def _forward(self, feeds: list[Feed]) -> list[Array]:
        ids: list[int] = []
        positions: list[int] = []
        kept: list[range] = []
        batch = []
        for feed in feeds:
            context, first = feed.context, len(ids)
            if feed.tokens:
                ids += feed.tokens
                positions += context.cache.next_step(feed.parents)
            else:
                ids += context.job.prompt[self._restore(context) :]
                positions += context.cache.next_prompt(len(context.job.prompt))
            batch.append((context, slice(first, len(ids))))
            keeps_all = feed.tokens or context.job.wants_context_logits
            kept.append(range(first if keeps_all else len(ids) - 1, len(ids)))

        logits = self._logits(batch, ids, positions, [row for rows in kept for row in rows])
        for feed in feeds:
            if not feed.tokens and feed.context.cross is None:
                self._prompts.keep(feed.context.job, feed.context.cache)
        ends = accumulate(map(len, kept))
        return [logits[end - len(rows) : end].copy() for rows, end in zip(kept, ends, strict=True)]

    def _logits(
        self, batch: _Batch, ids: list[int], positions: list[int], kept: list[int]
    ) -> Array:
        model, width = self._model, self._model.config.hidden_size
        inputs = {"input_ids": ids, "position_ids": positions}
        tensors = {name: torch.tensor([row], device=model.device) for name, row in inputs.items()}
        if model.config.is_encoder_decoder:
            # It only switches cross-attention on: each context has its own keys and values.
            tensors["encoder_hidden_states"] = torch.zeros(1, 1, width).to(
                model.device, model.dtype
            )
        threads, outer = torch.get_num_threads(), _batch.set(batch)
        products = max(len(ids), _FEWEST_COSTLY_TOKENS) * width**2
        torch.set_num_threads(min(threads, 1 + products // _PRODUCTS_PER_THREAD))
        try:
            hidden = self._decoder(**tensors, use_cache=False).last_hidden_state[0]
            logits: Array = model.get_output_embeddings()(hidden[kept]).float().cpu().numpy()
            return logits
        finally:
            torch.set_num_threads(threads)
            _batch.reset(outer)

    def _restore(self, context: "PackedContext") -> int:
        """Gives a new context what is known, and says how many prompt tokens that covers."""
        job = context.job
        if (source := job.encoder_input) is not None:
            context.cross = self._cross_cache(source)
        elif not job.wants_context_logits:
            self._prompts.restore(job, context.cache)
        return context.cache.length

    def _cross_cache(self, source: Array) -> Any:
        """[layers, keys and values, 1, heads, positions, head size]"""
        encoded = self._encode(source.tobytes(), source.dtype, source.shape)
        attentions = [layer.encoder_attn for layer in self._decoder.layers]
        rows = [torch.stack([each.k_proj(encoded), each.v_proj(encoded)]) for each in attentions]
        heads = torch.stack(rows).unflatten(-1, (attentions[0].num_heads, -1))
        return heads.transpose(-2, -3).contiguous()


class PackedContext:
    def __init__(self, network: PackedNetwork, job: Job, layers: int) -> None:
        self._network = network
        self.job = job
        self.cache = SequenceCache(layers)
        self.cross: Any = None

    def prefill(self) -> Array:
        return self.step([], [])

    def step(self, tokens: list[int], parents: list[int]) -> Array:
        return self._network.run_together([Feed(self, tokens, parents)])[0]


def _attention(
    module: Any, query: Any, key: Any, value: Any, _mask: Any, scaling: float, **options: Any
) -> tuple[Any, None]:
    """Takes [1, heads, tokens, head size], and gives [1, tokens, heads, head size]."""
    attend = functional.scaled_dot_product_attention
    if not (batch := _batch.get()):
        # An encoder.
        return attend(query, key, value, scale=scaling).transpose(1, 2), None
    layer, outputs = module.layer_idx, []
    queries, new = query[0].transpose(0, 1), torch.cat([key, value])
    for context, rows in batch:
        if module.is_causal:
            window = options.get("sliding_window")
            output = context.cache.attend(layer, queries[rows], new[:, :, rows], scaling, window)
        else:
            output = attend(query[:, :, rows], *context.cross[layer], scale=scaling)
            output = output[0].transpose(0, 1)
        outputs.append(output)
    return torch.cat(outputs)[None], None


class _OneDnnLinear(torch.nn.Module):  # type: ignore[misc]
    """PyTorch's default, MKL, can take over twice as long for the same float32 product."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        self._weight = linear.weight.detach().to_mkldnn()
        self._bias = None if linear.bias is None else linear.bias.detach().to_mkldnn()

    def forward(self, rows: Any) -> Any:
        return functional.linear(rows.to_mkldnn(), self._weight, self._bias).to_dense()


def _use_onednn(module: Any) -> None:
    for name, child in module.named_children():
        if type(child) is torch.nn.Linear:
            setattr(module, name, _OneDnnLinear(child))
        elif not name.startswith("lora_"):
            _use_onednn(child)
