"""From logits to the next token: penalties, banned words, top-k and top-p."""

from collections import Counter

import numpy as np

from tritongen.runtime.engine.producer import Job
from tritongen.runtime.inputs import Array, RequestError
from tritongen.runtime.wordlists import ends_with


class Scorer:
    """Applies what one job asks to be done to the logits, and says when it stops."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._bad_tokens = np.array([word[0] for word in job.bad_words if len(word) == 1], int)
        self._bad_phrases = [word for word in job.bad_words if len(word) > 1]

    def stops(self, tokens: list[int]) -> bool:
        job = self._job
        history = job.prompt + tokens if job.stop_words else tokens
        return len(tokens) >= job.max_tokens or any(ends_with(history, w) for w in job.stop_words)

    def log_probabilities(
        self, logits: Array, tokens: list[int], allowed: Array | None = None
    ) -> Array:
        """Of each next token. `allowed` is a guide's mask."""
        job = self._job
        scores = logits.astype(np.float32)
        history = job.prompt + tokens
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
        due = [word[-1] for word in self._bad_phrases if ends_with(history, word[:-1])]
        # The end token counts towards the minimum, so the default of 1 lets it come first.
        if job.end_id is not None and len(tokens) + 1 < job.min_tokens:
            due.append(job.end_id)
        banned = np.append(self._bad_tokens, np.array(due, int))
        scores[banned[(banned >= 0) & (banned < len(scores))]] = -np.inf
        if allowed is not None:
            # The model's vocabulary may be padded beyond the tokenizer's.
            scores[len(allowed) :] = -np.inf
            scores[: len(allowed)][~allowed[: len(scores)]] = -np.inf
        if (top := scores.max()) == -np.inf:
            raise RequestError("the guide, the bad words and min_tokens leave no token to generate")
        scores -= top
        scores -= np.log(np.exp(scores).sum())
        return scores


def best_first(scores: Array, count: int) -> Array:
    """The indices of the `count` highest scores, or with 0 of all."""
    if not 0 < count < len(scores):
        return np.argsort(-scores, kind="stable")
    best = np.sort(np.argpartition(-scores, count)[:count])
    ordered: Array = best[np.argsort(-scores[best], kind="stable")]
    return ordered


def choose(job: Job, scores: Array, random: np.random.Generator) -> tuple[int, float]:
    """A token, and its log-probability among the candidates alone."""
    if job.greedy:
        return int(scores.argmax()), 0.0
    candidates = best_first(scores, job.top_k)
    weights = np.exp(scores[candidates].astype(np.float64))
    if job.top_p:
        weights = weights[: np.searchsorted(weights.cumsum(), job.top_p * weights.sum()) + 1]
    weights /= weights.sum()
    index = random.choice(len(weights), p=weights)
    return int(candidates[index]), float(np.log(weights[index]))
