"""The backend's tensor rules, from a request's tensors to each response's."""

import queue
from dataclasses import replace

import numpy as np
import pytest

from tritongen.rehearsal.executor import ExecutorLimits
from tritongen.rehearsal.scheduler import Scheduler
from tritongen.runtime import wordlists
from tritongen.runtime.engine.contract import WAVEFORM, Contract
from tritongen.runtime.engine.jobs import known_inputs, read_jobs
from tritongen.runtime.engine.producer import Beam, Progress
from tritongen.runtime.engine.responses import Responder
from tritongen.runtime.inputs import RequestError, beams_of

CONTRACT = Contract(
    inputs={},
    decoupled=True,
    echoes=False,
    vocab_size=10,
    longest_prompt=6,
    max_seq_len=12,
    max_batch_size=4,
    max_beam_width=3,
)

WHISPER_ON_PYTORCH = {
    "inputs": {WAVEFORM: "float32"},
    "longest_encoder_input": 2,
    "decoder_prompt": [7],
    "control_tokens": ["<|start|>", "<|en|>"],
}
SILENCE = {WAVEFORM: np.zeros((1, 320), np.float32)}


class Counting:
    """After n comes n + 1, and less probably n + 2."""

    def __init__(self, last=None):
        self.last = last

    def context(self, job):
        return Counting(job.prompt[-1])

    def prefill(self):
        return self.step([self.last], [0])

    def step(self, tokens, parents):
        logits = np.zeros((len(tokens), 10), np.float32)
        for beam, token in enumerate(tokens):
            logits[beam, [(token + 1) % 10, (token + 2) % 10]] = 5, 4
        return logits


def tensors_of(**fields):
    fields = {"input_ids": [1, 2], "request_output_len": 4, **fields}
    return {n: v if isinstance(v, np.ndarray) else np.array([v]) for n, v in fields.items()}


def respond(contract=CONTRACT, normalize=False, **fields):
    request, responses, events = tensors_of(**fields), [], queue.SimpleQueue()
    scheduler = Scheduler(Counting(), ExecutorLimits(contract.max_batch_size), normalize)
    for row, job in enumerate(read_jobs(request, contract)):
        responder = Responder(job, request, row, contract)
        scheduler.start(job, lambda p, r=responder: events.put((r.tensors(p), p.done)))
        remaining = job.responders
        while remaining:
            tensors, done = events.get(timeout=10)
            responses += [tensors] if tensors else []
            remaining -= done
    scheduler.close()
    return responses


def tokens(contract=CONTRACT, **fields):
    return [beams_of(response) for response in respond(contract, **fields)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [[[3, 4, 5, 6]]]),
        ({"exclude_input_in_output": False}, [[[1, 2, 3, 4, 5, 6]]]),
        ({"end_id": 5}, [[[3, 4]]]),
        ({"end_id": 3}, [[[]]]),
        ({"end_id": 3, "min_length": 2}, [[[4, 5, 6, 7]]]),
        ({"end_id": 5, "streaming": True}, [[[3]], [[4]], [[]]]),
        ({"stop_words_list": wordlists.pack([[(4, 5), (9,)]])}, [[[3, 4, 5]]]),
        ({"bad_words_list": wordlists.pack([[(3, 4), (7,)]])}, [[[3, 5, 6, 8]]]),
        ({"embedding_bias": np.eye(10)[:1] * 9}, [[[0, 0, 0, 0]]]),
        ({"request_output_len": 99}, [[[3, 4, 5, 6, 7, 8, 9, 0, 1, 2]]]),
        ({"temperature": 50.0}, [[[3, 4, 5, 6]]]),
        ({"input_ids": [4, 2], "presence_penalty": 2.0}, [[[3, 5, 6, 7]]]),
        ({"input_ids": [4, 2], "repetition_penalty": 2.0}, [[[3, 5, 6, 7]]]),
        ({"input_ids": [4, 4, 2], "frequency_penalty": 0.6}, [[[3, 5, 6, 7]]]),
        ({"beam_width": 2, "end_id": 4}, [[[3], []]]),
    ],
    ids=str,
)
def test_generation_follows_the_backends_rules(fields, expected):
    assert tokens(**fields) == expected


def test_sampling_is_fixed_by_the_seed_which_defaults_to_zero():
    options = {"runtime_top_k": 2, "request_output_len": 10}
    runs = [str(tokens(**options, seed=seed)) for seed in range(8)]
    assert str(tokens(**options)) == runs[0] == str(tokens(**options, random_seed=0))
    assert len(set(runs)) > 4


@pytest.mark.parametrize(
    ("options", "steps"), [({"runtime_top_k": 2}, {1, 2}), ({"runtime_top_p": 0.5}, {1})]
)
def test_top_k_and_top_p_bound_the_candidates(options, steps):
    [[ids]] = tokens(**options, request_output_len=10)
    assert {(b - a) % 10 for a, b in zip([2, *ids], ids, strict=False)} == steps


