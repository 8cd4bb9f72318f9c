"""From logits to the next token: penalties, banned words, top-k and top-p."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tritongen.runtime.engine.producer import Job
from tritongen.runtime.inputs import Array
from tritongen.runtime.wordlists import ends_with


def stops(job: Job, tokens: list[int]) -> bool:
    history = job.prompt + tokens if job.stop_words else tokens
    return len(tokens) >= job.max_tokens or any(ends_with(history, w) for w in job.stop_words)


def log_probabilities(job: Job, logits: Array, tokens: Sequence[int]) -> Array:
    """Of each next token, after everything that the job asks to be done to the logits."""
    scores = logits.astype(np.float32)
    history = [*job.prompt, *tokens]
    if job.bias is not None:
        scores[: len(job.bias)] += job.bias[: len(scores)]
    if job.temperature > 0:
        scores /= job.temperature
    if job.repetition_penalty != 1 or job.presence_penalty or job.frequency_penalty:
        seen, counts = map(np.array, zip(*Counter(history).items(), strict=True))
        scores[seen] *= np.where(
            scores[seen] > 0, 1 / job.repetition_penalty, job.repetition_penalty
        )
        scores[seen] -= job.presence_penalty + job.frequency_penalty * counts
    banned = [word[-1] for word in job.bad_words if ends_with(history, word[:-1])]
    # The end token counts towards the minimum, so the default of 1 lets it come first.
    if job.end_id is not None and len(tokens) + 1 < job.min_tokens:
        banned.append(job.end_id)
    scores[[token for token in banned if 0 <= token < len(scores)]] = -np.inf
    scores -= scores.max()
    scores -= np.log(np.exp(scores).sum())
    return scores


def choose(job: Job, scores: Array, random: np.random.Generator) -> tuple[int, float]:
    """A token, and its log-probability among the candidates alone."""
    if job.greedy:
        return int(scores.argmax()), 0.0
    candidates = np.argsort(-scores, kind="stable")[: job.top_k or None]
    weights = np.exp(scores[candidates].astype(np.float64))
    if job.top_p:
        weights = weights[: np.searchsorted(weights.cumsum(), job.top_p * weights.sum()) + 1]
    weights /= weights.sum()
    index = random.choice(len(weights), p=weights)
    return int(candidates[index]), float(np.log(weights[index]))
