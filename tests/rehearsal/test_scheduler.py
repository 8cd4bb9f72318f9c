"""In-flight batching, and what one request does to the others in its batch."""

import queue
import threading
from contextlib import closing

import numpy as np
import pytest

from tritongen.rehearsal.executor import ExecutorLimits
from tritongen.rehearsal.scheduler import Scheduler
from tritongen.runtime.engine.producer import Job


class Recording:
    """A batching network that notes each batch's size. Its first pass waits for `go`."""

    def __init__(self):
        self.sizes, self.begun, self.go = [], threading.Event(), threading.Event()

    def context(self, job):
        return job

    def run_together(self, feeds):
        self.begun.set()
        self.go.wait(10)
        self.sizes += [len(feeds)] if feeds else []
        if any(feed.context.prompt == [9] for feed in feeds):
            raise RuntimeError("out of memory")
        return [np.tile(np.arange(10.0), (len(feed.tokens) or 1, 1)) for feed in feeds]


def outcomes(limits, first, *others, network=None):
    """`others` arrive together while `first` runs. Each gives its token count, or its error."""
    network, ends = network or Recording(), []
    with closing(Scheduler(network, limits)) as scheduler:

        def start(job):
            end = queue.SimpleQueue()
            scheduler.start(job, lambda e: getattr(e, "done", True) and end.put(e))
            return end

        ends = [start(first)]
        assert network.begun.wait(10)
        ends += map(start, others)
        network.go.set()
        results = [end.get(timeout=10) for end in ends]
        # The executor outlives every failure.
        assert start(Job([1], 1)).get(timeout=10).done
    return [str(r) if isinstance(r, Exception) else len(r.beams[0].tokens) for r in results]


def test_requests_join_the_running_batch_up_to_its_size():
    network = Recording()
    jobs = [Job([1], 4), Job([1], 2), Job([1], 2), Job([1], 1)]
    assert outcomes(ExecutorLimits(3), *jobs, network=network) == [4, 2, 2, 1]
    assert network.sizes == [1, 3, 3, 2, 1]


def test_the_sequences_of_a_request_wait_for_room_together_and_hold_up_the_queue():
    network = Recording()
    outcomes(ExecutorLimits(2), Job([1], 2), Job([1], 1, sequences=2), Job([1], 1), network=network)
    assert network.sizes == [1, 1, 2, 1, 1]


def test_more_sequences_than_the_batch_holds_is_a_failure_and_no_hang():
    running, blocked = outcomes(ExecutorLimits(2), Job([1], 3), Job([1], 1, sequences=3))
    assert running == 3
    assert "would block the queue for good" in blocked


WHISPER = ExecutorLimits(8, max_input_len=14, tokens_per_step=112)


def test_prompts_within_the_decoders_limit_fill_a_batch():
    assert outcomes(WHISPER, Job([1], 3), *[Job([1] * 14, 2)] * 8) == [3, *[2] * 8]


def test_a_long_decoder_prompt_fails_alone_while_the_step_has_room():
    running, long = outcomes(WHISPER, Job([1], 3), Job([1] * 49, 2))
    assert running == 3
    assert "Prompt length (49) exceeds maximum input length (14)" in long


def test_a_step_over_the_decoders_budget_ends_every_active_request():
    for outcome in outcomes(WHISPER, Job([1], 3), *[Job([1] * 49, 2)] * 3):
        assert "148 tokens in one step, and it was built for 112" in outcome


def test_mixed_beam_widths_end_every_active_request():
    beams = Job([1], 3, beam_width=2)
    assert outcomes(ExecutorLimits(4), beams, beams) == [3, 3]
    for outcome in outcomes(ExecutorLimits(4), beams, Job([1], 1)):
        assert "All active requests must have same beam width" in outcome


def test_on_pytorch_beams_with_log_probs_fail_once_they_share_a_batch():
    asks, plain = (Job([1], 3, beam_width=2, wants_log_probs=wanted) for wanted in (True, False))
    pytorch = ExecutorLimits(4, on_pytorch=True)
    assert outcomes(pytorch, asks) == [3]
    assert outcomes(pytorch, plain, plain) == outcomes(ExecutorLimits(4), asks, plain) == [3, 3]
    assert all("beams with log-probs" in outcome for outcome in outcomes(pytorch, asks, plain))


def test_a_failed_pass_ends_its_whole_batch():
    assert outcomes(ExecutorLimits(4), Job([1], 3), Job([9], 3)) == ["out of memory"] * 2


@pytest.mark.parametrize("on_pytorch", [False, True])
def test_only_on_pytorch_does_a_cancelled_request_end_while_it_waits(on_pytorch):
    network, ends = Recording(), queue.SimpleQueue()
    with closing(Scheduler(network, ExecutorLimits(1, on_pytorch=on_pytorch))) as scheduler:
        scheduler.start(Job([1], 5), lambda event: event.done and ends.put(event))
        scheduler.start(Job([1], 5), ends.put)()
        network.go.set()
        assert [ends.get(timeout=10).cancelled for _ in range(2)] == [on_pytorch, not on_pytorch]
