from dataclasses import replace

import numpy as np
import pytest

from tests.runtime.text_requests import SETTINGS, VOCABULARY, prepare
from tests.support.tokenizers import BOS, EOS, EOT, KINDS, VOCAB_SIZE
from tritongen.runtime import wordlists
from tritongen.runtime.inputs import PromptTooLong, RequestError
from tritongen.runtime.text.words import spellings_of
from tritongen.runtime.vocabulary import Vocabulary

HELLO = VOCABULARY.tokenizer.token_to_id("Hello")
ENCODER_DECODER = replace(
    SETTINGS, prefix_ids=[], suffix_ids=[EOS], decoder_start_ids=[EOS, BOS], refused={}
)


@pytest.mark.parametrize("text", ["Hello", "<s>Hello", "<s><s>Hello"])
def test_a_prompt_has_exactly_one_bos(text):
    assert prepare(text)["input_ids"].tolist() == [[BOS, HELLO]]


def test_a_tokenizer_that_adds_no_bos_gets_none():
    assert prepare(settings=replace(SETTINGS, prefix_ids=[]))["input_ids"].tolist() == [[HELLO]]


@pytest.mark.parametrize(
    ("fields", "end_id", "others"),
    [
        ({}, EOS, [(EOT,)]),
        ({"end_id": 77}, 77, [(EOS,), (EOT,)]),
        ({"end_id": 128009}, EOS, [(EOT,)]),
    ],
)
def test_generation_ends_at_every_end_token_and_at_the_clients(fields, end_id, others):
    tensors = prepare(**fields)
    assert tensors["end_id"].item() == end_id
    assert wordlists.unpack(tensors["stop_words_list"][0]) == others


def test_an_end_id_of_minus_one_ignores_every_end_token():
    tensors = prepare(end_id=-1)
    assert tensors["end_id"].item() == -1
    assert "stop_words_list" not in tensors


def test_only_what_the_request_uses_travels_to_the_engine():
    tensors = prepare(settings=replace(SETTINGS, end_ids=[EOS]), bad_words="", stop_words="")
    assert set(tensors) == {"input_ids", "input_lengths", "request_output_len", "end_id"}


def test_either_spelling_reaches_the_engine_under_its_own():
    tensors = prepare(random_seed=7, min_tokens=3)
    assert (tensors["seed"].item(), tensors["min_tokens"].item()) == (7, 3)
    assert "random_seed" not in tensors


@pytest.mark.parametrize(
    ("fields", "top_p", "draws_a_seed"),
    [
        ({}, None, False),
        ({"temperature": 0.0}, None, False),
        ({"temperature": 0.7}, 1, True),
        ({"temperature": 0.7, "top_p": 0.0, "top_k": 0}, 1, True),
        ({"temperature": 0.7, "top_k": 1}, None, False),
        ({"temperature": 0.7, "beam_width": 2}, None, False),
        ({"top_k": 5}, None, True),
        ({"top_p": 0.5}, 0.5, True),
        ({"top_p": 0.5, "temperature": 0.0}, 0.5, False),
    ],
)
def test_a_temperature_alone_samples_and_each_sample_has_a_fresh_seed(fields, top_p, draws_a_seed):
    first, second = prepare(**fields), prepare(**fields)
    assert (first["runtime_top_p"].item() if "runtime_top_p" in first else None) == top_p
    assert ("seed" in first and first["seed"] != second["seed"]) == draws_a_seed


def test_an_imported_deployment_can_keep_the_backends_meaning_of_a_temperature():
    as_before = replace(SETTINGS, samples_on_temperature=False)
    assert not {"runtime_top_p", "seed"} & prepare(settings=as_before, temperature=1.0).keys()


def test_a_sampler_without_seeds_is_sent_none_and_a_greedy_one_no_sample():
    seedless = replace(SETTINGS, refused={"seed": "it has none"})
    assert "seed" not in prepare(settings=seedless, temperature=1.0) | prepare(
        settings=seedless, seed=1
    )
    with pytest.raises(RequestError, match="seed cannot be honoured: it has none"):
        prepare(settings=seedless, temperature=1.0, random_seed=1)
    greedy = replace(SETTINGS, greedy_only="it speculates")
    prepare(settings=greedy, temperature=0.0)
    with pytest.raises(RequestError, match="it speculates"):
        prepare(settings=greedy, temperature=1.0)