def test_greedy_log_probs_are_zero_only_when_normalised():
    [real], [flat] = (respond(normalize=n, return_log_probs=True) for n in (False, True))
    expected = 5 - np.log(np.exp(5) + np.exp(4) + 8)
    assert real["output_log_probs"] == pytest.approx(np.full((1, 1, 4), expected), abs=1e-5)
    assert real["cum_log_probs"].item() == pytest.approx(4 * expected, abs=1e-4)
    assert not flat["output_log_probs"].any()


def test_shorter_beams_are_padded_and_streamed_beams_repeat_everything():
    assert respond(beam_width=2, end_id=4)[0]["output_ids"].tolist() == [[[3], [-1]]]
    assert [len(beams[0]) for beams in tokens(beam_width=2, streaming=True)] == [1, 2, 3, 4]


def test_the_rows_of_a_batch_are_unpadded_and_tagged():
    responses = respond(
        input_ids=np.array([[1, 2], [6, 0]]),
        input_lengths=np.array([2, 1]),
        request_output_len=np.array([1, 2]),
    )
    assert [(r["batch_index"].item(), beams_of(r)) for r in responses] == [
        (0, [[3]]),
        (1, [[7, 8]]),
    ]


def test_only_early_releases_send_zeros_for_what_was_not_asked_for():
    assert set(respond()[0]) == {"output_ids", "sequence_length"}
    assert respond(replace(CONTRACT, sends_fillers=True))[0]["context_logits"].item() == 0


def test_the_filler_log_probs_of_the_oldest_release_are_as_long_as_the_prompt():
    early = replace(CONTRACT, sends_fillers=True)
    assert respond(early)[0]["output_log_probs"].shape == (1, 1, 1)
    oldest = replace(early, filler_spans_prompt=True)
    assert respond(oldest)[0]["output_log_probs"].shape == (1, 1, 2)


@pytest.mark.parametrize("first", [True, False])
def test_the_first_row_decides_whether_a_batch_streams(first):
    request = tensors_of(
        input_ids=np.ones((2, 2), int),
        request_output_len=np.array([1, 1]),
        streaming=np.array([first, not first]),
    )
    assert [job.streaming for job in read_jobs(request, CONTRACT)] == [first, first]


def test_an_encoder_decoder_counts_the_decoders_prompt_as_its_input():
    contract = replace(CONTRACT, longest_encoder_input=4)
    [response] = respond(contract, decoder_input_ids=[5, 6, 7], return_num_input_tokens=True)
    assert response["num_input_tokens"].item() == 3


def test_whisper_on_pytorch_takes_a_waveform_and_control_tokens():
    contract = replace(CONTRACT, **WHISPER_ON_PYTORCH)
    [job] = read_jobs(tensors_of(**SILENCE, decoder_input_ids=[7, 8]), contract)
    assert (job.prompt, job.encoder_input.shape) == ([7, 8], (320,))


def test_each_returned_sequence_has_its_own_response():
    responses = respond(num_return_sequences=3, runtime_top_k=2)
    assert [response["sequence_index"].item() for response in responses] == [0, 1, 2]


def test_an_encoder_decoder_starts_from_the_pad_id_unless_it_is_given_a_prompt():
    contract = replace(CONTRACT, longest_encoder_input=4)
    assert tokens(contract, pad_id=0) == [[[1, 2, 3, 4]]]
    assert tokens(contract, pad_id=0, decoder_input_ids=[5]) == [[[6, 7, 8, 9]]]


@pytest.mark.parametrize(
    ("changes", "fields", "message"),
    [
        ({}, {"input_ids": [1] * 7}, r"Prompt length \(7\) exceeds maximum input length \(6\)"),
        ({}, {"input_ids": []}, "must not be empty"),
        ({}, {"input_ids": [10]}, "Token ID out of range"),
        ({}, {"request_output_len": 0}, "must be positive"),
        ({}, {"end_id": [1, 2]}, "Invalid size for tensor end_id"),
        ({}, {"beam_width": 4}, "larger than configured max beam width 3"),
        ({}, {"runtime_top_p": 1.5}, "at most 1"),
        ({}, {"temperature": float("nan")}, "temperature"),
        ({}, {"len_penalty": -1.0}, "len_penalty must not be negative"),
        ({}, {"num_return_sequences": 5}, r"\(5\) exceeds the batch size \(4\).*block the queue"),
        ({"decoupled": False}, {"num_return_sequences": 2}, "stream that never ends"),
        ({}, {"guided_decoding_guide_type": [b"regex"]}, "needs.* guided_decoding_guide"),
        ({}, {"guided_decoding_guide_type": [b"json"], "beam_width": 2}, "beam"),
        ({}, {"guided_decoding_guide": [b"a+"]}, "guided_decoding_guide_type"),
        (WHISPER_ON_PYTORCH, {WAVEFORM: np.zeros((1, 321))}, r"Encoder length \(321\)"),
        (WHISPER_ON_PYTORCH, {**SILENCE, "decoder_input_ids": [8, 7]}, r"the tokens \[7\]"),
        (WHISPER_ON_PYTORCH, {**SILENCE, "decoder_input_ids": [7, 3]}, "control tokens only"),
        (
            {"longest_encoder_input": 4, "decoder_prompt": [2, 0]},
            {"decoder_input_ids": [2, 0, 5]},
            r"must be the tokens \[2, 0\]$",
        ),
        ({"fixed_beam_width": True}, {}, "differs from the max beam width 3"),
        ({"decoupled": False}, {"streaming": True}, "Streaming is only supported"),
        ({"decoupled": False}, {"input_ids": np.ones((2, 2), int)}, "Batch size > 1 requires"),
        ({"refused": {"lora_task_id": "no LoRA"}}, {"lora_task_id": 0}, "honoured: no LoRA"),
        ({"longest_encoder_input": 1}, {}, r"Encoder length \(2\) exceeds"),
        ({"n_mels": 80}, {"encoder_input_features": np.zeros((1, 80, 3000))}, r"\[even, 80\]"),
    ],
)
def test_requests_that_the_backend_refuses_are_refused(changes, fields, message):
    with pytest.raises(RequestError, match=message):
        read_jobs(tensors_of(**fields), replace(CONTRACT, **changes))


