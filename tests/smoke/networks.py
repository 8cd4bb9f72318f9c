"""Real weights for the tests: at other precisions, with damaged caches, and memoised."""

import functools
import hashlib
import os

import numpy as np


@functools.cache
def real(source, revision, precision):
    import torch

    from tritongen.rehearsal.weights import Weights

    torch.set_num_threads(1)
    weights = Weights(source, revision)
    if precision == "bfloat16":
        weights.model.to(torch.bfloat16)
    if precision.startswith("int"):
        # "int8" has one scale a row, and "int4/64" one for every 64 weights.
        bits, _, group = precision[3:].partition("/")
        steps = 2 ** (int(bits) - 1) - 1
        for name, matrix in weights.model.named_parameters():
            if matrix.ndim == 2 and "embed" not in name and "shared" not in name:
                groups = matrix.data.reshape(-1, int(group or matrix.shape[1]))
                scale = groups.abs().amax(1, keepdim=True).clamp(min=1e-8) / steps
                matrix.data = ((groups / scale).round() * scale).reshape(matrix.shape)
    return weights


class Memoised:
    """A context that keeps logits in `folder`, by the very path that computed them.

    The prompt and the generated tokens are kept apart in the key, so that a prefix that is fed
    back takes the context phase, as it does on a real engine, and a damaged cache stays visible.
    """

    def __init__(self, folder, weights, job, damage):
        self.folder, self.weights, self.job, self.damage = folder, weights, job, damage
        source = b"" if job.encoder_input is None else job.encoder_input.tobytes()
        self.key = (weights, hashlib.sha256(source).digest(), job.prompt)
        self.steps = []
        self.context, self.done = None, 0

    def prefill(self):
        # Damage is done between steps, so the context phase is the healthy model's.
        key = (self.key, self.steps, self.steps and self.damage)
        file = self.folder / hashlib.sha256(repr(key).encode()).hexdigest()
        if not file.exists():
            draft = file.with_suffix(f".{os.getpid()}.npy")
            np.save(draft, self._compute())
            draft.replace(file)
        return np.load(file)

    def step(self, tokens, parents):
        self.steps.append((tuple(tokens), tuple(parents)))
        return self.prefill()

    def _compute(self):
        if self.context is None:
            self.context = real(*self.weights).context(self.job)
            logits = self.context.prefill()
        for tokens, parents in self.steps[self.done :]:
            if self.damage:
                DAMAGES[self.damage[0]](self.context, self.done, *self.damage[1:])
            logits = self.context.step(list(tokens), list(parents))
            self.done += 1
        return logits


def cut_cross_attention(context, step, length):
    """Known fault 3: after the first token, cross attention sees only the encoder's start."""
    if step == 0:
        context.encoded = context.encoded[:, :length]
        for layer in context.cache.cross_attention_cache.layers:
            layer.keys, layer.values = layer.keys[:, :, :length], layer.values[:, :, :length]


def zero_values(context, step, first, last, at_step):
    """Part of the self-attention cache is lost."""
    if step == at_step:
        for layer in context.cache.layers:
            layer.values = layer.values.clone()
            layer.values[:, :, first:last] = 0


def scale_keys(context, step, factor):
    """The prompt's keys are read back with a wrong quantisation scale."""
    if step == 0:
        for layer in context.cache.layers:
            layer.keys = layer.keys * factor


DAMAGES = {each.__name__: each for each in (cut_cross_attention, zero_values, scale_keys)}
