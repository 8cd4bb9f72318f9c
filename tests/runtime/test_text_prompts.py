from dataclasses import replace

import numpy as np
import pytest

from tests.support.tokenizers import BOS, EOS, EOT, KINDS, VOCAB_SIZE
from tritongen.runtime import wordlists
from tritongen.runtime.inputs import RequestError
from tritongen.runtime.text.prompts import PromptBuilder
from tritongen.runtime.text.settings import TextSettings
from tritongen.runtime.text.words import WordEncoder
from tritongen.runtime.vocabulary import Vocabulary

SETTINGS = TextSettings(
    vocab_size=VOCAB_SIZE,
    longest_prompt=20,
    longest_token=8,
    max_seq_len=40,
    prefix_ids=[BOS],
    suffix_ids=[],
    end_ids=[EOS, EOT],
    decoder_start_ids=[],
    longest_decoder_prompt=4,
    engine_spellings=["seed", "min_tokens"],
    returns_several_sequences=False,
    decoupled=True,
)
VOCABULARY = Vocabulary(KINDS["byte_level"]())
HELLO = VOCABULARY.tokenizer.token_to_id("Hello")


def prepare(text="Hello", settings=SETTINGS, **fields):
    request = {}
    for name, value in {"text_input": text, "max_tokens": 5, **fields}.items():
        values = value if isinstance(value, list) else [value]
        values = [v.encode() if isinstance(v, str) else v for v in values]
        request[name] = np.array([values], object if isinstance(values[0], bytes) else None)
    builder = PromptBuilder(VOCABULARY, settings)
    (ids,) = builder.tokenize(builder.texts(request))
    return builder.tensors([builder.prompt(request, 0, ids)], request)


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
    assert set(tensors) == {"input_ids", "input_lengths", "end_id"}


def test_either_spelling_reaches_the_engine_under_its_own():
    tensors = prepare(random_seed=7, min_tokens=3)
    assert (tensors["seed"].item(), tensors["min_tokens"].item()) == (7, 3)
    assert "random_seed" not in tensors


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
        ({"text": "x" * 161}, r"Prompt length \(161 characters\)"),
        ({"bad_words": "x" * 2000}, "bad_words takes at most"),
        ({"num_return_sequences": 2}, "needs TensorRT-LLM 0.14"),
        ({"num_return_sequences": 10**6}, "at most 256"),
        ({"embedding_bias_words": "a"}, "as many embedding_bias_weights"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(fields, message):
    with pytest.raises(RequestError, match=message):
        prepare(**fields)


def test_an_encoder_decoder_gets_its_start_token_before_any_decoder_text():
    settings = replace(SETTINGS, prefix_ids=[], suffix_ids=[EOS], decoder_start_ids=[EOS, BOS])
    tensors = prepare("Hello</s>", settings, decoder_text_input="Hello")
    assert tensors["input_ids"].tolist() == [[HELLO, EOS]]
    assert tensors["decoder_input_ids"].tolist() == [[EOS, BOS, HELLO]]


@pytest.mark.parametrize("kind", KINDS)
def test_a_word_is_spelt_with_and_without_its_leading_space(kind):
    vocabulary = Vocabulary(KINDS[kind]())
    spellings = WordEncoder(vocabulary).encode(["User", ""], "stop_words")
    assert {vocabulary.decode(ids) for ids in spellings} == {"User", " User"}


def test_a_word_that_the_vocabulary_lacks_is_not_spelt_as_the_unknown_token():
    assert WordEncoder(Vocabulary(KINDS["unigram"]())).encode(["ж"], "bad_words") == []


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
