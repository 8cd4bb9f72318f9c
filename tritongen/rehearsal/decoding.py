"""Generating one token at a time, by sampling or by beam search."""

from collections.abc import Iterator

import numpy as np

from tritongen.rehearsal.network import Context
from tritongen.rehearsal.sampling import choose, log_probabilities, stops
from tritongen.runtime.engine.producer import Beam, Job, Progress


def sample(job: Job, context: Context, sequence: int, normalize: bool) -> Iterator[Progress]:
    # Without a seed the backend uses 0: the same request gives the same text.
    random = np.random.default_rng([job.seed or 0, sequence])
    beam = Beam()
    logits = context.prefill()
    prompt_logits = logits if job.wants_context_logits else None
    while True:
        scores = log_probabilities(job, logits[-1], beam.tokens)
        token, normalized = choose(job, scores, random)
        if token != job.end_id:
            beam.tokens.append(token)
            beam.log_probs.append(normalized if normalize else float(scores[token]))
            if job.wants_generation_logits:
                beam.logits.append(logits[-1])
        done = token == job.end_id or stops(job, beam.tokens)
        yield Progress([beam], done, sequence, prompt_logits)
        if done:
            return
        logits = context.step([token], [0])


def search(job: Job, context: Context) -> Iterator[Progress]:
    width = job.beam_width
    returned = job.sequences if job.sequences > 1 else width
    logits = context.prefill()
    prompt_logits = logits if job.wants_context_logits else None
    logits = logits[-1:]
    live, totals = [Beam()], [0.0]
    finished: list[tuple[float, Beam]] = []

    def ranked(total: float, beam: Beam) -> tuple[float, Beam]:
        return total / max(len(beam.tokens), 1) ** job.length_penalty, beam

    while True:
        scores = np.stack([log_probabilities(job, logits[i], b.tokens) for i, b in enumerate(live)])
        candidates = scores + np.array(totals)[:, np.newaxis]
        previous, live, totals, parents = live, [], [], []
        # Twice the width, so that enough candidates go on when some of them end here.
        for rank, flat in enumerate(np.argsort(-candidates, axis=None)[: 2 * width]):
            parent, token = divmod(int(flat), scores.shape[1])
            total, beam = float(candidates[parent, token]), previous[parent]
            if token != job.end_id:
                beam = Beam(
                    [*beam.tokens, token],
                    [*beam.log_probs, float(scores[parent, token])],
                    [*beam.logits, logits[parent]] if job.wants_generation_logits else [],
                )
            if token == job.end_id or stops(job, beam.tokens):
                if rank < width:
                    finished.append(ranked(total, beam))
            elif len(live) < width:
                live.append(beam)
                totals.append(total)
                parents.append(parent)
        done = len(finished) >= width or not live
        pool = finished if done else finished + list(map(ranked, totals, live))
        best = [beam for _, beam in sorted(pool, key=lambda entry: -entry[0])[:returned]]
        yield Progress(best, done, 0, prompt_logits)
        if done:
            return
        logits = context.step([beam.tokens[-1] for beam in live], parents)
