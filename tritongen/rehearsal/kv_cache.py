"""The keys and values of packed sequences, and those that later requests can reuse."""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from tritongen.runtime.engine.producer import Job

_SPARE_POSITIONS = 64
_REUSABLE_BYTES = 2**29
_SHORTEST_KEPT_PROMPT = 16


class SequenceCache:
    """The self-attention cache of one sequence, or of a set of beams."""

    def __init__(self, layers: int) -> None:
        self.table: Any = None
        """[layers, keys and values, beams, KV heads, positions, head size]"""
        self.length = 0
        """With the positions of the pass that is under way, which begins at `_start`."""
        self._start = 0
        self._layers = layers

    def next_prompt(self, length: int) -> range:
        """Makes room for the rest of the prompt, and gives its positions."""
        self._start, self.length = self.length, length
        if self.table is not None and self.table.shape[-2] < length:
            table = self.table
            self.table = table.new_empty(*table.shape[:-2], self._capacity(), table.shape[-1])
            self.table[..., : self._start, :] = table[..., : self._start, :]
        return range(self._start, length)

    def next_step(self, parents: list[int]) -> list[int]:
        """Makes room for one token of each beam, and gives their positions."""
        if parents != list(range(self.table.shape[2])):
            self.table = self.table[:, :, parents]
        return [*self.next_prompt(self.length + 1)] * len(parents)

    def attend(self, layer: int, queries: Any, new: Any, scale: float, window: int | None) -> Any:
        """Stores `new` [2, KV heads, tokens, size], and attends with [tokens, heads, size]."""
        start, end = self._start, self.length
        _, kv_heads, count, size = new.shape
        if self.table is None:
            self.table = new.new_empty(self._layers, 2, 1, kv_heads, self._capacity(), size)
        table = self.table[layer]
        if end - start == 1:
            table[:, :, :, start] = new.transpose(1, 2)
            keys, values = table[..., max(end - (window or end), 0) : end, :]
            # The heads that share a KV head take the place of a sequence's tokens.
            grouped = queries.reshape(count, kv_heads, -1, size)
            output = scaled_dot_product_attention(grouped, keys, values, scale=scale)
            return output.reshape(count, -1, size)
        table[:, 0, :, start:end] = new
        mask = None
        if start or (window and window < end):
            mask = torch.ones(count, end, dtype=torch.bool, device=new.device).tril(start)
            mask = mask.triu(start - window + 1) if window else mask
        output = scaled_dot_product_attention(
            queries.transpose(0, 1)[None],
            *table[..., :end, :],
            attn_mask=mask,
            is_causal=mask is None,
            scale=scale,
            enable_gqa=True,
        )
        return output[0].transpose(0, 1)

    def _capacity(self) -> int:
        return self.length + max(self.length // 8, _SPARE_POSITIONS)


class PromptCache:
    """The keys and values of recent prompts, apart for each adapter.

    Generated tokens are never kept, so that a reply which is fed back takes the context phase.
    """

    def __init__(self) -> None:
        self._tables: OrderedDict[tuple[str, bytes], Any] = OrderedDict()
        self._bytes = 0

    def keep(self, job: Job, cache: SequenceCache) -> None:
        prompt = job.prompt
        table = cache.table[..., : len(prompt), :]
        key = job.adapter, np.array(prompt, np.int32).tobytes()
        if key in self._tables:
            self._tables.move_to_end(key)
        elif len(prompt) >= _SHORTEST_KEPT_PROMPT and table.nbytes <= _REUSABLE_BYTES:
            self._bytes += table.nbytes
            while self._bytes > _REUSABLE_BYTES:
                self._bytes -= self._tables.popitem(last=False)[1].nbytes
            self._tables[key] = table.clone()

    def restore(self, job: Job, cache: SequenceCache) -> None:
        """The longest known start of the prompt, short of the last token, whose logits are due."""
        wanted = np.array(job.prompt[:-1], np.int32)
        for (adapter, prompt), table in self._tables.items():
            if adapter != job.adapter:
                continue
            known = np.frombuffer(prompt, np.int32)[: len(wanted)]
            same = int(np.append(known == wanted[: len(known)], False).argmin())
            if same > cache.length:
                # Shared, but full: the cache moves to a table of its own before it writes.
                cache.table, cache.length = table[..., :same, :], same
