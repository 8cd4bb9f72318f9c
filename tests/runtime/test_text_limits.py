"""What would stall the engine, leak in it or be ignored by it never leaves the entry models."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.runtime.text_requests import SETTINGS, prepare
from tritongen.runtime import error_codes
from tritongen.runtime.inputs import RequestError
from tritongen.runtime.text.limits import check_lora, check_request

KIND, GUIDE = "guided_decoding_guide_type", "guided_decoding_guide"
NAN = float("nan")


def words(count, length=0):
    return [f"w{n}".ljust(length, "x") for n in range(count)]


def schema(**keys):
    return {KIND: "json_schema", GUIDE: json.dumps(keys)}


@pytest.mark.parametrize(
    ("name", "edge", "beyond"),
    [
        ("top_p", 1.0, 1.01),
        ("top_p", -1.0, NAN),
        ("top_k", 0, -1),
        ("temperature", 0.0, -0.1),
        ("temperature", 100.0, float("inf")),
        ("repetition_penalty", 0.1, 0.0),
        ("length_penalty", 0.0, -1.0),
        ("presence_penalty", -2.0, NAN),
        ("frequency_penalty", -2.0, NAN),
        ("min_tokens", 0, -1),
        ("min_length", 0, -1),
        ("beam_width", 1, 0),
        ("num_return_sequences", 1, 0),
        ("num_return_sequences", 256, 257),
    ],
)
def test_a_value_is_taken_up_to_the_executors_limit(name, edge, beyond):
    prepare(**{name: edge})
    with pytest.raises(RequestError, match=f"^{name} must"):
        prepare(**{name: beyond})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"num_return_sequences": 129, "rows": 2}, "at most 256 over a request's prompts, not 258"),
        ({"num_return_sequences": 3, "beam_width": 2}, "must not exceed beam_width"),
        ({"beam_width": 3}, "larger than configured max beam width 2"),
        ({"bad_words": "x" * 4097}, "bad_words: 4097 bytes in one word"),
        ({"stop_words": words(4097)}, "4097 different words, and a request takes at most 4096"),
        ({"stop_words": words(40, 1000), "bad_words": words(40, 999)}, "79960 bytes"),
        ({"stop_words": words(1100), "rows": 60}, "66000 entries"),
        ({"stop_words": words(10, 1000), "rows": 30}, "300000 bytes of words"),
        ({"logit_bias_ids": 1, "logit_bias_weights": 1.0, "rows": 257}, "at most 256 prompts"),
        ({"text": "x" * 2**18, "rows": 3}, "send it in parts"),
    ],
)
def test_a_refusal_gives_the_limit(fields, message):
    with pytest.raises(RequestError, match=message):
        prepare(**fields)


def test_word_lists_far_above_real_use_are_taken():
    assert prepare(stop_words=words(4096))["stop_words_list"].shape[:2] == (1, 2)
    assert prepare(stop_words=words(20), rows=256)["stop_words_list"].shape[:2] == (256, 2)


@pytest.mark.parametrize("fields", [{"stream": True}, {"rows": 2}, {"num_return_sequences": 2}])
def test_several_responses_need_decoupled_mode(fields):
    prepare(**fields)
    with pytest.raises(RequestError, match="decoupled"):
        prepare(settings=replace(SETTINGS, decoupled=False), **fields)


def test_beams_are_one_response():
    tensors = prepare(
        settings=replace(SETTINGS, decoupled=False), beam_width=2, num_return_sequences=2
    )
    assert len(tensors["input_ids"]) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {KIND: "json"},
        schema(type="object"),
    ],
)
def test_a_sound_guide_is_refused_only_where_it_is_not_enforced(fields):
    prepare(**fields)
    with pytest.raises(RequestError, match="cannot be enforced: it is off"):
        prepare(settings=replace(SETTINGS, refused={GUIDE: "it is off"}), **fields)


def test_an_empty_guide_is_no_guide():
    off = replace(SETTINGS, refused={GUIDE: "it is off"})
    assert "input_ids" in prepare(settings=off, **{KIND: "", GUIDE: ""})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({GUIDE: "{}"}, "guide_type must be one of json, json_schema, regex, ebnf_grammar, not ''"),
        ({KIND: "JSON"}, "not 'JSON'"),
        ({KIND: "json", "beam_width": 2}, "beam search"),
        ({KIND: "json", "end_id": -1}, "end_id of -1"),
        ({KIND: "regex"}, "missing or empty"),
        ({KIND: "json", "min_tokens": 2}, "min_tokens"),
        ({KIND: "json_schema", GUIDE: " " * 2**18}, "262144 bytes"),
    ],
)
def test_a_guide_that_the_backend_would_ignore_or_throw_on_is_refused(fields, message):
    with pytest.raises(RequestError, match=message):
        prepare(**fields)


@pytest.mark.parametrize(
    ("name", "nothing", "something"),
    [
        ("return_context_logits", False, True),
        ("bad_words", "", "a"),
        ("repetition_penalty", 1.0, 1.1),
        ("min_length", 1, 2),
        ("prompt_vocab_size", 0, 8),
    ],
)
def test_an_input_that_cannot_be_honoured_is_taken_if_it_asks_for_nothing(name, nothing, something):
    lacking = replace(SETTINGS, refused={name: "it is absent"})
    prepare(settings=lacking, **{name: nothing})
    with pytest.raises(RequestError, match=f"{name} cannot be honoured: it is absent"):
        prepare(settings=lacking, **{name: something})


def test_an_adapter_must_be_one_of_the_deployments():
    settings = replace(SETTINGS, adapters=["legal"])
    for name in ("", "legal"):
        prepare(settings=settings, adapter=name)
    with pytest.raises(RequestError, match=r"no adapter 'medical'\. This deployment has legal"):
        prepare(settings=settings, adapter="medical")


def test_only_a_known_code_is_split_from_an_error():
    tagged = error_codes.join("no [room]", error_codes.QUEUE_FULL)
    assert error_codes.split(tagged) == ("no [room]", "queue_full")
    assert error_codes.split("no [room]") == ("no [room]", None)


def test_a_batch_has_one_beam_width():
    def batch(*widths):
        return {"max_tokens": np.array([[1], [1]]), "beam_width": np.array([widths]).T}

    check_request(batch(2, 2), SETTINGS)
    with pytest.raises(RequestError, match="the same beam_width"):
        check_request(batch(1, 2), SETTINGS)


def test_an_adapters_weights_come_with_its_config():
    for whole in ({"lora_task_id"}, {"lora_task_id", "lora_weights", "lora_config"}):
        check_lora(whole)
    for half in ("lora_weights", "lora_config"):
        with pytest.raises(RequestError, match="sent together"):
            check_lora({"lora_task_id", half})
