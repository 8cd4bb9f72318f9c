import random

import pytest

from tests.support.tokenizers import BOS, EOS, EOT, KINDS, VOCAB_SIZE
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


def streamed(vocabulary, ids, rng, *options):
    stream, deltas, at = TextStream(vocabulary, *options), [], 0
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


def test_text_that_only_begins_like_a_stop_word_is_held_and_then_released(vocabulary):
    stream = TextStream(vocabulary, ["world peace"], opens_text=True)
    assert stream.feed(vocabulary.encode("Hello world")) == "Hello "
    assert stream.finish() == "world"
    assert not stream.stopped


def test_a_stop_word_can_hold_a_special_token(vocabulary):
    hello, user = vocabulary.encode("Hello"), vocabulary.encode(" User")
    stream = TextStream(vocabulary, ["<|eot|>" + vocabulary.decode(user)], opens_text=True)
    assert stream.feed([*hello, EOT, *hello, EOT, *user, *hello]) == "Hello" + vocabulary.decode(
        hello
    )
    assert stream.stopped


def test_what_a_stream_holds_back_never_grows_with_its_length(vocabulary):
    stream = TextStream(vocabulary, ["aaab"])
    letter = vocabulary.tokenizer.token_to_id("a")
    assert [len(stream.feed([letter])) for _ in range(1000)] == [0, 0, 0] + [1] * 997


def test_a_token_decoded_alone_keeps_its_space(vocabulary):
    ids = vocabulary.encode("Hello big world")
    assert "".join(vocabulary.decode([token]) for token in ids).strip() == "Hello big world"


def test_special_and_hidden_tokens_never_show():
    tokenizer = KINDS["byte_level"]()
    a, b = map(Vocabulary(tokenizer).tokenizer.token_to_id, "ab")
    assert Vocabulary(tokenizer, hidden=[b]).decode([BOS, a, b, EOS]) == "a"
