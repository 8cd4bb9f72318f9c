import random

import pytest

from tests.support.tokenizers import BOS, EOS, EOT, KINDS, VOCAB_SIZE
from tritongen.runtime.text.stop_words import StopWords
from tritongen.runtime.text.stream import TextStream
from tritongen.runtime.vocabulary import Vocabulary

FRAGMENTS = [
    "Hello",
    "world",
    "User",
    ":",
    " ",
    " ",
    "   ",
    "\n",
    "你好",
    "世界",
    "🙂",
    "🎉",
    "é",
    "a",
]


@pytest.fixture(params=KINDS)
def vocabulary(request):
    return Vocabulary(KINDS[request.param]())


def stream_of(vocabulary, words=(), opens_text=False):
    return TextStream(vocabulary, StopWords(words, vocabulary.hidden_names), opens_text)


def streamed(vocabulary, ids, rng, *options):
    stream, deltas, at = stream_of(vocabulary, *options), [], 0
    while at < len(ids):
        size = rng.choice([0, 1, 1, 1, 2, 5])
        deltas.append(stream.feed(ids[at : at + size]))
        at += size
    return [*deltas, stream.finish()]


def texts(rng, count=300):
    return ("".join(rng.choices(FRAGMENTS, k=rng.randint(1, 25))) for _ in range(count))


def test_a_stream_joins_to_the_tokenizers_own_text_with_no_broken_character(vocabulary):
    rng = random.Random(1)
    for text in texts(rng):
        ids = vocabulary.encode(text)
        deltas = streamed(vocabulary, ids, rng, (), True)
        assert "".join(deltas) == vocabulary.tokenizer.decode(ids)
        assert "\ufffd" not in "".join(deltas)


def test_a_stream_of_any_tokens_at_all_joins_to_the_plain_reply(vocabulary):
    rng = random.Random(2)
    for _ in range(300):
        ids = rng.choices(range(-1, VOCAB_SIZE + 5), k=rng.randint(0, 30))
        assert "".join(streamed(vocabulary, ids, rng)) == vocabulary.decode(ids)


def test_text_ends_before_the_stop_word_that_is_completed_first(vocabulary):
    rng = random.Random(3)
    for text in texts(rng):
        ids = vocabulary.encode(text)
        whole = vocabulary.decode(ids)
        stop = whole[(start := rng.randrange(len(whole))) : start + rng.randint(1, 7)]
        deltas = streamed(vocabulary, ids, rng, [stop, "never"])
        assert "".join(deltas) == whole[: whole.index(stop)]


def test_of_many_stop_words_the_first_to_be_completed_counts(vocabulary):
    rng = random.Random(4)
    for text in texts(rng, 100):
        ids = vocabulary.encode(text)
        words = ["".join(rng.choices(FRAGMENTS, k=3)) for _ in range(200)]
        prefixes = (vocabulary.decode(ids[:n]) for n in range(len(ids) + 1))
        first = next((p for p in prefixes if any(word in p for word in words)), None)
        expected = first and first[: min(first.index(word) for word in words if word in first)]
        expected = vocabulary.decode(ids) if first is None else expected
        assert "".join(streamed(vocabulary, ids, rng, words)) == expected


def test_text_that_only_begins_like_a_stop_word_is_held_and_then_released(vocabulary):
    stream = stream_of(vocabulary, ["world peace"], opens_text=True)
    assert stream.feed(vocabulary.encode("Hello world")) == "Hello "
    assert stream.finish() == "world"
    assert not stream.stopped


def test_a_stop_word_can_hold_a_special_token(vocabulary):
    hello, user = vocabulary.encode("Hello"), vocabulary.encode(" User")
    stream = stream_of(vocabulary, ["<|eot|>" + vocabulary.decode(user)], opens_text=True)
    assert stream.feed([*hello, EOT, *hello, EOT, *user, *hello]) == "Hello" + vocabulary.decode(
        hello
    )
    assert stream.stopped


def test_what_a_stream_holds_back_never_grows_with_its_length(vocabulary):
    stream = stream_of(vocabulary, ["aaab"])
    letter = vocabulary.tokenizer.token_to_id("a")
    assert [len(stream.feed([letter])) for _ in range(1000)] == [0, 0, 0] + [1] * 997


def test_a_token_decoded_alone_keeps_its_space(vocabulary):
    ids = vocabulary.encode("Hello big world")
    assert "".join(vocabulary.decode([token]) for token in ids).strip() == "Hello big world"


def test_special_and_hidden_tokens_never_show():
    tokenizer = KINDS["byte_level"]()
    a, b = map(Vocabulary(tokenizer).tokenizer.token_to_id, "ab")
    assert Vocabulary(tokenizer, hidden=[b]).decode([BOS, a, b, EOS]) == "a"
