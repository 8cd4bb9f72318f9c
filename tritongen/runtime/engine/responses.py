"""A job's progress, as the tensors that the `tensorrtllm` backend sends."""

import threading
import time

import numpy as np

from ..inputs import Array, Tensors, batch_size, column, padded, scalar
from ..sampling_limits import METRIC_FLAGS
from .contract import Contract
from .producer import Job, Progress

_FILLERS = {
    "cum_log_probs": (1, 1),
    "output_log_probs": (1, 1, 1),
    "context_logits": (1, 1, 1),
    "generation_logits": (1, 1, 1, 1),
}
# Clients that ask for performance metrics expect them all. There are no blocks or drafts to count.
_UNUSED_FEATURES = {
    "kv_cache_alloc_new_blocks": column([0]),
    "kv_cache_reused_blocks": column([0]),
    "kv_cache_alloc_total_blocks": column([0]),
    "total_accepted_draft_tokens": column([0]),
    "total_draft_tokens": column([0]),
    "acceptance_rate": column([0], np.float32),
}
_NOT_YET = column([0], np.int64)


class Responder:
    """`all_metrics` adds the backend's other performance metrics to the two that every runtime
    sends: `arrival_time_ns`, which a row's sequences share, and `last_token_time_ns`, which is 0
    until a sequence's last response.
    """

    def __init__(
        self, job: Job, request: Tensors, row: int, contract: Contract, all_metrics: bool = True
    ) -> None:
        self._job = job
        self._contract = contract
        self._sent = [0] * job.responders
        excluded = scalar(request, "exclude_input_in_output", row, not contract.echoes)
        self._echo = [] if excluded or job.streaming else job.prompt
        self._counts_output = scalar(request, "return_num_output_tokens", row)
        self._times = any(scalar(request, flag, row) for flag in METRIC_FLAGS)
        self._awaits_first_token = self._times and all_metrics
        self._constant: Tensors = {}
        if contract.sends_fillers:
            self._constant = {name: np.zeros(s, np.float32) for name, s in _FILLERS.items()}
        if contract.filler_spans_prompt:
            self._constant["output_log_probs"] = np.zeros((1, 1, len(job.prompt)), np.float32)
        if contract.sends_fillers or batch_size(request) > 1:
            self._constant["batch_index"] = column([row])
        if scalar(request, "return_num_input_tokens", row):
            # The decoder's tokens, also where there is an encoder.
            self._constant["num_input_tokens"] = column([len(job.prompt)])
        if self._times:
            self._constant |= {"arrival_time_ns": _CLOCK.now(), "last_token_time_ns": _NOT_YET}
            if all_metrics:
                self._constant |= {"first_scheduled_time_ns": _CLOCK.now(), **_UNUSED_FEATURES}

    def tensors(self, progress: Progress) -> Tensors | None:
        """None while there is nothing to send."""
        job, beams = self._job, progress.beams
        if self._awaits_first_token:
            self._awaits_first_token = False
            self._constant["first_token_time_ns"] = _CLOCK.now()
        if not (job.streaming or progress.done):
            return None
        # One beam streams what is new. Several repeat everything, since earlier tokens can change.
        start = self._sent[progress.sequence] if job.beam_width == 1 else 0
        self._sent[progress.sequence] = len(beams[0].tokens)
        rows = [self._echo + beam.tokens[start:] for beam in beams]
        tensors = {
            **self._constant,
            "output_ids": padded(rows, -1)[np.newaxis],
            "sequence_length": np.array([list(map(len, rows))], np.int32),
        }
        if self._times and progress.done and not progress.cancelled:
            tensors["last_token_time_ns"] = _CLOCK.now()
        if job.responders > 1 or self._contract.always_sends_sequence_index:
            tensors["sequence_index"] = column([progress.sequence])
        if self._counts_output:
            tensors["num_output_tokens"] = column([sum(map(len, rows))])
        if job.wants_log_probs:
            log_probs = [beam.log_probs for beam in beams]
            tensors["cum_log_probs"] = np.array([list(map(sum, log_probs))], np.float32)
            tensors["output_log_probs"] = padded(log_probs, -1, np.float32)[np.newaxis]
        if job.wants_context_logits or job.wants_generation_logits:
            tensors |= self._logits(progress, start)
        return tensors

    def _logits(self, progress: Progress, start: int) -> Tensors:
        dtype, tensors = self._contract.logits_dtype, {}
        if progress.context_logits is not None and not start:
            tensors["context_logits"] = progress.context_logits[np.newaxis].astype(dtype)
        if self._job.wants_generation_logits:
            steps = [beam.logits[start:] for beam in progress.beams]
            shape = (1, len(steps), max(map(len, steps)), self._contract.vocab_size)
            table = tensors["generation_logits"] = np.zeros(shape, dtype)
            for beam, logits in enumerate(steps):
                for step, values in enumerate(logits):
                    table[0, beam, step, : len(values)] = values[: shape[-1]]
        return tensors


class _Clock:
    """Never gives the same time twice, however coarse the system's clock is."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = 0

    def now(self) -> Array:
        with self._lock:
            self._last = max(self._last + 1, time.monotonic_ns())
            return column([self._last], np.int64)


_CLOCK = _Clock()
