"""The judgements that need no server."""

import json
import math

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.engines import SHARED, needs_shared
from tests.support.triton import LLAMA, T5, rendered
from tritongen.smoke.analysis import divergence, symptoms, transcripts
from tritongen.smoke.analysis.tokens import Token
from tritongen.smoke.clients import endpoint
from tritongen.smoke.clients.triton_configs import from_config
from tritongen.triton import pbtxt


@pytest.mark.parametrize("text", ["", " \n\t", "<|eot_id|><|eot_id|>", "<s> </s>", "\u200b<pad>"])
def test_text_without_words_is_blank(text):
    assert symptoms.is_blank(text)


@pytest.mark.parametrize(
    "text",
    [
        " Paris.\n\n\n\n\n\n\n\n\n\n\n\n",
        "Title\n==================\n| --- | --- |",
        "It costs 1000000000000 dollars, and a < b > c.",
        "The limit cut this character: \ufffd",
        " the capital of the Republic, and" * 4,
        "<p>你好，世界</p>",  # noqa: RUF001
    ],
)
def test_what_healthy_small_models_write_is_no_garbage(text):
    assert symptoms.garbage(text) is None


@pytest.mark.parametrize(
    "text",
    [
        "Left the Station at 7-7-7-7-7-7-7.",
        " Paris" + "enden" * 6 + "en",
        "Thank you. Thank you. Thank you. Thank",
        "a\ufffdb",
        "Yes</s></s>",
        "Yes!!!!!!!!!!!! And so",
        "####################",
        "的的的的的的的的的的的",
        "0000000000000000",
    ],
)
def test_loops_and_corruption_are_garbage(text):
    assert symptoms.garbage(text)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(min_size=1).filter(lambda text: not symptoms.is_blank(text)), st.text("ab .\n"))
def test_an_echo_is_taken_off_whatever_the_prompt(prompt, answer):
    prompt = f"{prompt}:"
    assert symptoms.after_echo(f"<s> {prompt}{answer}", prompt) == answer


def test_a_reply_that_quotes_its_prompt_later_is_no_echo():
    assert symptoms.after_echo(" Paris. The capital is", "The capital is") is None


@pytest.mark.parametrize(
    ("said", "heard", "rate"),
    [
        ("The train leaves at seven.", " the train leaves at 7", 0),
        ("It's well-known", "Its well known!", 0),
        ("one two three four", "one two four", 0.25),
        ("今天天气", "今天天氣。", 0.25),
        ("anything", "", 1),
    ],
)
def test_the_error_rate_ignores_spelling_conventions(said, heard, rate):
    assert transcripts.error_rate(said, heard) == rate


@pytest.mark.parametrize(
    ("heard", "missing"), [("a b c", 5), ("a b c d e f g h", 0), ("a b e f g h", 0), ("x y z", 0)]
)
def test_only_a_right_start_without_its_end_is_cut_short(heard, missing):
    assert transcripts.missing_tail("a b c d e f g h", heard) == missing


@pytest.mark.parametrize(
    ("one", "other", "weight"),
    [
        (0.45, 0.48, 0),
        (0.05, 0.04, 0),
        (0.9, 0.4, divergence.CLEAR),
        (0.99, 0.01, divergence.FAULT),
    ],
)
def test_a_divergence_counts_by_how_sure_the_two_runs_were(one, other, weight):
    moved = divergence.shift(Token(1, math.log(one)), Token(2, math.log(other)))
    assert divergence.weight_of_shift(moved) == weight


@pytest.mark.parametrize(
    ("given_url", "url"),
    [
        ("localhost:8000", "http://localhost:8000"),
        (" HTTPS://localhost/a/b/ ", "https://localhost/a/b"),
        ("localhost:8000/v2/models/ensemble/generate", "http://localhost:8000"),
        ("[::1]:8000/v2/", "http://[::1]:8000"),
    ],
)
def test_urls_are_taken_as_people_type_them(given_url, url):
    assert endpoint.parse(given_url).url == url


def test_a_secret_is_hidden_however_it_is_quoted_and_a_short_value_spoils_no_reply():
    where = endpoint.parse("localhost", ['Authorization: Bearer to"ken/123', "X-Try: 25"])
    for form in ('to"ken/123', json.dumps('to"ken/123'), "to%22ken%2F123", "to&quot;ken/123"):
        assert "123" not in where.hide(f"denied: {form}")
    assert where.hide("try 25") == "try <hidden>"
    assert where.hide(" 25, 26", generated=True) == " 25, 26"


@needs_shared
def test_the_entry_models_of_real_repositories_are_recognised_and_can_be_driven():
    found = set()
    for path in (SHARED / "samples/repos").glob("*/*/config.pbtxt"):
        try:
            config = pbtxt.parse(path.read_text())
        except pbtxt.ConfigSyntaxError:
            continue  # An unfilled template.
        as_json = MessageToDict(config, preserving_proto_field_name=True)
        model = from_config(path.parent.name, as_json)
        if model.kind:
            assert model.unknown_requirements == []
            found.add((model.name, model.kind))
    assert {name for name, kind in found if kind == "text"} == {"ensemble", "tensorrt_llm_bls"}
    assert ("whisper", "speech") in found


def test_another_language_or_a_list_of_names_is_not_taken_for_random_tokens():
    german = "Die Stadt hat eine neue Schule, einen großen Park und eine alte Kirche am Fluss."
    names = "iPhone, iPad and the other things that are sold in the shops of McDonald by the sea"
    assert not symptoms.end_in_random_tokens([german, german])
    assert not symptoms.end_in_random_tokens([names, names])


@pytest.mark.parametrize(("hf_model", "expected"), [(T5, True), (LLAMA, False)])
@pytest.mark.parametrize("options", [{}, {"runtime": "pytorch", "trtllm": "1.3.0rc25"}])
def test_an_encoder_is_recognised_on_both_runtimes(tmp_path, hf_model, options, expected):
    path = rendered(tmp_path / "repository", hf_model, **options) / "tensorrt_llm/config.pbtxt"
    config = MessageToDict(pbtxt.parse(path.read_text()), preserving_proto_field_name=True)
    assert from_config("tensorrt_llm", config).has_encoder == expected
