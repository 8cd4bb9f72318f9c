"""Our adapter against the real `LLM`, `SamplingParams`, proxy and results."""

import numpy as np
import pytest

from tests.support.double.jobs import Submitted
from tests.support.waiting import until
from tritongen.runtime.engine.producer import Guide
from tritongen.runtime.inputs import EngineError, EngineUnavailable, RequestError


@pytest.fixture
def llm(load):
    return load({"max_batch_size": "2", "max_num_tokens": "64"})


def still_serves(llm):
    job = Submitted(llm.producer)
    llm.worker.respond(llm.worker.receive(), [7], finish="LENGTH")
    return job.events()[-1].beams[0].tokens == [7]


def test_a_stream_is_read_with_its_log_probs_and_without_the_end_token(llm):
    from tensorrt_llm.executor.result import Logprob

    job = Submitted(llm.producer, wants_log_probs=True)
    request = llm.worker.receive()
    assert (request.prompt_token_ids, request.streaming) == ([1, 10, 11, 12], True)
    assert request.sampling_params._greedy_decoding
    for tokens, finish in (([5], "NOT_FINISHED"), ([6, 7], "NOT_FINISHED"), ([2], "END_ID")):
        log_probs = [[{token: Logprob(-token / 8)} for token in tokens]]
        llm.worker.respond(request, tokens, finish=finish, log_probs=log_probs)
    [beam] = job.events()[-1].beams
    assert (beam.tokens, beam.log_probs) == ([5, 6, 7], [-0.625, -0.75, -0.875])


def test_words_bias_guide_and_sampling_reach_the_worker(llm):
    job = Submitted(
        llm.producer,
        stop_words=[(5, 6)],
        bad_words=[(8,), (9, 9)],
        bias=np.arange(3, dtype=np.float32),
        guide=Guide("regex", "a+"),
        top_p=0.5,
        seed=7,
    )
    request = llm.worker.receive()
    sent = request.sampling_params
    assert (sent._get_stop_words(), sent._get_bad_words()) == ([[5, 6]], [[8], [9, 9]])
    assert (sent.embedding_bias.tolist(), sent.guided_decoding.regex) == ([0, 1, 2], "a+")
    assert (sent._greedy_decoding, sent.seed) == (False, 7)
    llm.worker.respond(request, [4, 5, 6], finish="STOP_WORDS")
    assert job.events()[-1].beams[0].tokens == [4, 5, 6]


def test_beams_come_together(load):
    llm = load({"max_beam_width": "2"})
    job = Submitted(llm.producer, beam_width=2)
    llm.worker.respond(llm.worker.receive(), [5, 6], [7], finish="LENGTH")
    assert [beam.tokens for beam in job.events()[-1].beams] == [[5, 6], [7]]


def test_a_cancelled_job_ends_though_the_worker_never_answers(llm):
    job = Submitted(llm.producer)
    request = llm.worker.receive()
    job.cancel()
    assert job.events()[-1].cancelled
    cancellation = llm.worker.receive()
    assert (type(cancellation).__name__, cancellation.id) == ("CancellingRequest", request.id)
    assert still_serves(llm)


def test_jobs_that_are_cancelled_while_they_wait_leave_nothing_in_the_proxy(llm):
    active = [(Submitted(llm.producer), llm.worker.receive()) for _ in range(2)]
    waiting = [Submitted(llm.producer) for _ in range(30)]
    until(lambda: len(llm.producer._running) == 32)
    for job in waiting:
        job.cancel()
        assert job.events()[-1].cancelled
    for job, request in active:
        llm.worker.respond(request, [7], finish="LENGTH")
        job.events()
    assert still_serves(llm)
    until(lambda: not llm.worker.proxy._results)


def test_a_failed_job_of_several_sequences_does_not_shut_the_llm_down(llm):
    job = Submitted(llm.producer, sequences=2, top_k=5, seed=7)
    requests = [llm.worker.receive() for _ in range(2)]
    assert [request.sampling_params.seed for request in requests] == [7, 8]
    for request in requests:
        llm.worker.fail(request, "CUDA out of memory")
    with pytest.raises(EngineError, match="out of memory"):
        job.events()
    assert still_serves(llm)


@pytest.mark.parametrize("finish", ["CANCELLED", "TIMED_OUT"])
def test_a_reply_that_upstream_cuts_short_is_an_error(llm, finish):
    job = Submitted(llm.producer)
    llm.worker.respond(llm.worker.receive(), [5], finish=finish)
    with pytest.raises(EngineError, match="before it was complete"):
        job.events()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"prompt": [5] * 65}, "max_num_tokens"), ({"top_p": 2.0}, "top_p")],
)
def test_what_upstream_refuses_is_the_clients_fault(llm, options, message):
    with pytest.raises(RequestError, match=message):
        Submitted(llm.producer, **options).events()
    assert still_serves(llm)


def test_after_the_worker_has_died_open_jobs_fail(load):
    llm = load()
    open_job = Submitted(llm.producer)
    llm.worker.receive()
    llm.worker.die()
    with pytest.raises(RuntimeError, match="the worker has died"):
        Submitted(llm.producer).events()
    for job in (Submitted(llm.producer), open_job):
        with pytest.raises(EngineUnavailable):
            job.events()
