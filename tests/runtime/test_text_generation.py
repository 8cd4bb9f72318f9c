"""What `tensorrt_llm_bls` sends does not depend on how the engine's responses are grouped."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.tokenizers import KINDS
from tritongen.runtime.chat.tools import Tools
from tritongen.runtime.hooks import Hooks
from tritongen.runtime.text.generation import Generation, ResponsePlan
from tritongen.runtime.text.review import Review
from tritongen.runtime.text.stop_words import StopWords
from tritongen.runtime.text.stream import TextStream
from tritongen.runtime.vocabulary import Vocabulary

VOCABULARY = Vocabulary(KINDS["byte_level"]())
WORDS = VOCABULARY.encode("Hello big world")
STREAM = ResponsePlan(
    engine_streams=True,
    client_streams=True,
    shares_chunks=True,
    beams=1,
    skip=0,
    echo=[],
    budget=1000,
    end_ids=frozenset(),
    every_response={},
    counts_output=True,
)
REVIEW = Review(Hooks(Path(__file__).parent), None, str, Tools())


def generation(stop_words=(), **plan):
    stops = StopWords(stop_words, VOCABULARY.hidden_names)
    return Generation(replace(STREAM, **plan), lambda: TextStream(VOCABULARY, stops), REVIEW)


def response(token, **extras):
    extras = {name: np.array([[value]]) for name, value in extras.items()}
    return {"output_ids": np.array([[[token]]]), "sequence_length": np.array([[1]]), **extras}


def texts(chunks):
    return [tensors["text_output"][0].decode() for tensors in chunks]


def outcome(subject, chunks):
    sent = [*chunks, subject.finish()]
    assert ["finish_reason" in tensors for tensors in sent] == [False] * (len(sent) - 1) + [True]
    return (
        "".join(tensors["text_output"][0].decode() for tensors in sent),
        sum(tensors["num_output_tokens"].item() for tensors in sent),
        sent[-1]["finish_reason"][0],
    )


@pytest.mark.parametrize("stop_words", [[], ["世界 "], ["o w", "🙂🙂"]])
def test_text_count_and_reason_are_the_same_for_any_grouping(stop_words):
    rng = random.Random(1)
    for _ in range(100):
        ids = VOCABULARY.encode("".join(rng.choices(["Hello", " world", "世界", "🙂", " "], k=12)))
        cuts = sorted(rng.choices(range(len(ids)), k=4))
        bursts = [ids[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        alone, together, bare = (generation(stop_words, budget=len(ids)) for _ in range(3))
        assert (
            outcome(alone, [c for token in ids for c in alone.take([response(token)])])
            == outcome(together, [c for b in bursts for c in together.take(list(map(response, b)))])
            == outcome(bare, [c for burst in bursts for c in bare.take_tokens(burst)])
        )


def test_tokens_that_arrive_together_share_a_chunk_unless_that_is_turned_off():
    assert texts(generation().take(list(map(response, WORDS)))) == ["Hello big world"]
    assert texts(generation().take_tokens(WORDS)) == ["Hello big world"]
    apart = generation(shares_chunks=False).take(list(map(response, WORDS)))
    assert texts(apart) == ["Hello", " big", " world"]


def test_the_ids_that_were_asked_for_end_with_the_stop_word():
    subject = generation([" big"], returns_ids=True)
    sent = [*subject.take_tokens(WORDS[:1]), *subject.take_tokens(WORDS[1:]), subject.finish()]
    assert [tensors["output_ids"].tolist() for tensors in sent] == [[[WORDS[:1]]], [[WORDS[1:2]]]]


def test_a_shared_chunk_has_the_newest_log_probs_and_the_prompts_logits_once():
    subject = generation()
    burst = [
        response(WORDS[0], cum_log_probs=-1, context_logits=7),
        response(WORDS[1], cum_log_probs=-2),
    ]
    [shared] = subject.take(burst)
    assert (shared["cum_log_probs"].item(), shared["context_logits"].item()) == (-2, 7)
    assert "context_logits" not in subject.finish()


@pytest.mark.parametrize(("stop_words", "kept"), [([], "a🙂 big world"), ([" big w"], "a🙂")])
def test_the_token_log_spells_each_chunks_text_and_no_stop_word(stop_words, kept):
    ids = VOCABULARY.encode("a🙂<s> big world")
    subject = generation(stop_words, logs_tokens=True, withheld=("output_log_probs",))
    so_far = [[-float(n) for n in range(count + 1)] for count in range(len(ids))]
    responses = (response(t, output_log_probs=so_far[n]) for n, t in enumerate(ids))
    sent = [tensors for r in responses for tensors in subject.take([r])] + [subject.finish()]
    for tensors in sent:
        log = json.loads(tensors["token_log_probs"][0])
        assert b"".join(bytes(entry["bytes"]) for entry in log) == tensors["text_output"][0]
        assert all(ids[-int(entry["logprob"])] == entry["id"] for entry in log)
        assert "output_log_probs" not in tensors
    assert b"".join(tensors["text_output"][0] for tensors in sent).decode() == kept


def test_each_tokens_logits_get_a_chunk_of_their_own():
    burst = [response(token, generation_logits=token) for token in WORDS]
    assert [tensors["generation_logits"].item() for tensors in generation().take(burst)] == WORDS
