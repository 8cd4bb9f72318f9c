"""The adapter to `tensorrt_llm.LLM`, against a double. None of this has run on TensorRT-LLM."""

import queue
import sys
from copy import deepcopy

import numpy as np
import pytest

from tests.support.double import tensorrt_llm
from tests.support.double.tensorrt_llm import sampling_params
from tritongen.runtime.engine.contract import Contract
from tritongen.runtime.engine.llm_api import LlmProducer, needs_cpp_sampler
from tritongen.runtime.engine.producer import Guide, Job

CROSS_CACHE = {"kv_cache_config": {"cross_kv_cache_fraction": 0.5}}


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt_llm", tensorrt_llm)
    monkeypatch.setitem(sys.modules, "tensorrt_llm.sampling_params", sampling_params)
    started = []

    def start(version, arguments, **contract):
        monkeypatch.setattr(tensorrt_llm, "__version__", version)
        started.append(LlmProducer(arguments, Contract({}, True, False, 99, 9, 99, 4, **contract)))
        return started[-1]

    yield start
    for producer in started:
        producer.close()


@pytest.fixture(params=["1.2.1", "1.3.0"])
def producer(request, start):
    return start(request.param, {"model": "weights", "guided_decoding_backend": "xgrammar"})


def run(producer, cancel=False, **options):
    job = Job(**{"prompt": [1, 10, 11, 12], "max_tokens": 9, "end_id": 2, **options})
    arrivals, events = queue.SimpleQueue(), []
    stop = producer.start(job, lambda event: arrivals.put(deepcopy(event)))
    if cancel:
        stop()
    while sum(event.done for event in events) < job.responders:
        event = arrivals.get(timeout=10)
        if isinstance(event, Exception):
            raise event
        events.append(event)
    return events


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [10, 11, 12]),
        ({"end_id": None, "max_tokens": 5}, [10, 11, 12, 10, 11]),
        ({"stop_words": [(10, 11)]}, [10, 11]),
        ({"bad_words": [(11, 12)]}, [10, 11, 13]),
    ],
)
def test_tokens_follow_the_backends_contract_on_either_sampler(producer, options, expected):
    assert run(producer, **options)[-1].beams[0].tokens == expected


@pytest.mark.parametrize("streaming", [True, False])
def test_progress_is_reported_at_each_token_even_for_a_whole_reply(producer, streaming):
    events = run(producer, streaming=streaming)
    assert [event.beams[0].tokens for event in events] == [[10], [10, 11], *[[10, 11, 12]] * 2]


def test_each_token_has_its_log_prob(producer):
    assert run(producer, wants_log_probs=True)[-1].beams[0].log_probs == [-0.25] * 3


@pytest.mark.parametrize(
    ("options", "greedy"),
    [({"temperature": 0.7}, True), ({"top_k": 5}, False), ({"top_p": 1}, False)],
)
def test_it_samples_exactly_when_the_engine_backend_would(producer, options, greedy):
    run(producer, **options)
    assert producer._llm.requests[-1].greedy == greedy


def test_several_sequences_report_each_token_once(producer):
    events = run(producer, sequences=2, top_k=5, streaming=True)
    for index in range(2):
        assert [len(e.beams[0].tokens) for e in events if e.sequence == index] == [1, 2, 3, 3]


def test_beams_come_together(producer):
    producer._llm.max_beam_width = 2
    [event] = run(producer, beam_width=2)
    assert [beam.tokens for beam in event.beams] == [[10, 11, 12]] * 2


def test_a_job_that_is_cancelled_at_once_is_aborted(producer):
    *_, event = run(producer, cancel=True, end_id=None, max_tokens=10**6)
    assert len(event.beams[0].tokens) < 10**3


def test_the_librarys_refusal_reaches_the_client_and_the_next_job_runs(producer):
    with pytest.raises(ValueError, match="multiple returns"):
        run(producer, sequences=2)
    assert run(producer)[-1].done


@pytest.mark.parametrize(
    ("guide", "expected"),
    [
        (Guide("json"), {"json_object": True}),
        (Guide("json_schema", "{}"), {"json": "{}"}),
        (Guide("regex", "a+"), {"regex": "a+"}),
        (Guide("ebnf_grammar", 'root ::= "a"'), {"grammar": 'root ::= "a"'}),
    ],
)
def test_each_kind_of_guide_reaches_its_field(producer, guide, expected):
    run(producer, guide=guide)
    sent = producer._llm.requests[-1].guided_decoding
    assert sent == sampling_params.GuidedDecodingParams(**expected)


@pytest.mark.parametrize("max_tokens", [1, 2])
def test_barts_forced_token_is_neither_returned_nor_counted(start, max_tokens):
    producer = start("1.3.0", {"model": "bart", **CROSS_CACHE}, decoder_prompt=[2, 0])
    options = {"prompt": [2, 0], "encoder_input": np.array([0, 20, 21, 22, 2])}
    [beam] = run(producer, **options, max_tokens=max_tokens, wants_log_probs=True)[-1].beams
    assert producer._llm.inputs == [0, 20, 21, 22, 2]
    assert (beam.tokens, beam.log_probs) == ([20, 21][:max_tokens], [-0.25] * max_tokens)


def test_whisper_gets_a_waveform_and_a_text_prompt_and_can_say_no_speech(start):
    names = ["<|startoftranscript|>", "<|en|>", "<|de|>"]
    arguments = {"model": "whisper", **CROSS_CACHE}
    producer = start("1.3.0", arguments, decoder_prompt=[50], control_tokens=names)
    *_, event = run(producer, prompt=[50, 52], encoder_input=np.zeros(160, np.float32))
    assert producer._llm.inputs["prompt"] == "<|startoftranscript|><|de|>"
    assert event.beams[0].tokens == [tensorrt_llm.NO_SPEECH]


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.2.0rc6", True),
        ("1.2.1", True),
        ("1.3.0rc24", True),
        ("1.3.0rc26", False),
        ("1.4.0rc1", False),
    ],
)
def test_the_cpp_sampler_is_asked_for_while_it_exists(version, expected):
    assert needs_cpp_sampler(version) == expected
