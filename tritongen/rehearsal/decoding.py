"""Generating one token at a time, by sampling or by beam search."""

import numpy as np

from tritongen.rehearsal.guides import Constraint
from tritongen.rehearsal.network import Context, Feed
from tritongen.rehearsal.sampling import Scorer, best_first, choose
from tritongen.runtime.engine.producer import Beam, Job, Progress
from tritongen.runtime.inputs import Array


class Decoding:
    """One sequence or set of beams. The network turns `feed` into the logits for `advance`."""

    def __init__(self, job: Job, context: Context) -> None:
        self.feed = Feed(context)
        self._job = job
        self._scorer = Scorer(job)
        self._prompt_logits: Array | None = None

    def prepare(self) -> None:
        """Called before each forward pass. An exception from here ends the whole batch."""

    def advance(self, logits: Array) -> Progress:
        if not self.feed.tokens:
            self._prompt_logits = logits if self._job.wants_context_logits else None
            logits = logits[-1:]
        return self._extend(logits)

    def _extend(self, logits: Array) -> Progress:
        raise NotImplementedError


class Sampling(Decoding):
    def __init__(
        self,
        job: Job,
        context: Context,
        sequence: int = 0,
        normalize: bool = False,
        constraint: Constraint | None = None,
    ) -> None:
        super().__init__(job, context)
        self._sequence = sequence
        self._normalize = normalize
        self._constraint = constraint
        self._allowed: Array | None = None
        self._random = np.random.default_rng(job.seed_of(sequence))
        self._beam = Beam()

    def prepare(self) -> None:
        if self._constraint:
            self._allowed = self._constraint.allowed_after(self.feed.tokens)

    def _extend(self, logits: Array) -> Progress:
        job, beam = self._job, self._beam
        scores = self._scorer.log_probabilities(logits[0], beam.tokens, self._allowed)
        token, normalized = choose(job, scores, self._random)
        done = token == job.end_id
        if not done:
            beam.tokens.append(token)
            beam.log_probs.append(normalized if self._normalize else float(scores[token]))
            if job.wants_generation_logits:
                beam.logits.append(logits[0])
            done = self._scorer.stops(beam.tokens)
        self.feed = Feed(self.feed.context, [token], [0])
        return Progress([beam], done, self._sequence, self._prompt_logits)


class BeamSearch(Decoding):
    def __init__(self, job: Job, context: Context) -> None:
        super().__init__(job, context)
        self._live = [(0.0, Beam())]
        """Each with the sum of its log-probabilities, as in `_finished`."""
        self._finished: list[tuple[float, Beam]] = []

    def _extend(self, logits: Array) -> Progress:
        job, width, previous = self._job, self._job.beam_width, self._live
        score = self._scorer.log_probabilities
        scores = np.stack([score(logits[i], beam.tokens) for i, (_, beam) in enumerate(previous)])
        candidates = (scores + np.array([[total] for total, _ in previous])).ravel()
        self._live, parents = [], []
        # Twice the width, so that enough candidates go on when some of them end here.
        for rank, flat in enumerate(best_first(candidates, 2 * width)):
            parent, token = divmod(int(flat), scores.shape[1])
            total, beam = float(candidates[flat]), previous[parent][1]
            if token != job.end_id:
                beam = Beam(
                    [*beam.tokens, token],
                    [*beam.log_probs, float(scores[parent, token])],
                    [*beam.logits, logits[parent]] if job.wants_generation_logits else [],
                )
            if token == job.end_id or self._scorer.stops(beam.tokens):
                if rank < width:
                    self._finished.append((total, beam))
            elif len(self._live) < width:
                self._live.append((total, beam))
                parents.append(parent)
        done = len(self._finished) >= width or not self._live
        pool = sorted(
            self._finished + ([] if done else self._live),
            key=lambda entry: -entry[0] / max(len(entry[1].tokens), 1) ** job.length_penalty,
        )
        best = [beam for _, beam in pool[: job.sequences if job.sequences > 1 else width]]
        self.feed = Feed(self.feed.context, [beam.tokens[-1] for _, beam in self._live], parents)
        return Progress(best, done, 0, self._prompt_logits)