def test_a_refused_switch_that_is_off_is_no_request_for_it():
    contract = replace(CONTRACT, refused={"return_context_logits": "not gathered"})
    assert tokens(contract, return_context_logits=False) == [[[3, 4, 5, 6]]]


def test_unknown_inputs_are_ignored_and_dtypes_are_reinterpreted():
    tensors = {"seed": np.array([1]), "runtime_top_k": np.array([1], np.float32)}
    known = known_inputs(tensors, replace(CONTRACT, inputs={"runtime_top_k": "int32"}))
    assert {name: array.item() for name, array in known.items()} == {"runtime_top_k": 0x3F800000}


def test_a_rows_sequences_share_an_arrival_time_and_each_ends_with_a_last_token_time():
    fields = {"return_perf_metrics": True, "streaming": True, "num_return_sequences": 2}
    responses = respond(**fields)
    [arrival] = {response["arrival_time_ns"].item() for response in responses}
    assert arrival != respond(**fields)[0]["arrival_time_ns"]
    for index in range(2):
        own = [each for each in responses if each["sequence_index"] == index]
        *running, last = (response["last_token_time_ns"].item() for response in own)
        assert running == [0, 0, 0]
        assert last > arrival


@pytest.mark.parametrize("all_metrics", [False, True])
def test_a_stopped_sequence_has_no_last_token_time(all_metrics):
    request = tensors_of(return_perf_metrics=True)
    responder = Responder(*read_jobs(request, CONTRACT), request, 0, CONTRACT, all_metrics)
    response = responder.tensors(Progress([Beam()], done=True, cancelled=True))
    assert response["last_token_time_ns"] == 0
    assert ("kv_cache_reused_blocks" in response) == all_metrics


def test_an_adapter_is_chosen_by_a_name_that_the_model_has():
    def adapter_of(name):
        request = known_inputs({"adapter": np.array([[name]], object)}, contract)
        return read_jobs(tensors_of(**request), contract)[0].adapter

    contract = replace(CONTRACT, adapters={"sql": "/adapters/sql"})
    assert (adapter_of(b"sql"), adapter_of(b"")) == ("sql", "")
    with pytest.raises(RequestError, match="no adapter 'SQL': this model has sql"):
        adapter_of(b"SQL")


def test_a_model_that_cannot_sample_refuses_to():
    contract = replace(CONTRACT, greedy_only="MTP is greedy")
    assert tokens(contract, runtime_top_k=1) == [[[3, 4, 5, 6]]]
    with pytest.raises(RequestError, match="MTP is greedy"):
        tokens(contract, runtime_top_k=2)


@pytest.mark.parametrize(
    ("name", "neutral", "asking"),
    [
        ("repetition_penalty", 1.0, 1.1),
        ("presence_penalty", 0.0, 1.0),
        ("min_tokens", 1, 2),
        ("bad_words_list", wordlists.pack([[]]), wordlists.pack([[(0,)]])),
        ("embedding_bias", np.zeros((1, 10)), np.eye(1, 10)),
    ],
)
def test_an_input_that_cannot_be_honoured_is_refused_unless_it_asks_for_nothing(
    name, neutral, asking
):
    contract = replace(CONTRACT, refused={name: "speculation"})
    assert tokens(contract, **{name: neutral}) == [[[3, 4, 5, 6]]]
    with pytest.raises(RequestError, match=f"{name} cannot be honoured: speculation"):
        tokens(contract, **{name: asking})


def test_a_seed_that_cannot_be_honoured_is_refused_only_with_sampling():
    contract = replace(CONTRACT, refused={"seed": "speculation"})
    assert tokens(contract, seed=1) == [[[3, 4, 5, 6]]]
    assert tokens(contract, runtime_top_k=2)
    with pytest.raises(RequestError, match="seed cannot be honoured"):
        tokens(contract, seed=1, runtime_top_k=2)
