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
        ("num_return_sequences", 8, 9),
    ],
)
def test_a_value_is_taken_up_to_the_executors_limit(name, edge, beyond):
    prepare(**{name: edge})
    with pytest.raises(RequestError, match=f"^{name} must"):
        prepare(**{name: beyond})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"num_return_sequences": 9}, "at most 8, not 9: that is the engine's max_batch_size"),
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
        {KIND: "regex", GUIDE: r"(yes|no)\\b [(?=]\d{1,3}"},
        {KIND: "ebnf_grammar", GUIDE: 'root ::= "(a\\""{1,2} | b-c  # or d\nb-c ::= [\\]x]+'},
        schema(),
        schema(
            type="object",
            properties={"type": {"$ref": "#/$defs/A"}, "next": {"anyOf": [{"$ref": "#"}, True]}},
            required=["type"],
            additionalProperties=False,
            **{"$defs": {"A": {"type": ["string", "null"], "pattern": "^a+$"}}},
        ),
        schema(properties={"not": {"maxLength": 3}}, uniqueItems=False, allOf=[True]),
    ],
)
def test_a_sound_guide_is_refused_only_where_it_is_not_enforced(fields):
    prepare(**fields)
    with pytest.raises(RequestError, match="cannot be enforced: it is off"):
        prepare(settings=replace(SETTINGS, guides_not_enforced="it is off"), **fields)


def test_an_empty_guide_is_no_guide():
    off = replace(SETTINGS, guides_not_enforced="it is off")
    assert "input_ids" in prepare(settings=off, **{KIND: "", GUIDE: ""})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({GUIDE: "{}"}, "guide_type must be one of json, json_schema, regex, ebnf_grammar, not ''"),
        ({KIND: "JSON"}, "not 'JSON'"),
        ({KIND: "json", "beam_width": 2}, "beam search"),
        ({KIND: "json", "end_id": -1}, "end_id of -1"),
        ({KIND: "regex"}, "missing or empty"),
        ({KIND: "regex", GUIDE: "(a"}, "not a valid regex"),
        ({KIND: "regex", GUIDE: r"(a)\1"}, "no backreferences"),
        ({KIND: "ebnf_grammar", GUIDE: 'start ::= "a"'}, "no rule named root"),
        ({KIND: "json_schema", GUIDE: "{"}, "not a valid json_schema"),
        ({KIND: "json_schema", GUIDE: "[]"}, "must be a JSON object"),
        ({KIND: "json_schema", GUIDE: "[" * 10**5}, "not a valid json_schema"),
        ({KIND: "json_schema", GUIDE: " " * 2**18}, "262144 bytes"),
        (schema(properties={"a": {"type": "str"}}), "'str' is not a JSON type"),
        (schema(properties=["a"]), "properties cannot be"),
        (schema(items={"$ref": "#/$defs/B"}), "names no part"),
        (schema(anyOf=[{"minimum": 2, "maximum": 1}]), "leaves no value"),
        (schema(enum=[]), "enum cannot be"),
        (schema(**{"not": {"const": 1}}), "does not enforce not"),
        (schema(items={"multipleOf": 5}), "does not enforce multipleOf"),
        (schema(contains={"const": 1}), "does not enforce contains"),
        (schema(uniqueItems=True), "does not enforce uniqueItems"),
        (schema(allOf=[{"minimum": 1}, {"maximum": 2}]), "does not enforce allOf"),
        (schema(pattern="^a+$", maxLength=3), "maxLength beside a pattern"),
        (schema(required=["a"]), "required 'a', which is not among"),
        (schema(pattern="^(?!x)a$"), "lookaround"),
        (schema(pattern="a{,3}"), "not begin a count"),
        (schema(const=NAN), "NaN is not JSON"),
        (schema(required=[1]), "required cannot be"),
        (schema(properties={"a": False}), "nothing can match"),
        (schema(type="integer", minimum=1.5), "minimum cannot be 1.5"),
        (schema(maxItems=-1), "maxItems cannot be -1"),
        (schema(exclusiveMinimum=3, maximum=3), "leaves no value"),
        (schema(**{"$ref": "#"}), "refers only to itself"),
        ({KIND: "ebnf_grammar", GUIDE: "root ::= a"}, "no rule named a"),
        ({KIND: "ebnf_grammar", GUIDE: 'root ::= "a'}, "not closed"),
        ({KIND: "ebnf_grammar", GUIDE: 'root ::= ("a"'}, "not closed"),
        ({KIND: "ebnf_grammar", GUIDE: 'root ::= "a"\nroot ::= "b"'}, "twice"),
    ],
)
def test_a_guide_that_the_backend_would_ignore_or_throw_on_is_refused(fields, message):
    with pytest.raises(RequestError, match=message):
        prepare(**fields)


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