def test_an_embedding_bias_touches_the_word_alone():
    bias = prepare(embedding_bias_words="Hello", embedding_bias_weights=2.0)["embedding_bias"][0]
    assert {VOCABULARY.decode([token]) for token in np.flatnonzero(bias)} == {"Hello", " Hello"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": ""}, "text_input is empty"),
        ({"text": b"\xff"}, "text_input is not valid UTF-8"),
        ({"stop_words": b"a\xff"}, "stop_words is not valid UTF-8"),
        ({"max_tokens": 0}, "max_tokens must be positive, not 0"),
        ({"text": "x" * 20}, r"Prompt length \(21\) exceeds maximum input length \(20\)"),
        ({"text": "x" * (2**19 + 1)}, r"Prompt length \(524289 bytes\) exceeds .* \(20\)"),
        ({"text": None}, "give either text_input or messages"),
        ({"messages": "[]"}, "give either text_input or messages"),
        ({"decoder_text_input": "a"}, "needs an encoder-decoder"),
        ({"logit_bias_ids": VOCAB_SIZE, "logit_bias_weights": 1.0}, "from 0 to 511, not 512"),
        ({"logit_bias_ids": -1, "logit_bias_weights": 1.0}, "from 0 to 511, not -1"),
        ({"logit_bias_ids": 1, "logit_bias_weights": float("nan")}, "must be numbers"),
        ({"logit_bias_ids": 1}, "as many logit_bias_weights"),
        ({"embedding_bias_words": "a"}, "as many embedding_bias_weights"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(fields, message):
    with pytest.raises(RequestError, match=message):
        prepare(**fields)


def test_an_encoder_decoder_gets_its_start_token_before_any_decoder_text():
    tensors = prepare("Hello</s>", ENCODER_DECODER, decoder_text_input="Hello")
    assert tensors["input_ids"].tolist() == [[HELLO, EOS]]
    assert tensors["decoder_input_ids"].tolist() == [[EOS, BOS, HELLO]]


def test_the_decoders_limit_counts_its_start_tokens_and_names_the_build_flag():
    prepare(settings=ENCODER_DECODER, decoder_text_input="Hello big")
    with pytest.raises(PromptTooLong, match=r"\(5\) exceeds .* \(4\).* --max_input_len"):
        prepare(settings=ENCODER_DECODER, decoder_text_input="Hello big world")


def test_a_logit_bias_adds_to_the_tokens_that_it_names():
    tensors = prepare(logit_bias_ids=[7, 9], logit_bias_weights=[-100.0, 2.0])
    [bias] = tensors["embedding_bias"]
    assert {token: bias[token] for token in np.flatnonzero(bias)} == {7: -100, 9: 2}


def test_an_engine_with_a_prompt_table_gets_an_extra_id_for_each_token():
    ids = prepare(settings=replace(SETTINGS, has_prompt_table_ids=True))["prompt_table_extra_ids"]
    assert (ids.tolist(), ids.dtype) == ([[0, 0]], np.uint64)


@pytest.mark.parametrize("kind", KINDS)
def test_a_word_is_spelt_with_and_without_its_leading_space(kind):
    vocabulary = Vocabulary(KINDS[kind]())
    spellings = spellings_of(["User", ""], vocabulary)["User"]
    assert {vocabulary.decode(ids) for ids in spellings} == {"User", " User"}


def test_a_word_that_the_vocabulary_lacks_is_not_spelt_as_the_unknown_token():
    assert spellings_of(["ж", ""], Vocabulary(KINDS["unigram"]())) == {"ж": [], "": []}


def test_word_lists_have_the_backends_layout():
    words = [(5, 7, 3), (9,), (4, 8)]
    table = wordlists.pack([words, []])
    assert table.tolist() == [[[5, 7, 3, 9, 4, 8], [3, 4, 6, -1, -1, -1]], [[0] * 6, [-1] * 6]]
    assert [wordlists.unpack(row) for row in table] == [words, []]
    assert wordlists.unpack(np.zeros((2, 0), np.int32)) == []


@pytest.mark.parametrize("offsets", [[2, 2, -1], [4, -1, -1], [-1, 2, -1], [0, -1, -1]])
def test_a_malformed_word_list_is_refused(offsets):
    with pytest.raises(RequestError, match="Invalid word list"):
        wordlists.unpack(np.array([[1, 2, 3], offsets]))
