"""The adapter to `tensorrt_llm.LLM`, against a double."""

import asyncio
import sys

import numpy as np
import pytest

from tests.support.double import tensorrt_llm
from tests.support.double.jobs import Submitted
from tests.support.double.tensorrt_llm import llmapi, sampling_params
from tests.support.double.tensorrt_llm.llmapi import llm_utils
from tests.support.waiting import until
from tritongen.runtime.engine.contract import Contract
from tritongen.runtime.engine.llm_api import LlmProducer, needs_cpp_sampler
from tritongen.runtime.engine.producer import Guide
from tritongen.runtime.inputs import EngineError, EngineUnavailable, RequestError

MODEL = {"model": "weights", "max_batch_size": 4}
ENDLESS = {"end_id": None, "max_tokens": 10**6}
CROSS_CACHE = {"kv_cache_config": {"cross_kv_cache_fraction": 0.5}}


@pytest.fixture
def start(monkeypatch):
    for module in (tensorrt_llm, sampling_params, llmapi, llm_utils):
        monkeypatch.setitem(sys.modules, module.__name__.partition(".double.")[2], module)
    started = []

    def start(version, arguments, **contract):
        monkeypatch.setattr(tensorrt_llm, "__version__", version)
        started.append(LlmProducer(arguments, Contract({}, True, False, 99, 9, 99, 4, **contract)))
        return started[-1]

    yield start
    for producer in started:
        producer.close()


@pytest.fixture(params=["1.2.1", "1.3.0rc29"])
def producer(request, start):
    return start(request.param, {**MODEL, "guided_decoding_backend": "xgrammar"})


def run(producer, **options):
    return Submitted(producer, **options).events()


def running(producer, sequences=1):
    """An endless job, once all its sequences are active."""
    submitted = Submitted(producer, **ENDLESS, sequences=sequences, top_k=5)
    until(lambda: len(producer._llm.active) == sequences)
    return submitted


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


def test_responses_that_have_piled_up_are_reported_together(producer, monkeypatch):
    async def all_but_the_last_at_once(result):
        for _ in range(3):
            result._step(result.outputs[0])
            yield result
        await asyncio.sleep(0.001)
        result._step(result.outputs[0])
        result.finished = True
        yield result

    monkeypatch.setattr(tensorrt_llm._Result, "__aiter__", all_but_the_last_at_once)
    events = run(producer, streaming=True)
    assert [(len(event.beams[0].tokens), event.done) for event in events] == [(3, False), (3, True)]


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


def test_each_sequence_has_the_next_seed_and_may_be_greedy(producer):
    run(producer, sequences=3, seed=2**64 - 2)
    assert [request.seed for request in producer._llm.requests] == [2**64 - 2, 2**64 - 1, 0]


def test_a_job_that_is_cancelled_at_once_ends_and_leaves_nothing_running(producer):
    submitted = Submitted(producer, **ENDLESS)
    submitted.cancel()
    assert submitted.events()[-1].cancelled
    assert producer._llm.active == []


def test_jobs_that_are_cancelled_while_they_wait_end_and_never_reach_the_library(producer):
    full = running(producer, sequences=4)
    waiting = [Submitted(producer) for _ in range(30)]
    patient = waiting.pop()
    until(lambda: len(producer._running) == 34)
    for each in waiting:
        each.cancel()
        [event] = each.events()
        assert event.cancelled
    full.cancel()
    assert patient.events()[-1].beams[0].tokens == [10, 11, 12]
    assert (len(producer._llm.requests), producer._llm.unanswered) == (5, [])


def test_a_job_ends_even_if_it_is_cancelled_in_the_librarys_own_queue(producer):
    producer._llm.max_batch_size = 1
    running(producer)
    waiting = Submitted(producer)
    until(lambda: producer._llm.waiting)
    waiting.cancel()
    assert waiting.events()[-1].cancelled


@pytest.mark.parametrize(
    ("message", "kind"),
    [("CUDA out of memory", EngineError), ("Guided decoding error: bad regex", RequestError)],
)
def test_a_failed_job_of_several_sequences_says_whose_fault_it_is_and_the_next_runs(
    producer, message, kind
):
    failing = running(producer, sequences=3)
    for result in [*producer._llm.active]:
        result.error = message
    with pytest.raises(kind, match=message):
        failing.events()
    assert run(producer)[-1].done


@pytest.mark.parametrize("reason", ["cancelled", "timeout"])
def test_a_reply_that_the_library_cuts_short_is_an_error(producer, reason):
    submitted = running(producer)
    producer._llm.active[0].ends_as = reason
    with pytest.raises(EngineError, match=reason):
        submitted.events()


def test_once_the_library_has_shut_down_every_open_job_fails(producer):
    open_job = running(producer)
    producer._llm.shut_down = True
    for submitted in (Submitted(producer), open_job):
        with pytest.raises(EngineUnavailable):
            submitted.events()


def test_speculation_goes_through_the_update_function_and_keeps_the_default_sampler(start):
    producer = start("1.2.1", {**MODEL, "speculative_config": {"decoding_type": "NGram"}})
    assert not producer._llm.cpp_sampler


def test_each_adapter_keeps_a_number_of_its_own(start, tmp_path):
    adapters = {"sql": str(tmp_path), "chat": str(tmp_path)}
    producer, sent = start("1.2.1", {**MODEL, "lora_config": {}}, adapters=adapters), []
    for name in ("chat", "", "sql", "chat"):
        run(producer, adapter=name)
        sent.append(getattr(producer._llm.lora_request, "lora_int_id", None))
    assert sent == [2, None, 1, 2]
    with pytest.raises(ValueError, match="would ignore the adapters"):
        start("1.2.1", MODEL, adapters=adapters)
    with pytest.raises(ValueError, match="does not exist"):
        start("1.2.1", {**MODEL, "lora_config": {}}, adapters={"sql": str(tmp_path / "gone")})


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
    producer = start("1.3.0rc29", {"model": "bart", **CROSS_CACHE}, decoder_prompt=[2, 0])
    options = {"prompt": [2, 0], "encoder_input": np.array([0, 20, 21, 22, 2])}
    [beam] = run(producer, **options, max_tokens=max_tokens, wants_log_probs=True)[-1].beams
    assert producer._llm.inputs == [0, 20, 21, 22, 2]
    assert (beam.tokens, beam.log_probs) == ([20, 21][:max_tokens], [-0.25] * max_tokens)


def test_whisper_gets_a_waveform_and_a_text_prompt_and_can_say_no_speech(start):
    names = ["<|startoftranscript|>", "<|en|>", "<|de|>"]
    arguments = {"model": "whisper", **CROSS_CACHE}
    producer = start("1.3.0rc29", arguments, decoder_prompt=[50], control_tokens=names)
    *_, event = run(producer, prompt=[50, 52], encoder_input=np.zeros(160, np.float32))
    assert producer._llm.inputs["prompt"] == "<|startoftranscript|><|de|>"
    assert event.beams[0].tokens == [tensorrt_llm.NO_SPEECH]


def test_whisper_does_not_load_where_its_suppressed_tokens_cannot_be_cleared(start, monkeypatch):
    monkeypatch.setattr(tensorrt_llm.LLM, "__init__", lambda self, **arguments: None)
    with pytest.raises(RuntimeError, match="transcribe noise as words"):
        start("1.4.0rc1", {"model": "whisper"}, decoder_prompt=[50], control_tokens=["<|en|>"])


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
