import random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from tests.support.tokenizers import KINDS
from tritongen.runtime.text import encoder
from tritongen.runtime.text.encoder import Encoder

trainers = pytest.importorskip("tokenizers.trainers", reason="tokenizers 1.0 needs no word memory")

FRAGMENTS = [*"ab1!'\n\r\t", "'s", "42", " ", " ", " ", "  ", "\xa0", "\u0301", "你", "🙂", "<s>"]


def texts(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randint(0, 30))) for _ in range(count)]


def trained(*steps, normalizer=None):
    """Trained without word boundaries, so that a cut in the wrong place changes the tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(texts(0, 2000), trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(list(steps))
    tokenizer.add_special_tokens(["<s>"])
    if normalizer:
        tokenizer.normalizer = normalizer
    return tokenizer


def bytes_(use_regex, add_prefix_space=False):
    return pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)


def split(pattern):
    return pre_tokenizers.Split(Regex(pattern), "isolated")


def with_token(token):
    tokenizer = trained(bytes_(True))
    tokenizer.add_tokens([token])
    return tokenizer


LLAMA_3, QWEN_2 = sorted(encoder._WORD_PATTERNS, key=len, reverse=True)
CASES = {
    "GPT-2": (True, lambda: trained(bytes_(True))),
    "SmolLM2": (True, lambda: trained(pre_tokenizers.Digits(True), bytes_(True))),
    "Llama 3": (True, lambda: trained(split(LLAMA_3), bytes_(False))),
    "Qwen 2": (True, lambda: trained(split(QWEN_2), bytes_(False), normalizer=normalizers.NFC())),
    "no word pattern": (False, lambda: trained(bytes_(False))),
    "another pattern": (False, lambda: trained(split(r"\S+ ?"), bytes_(False))),
    "prefix space": (False, lambda: trained(bytes_(True, add_prefix_space=True))),
    "a normaliser": (False, lambda: trained(bytes_(True), normalizer=normalizers.Strip())),
    "a token with a space": (False, lambda: with_token("a b")),
    "a token that takes a space": (False, lambda: with_token(AddedToken("!", rstrip=True))),
    "SentencePiece": (False, KINDS["byte_fallback"]),
    "Unigram": (False, KINDS["unigram"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_ids_are_always_the_tokenizers_own(case, monkeypatch):
    monkeypatch.setattr(encoder, "_MOST_REMEMBERED", 500)
    by_word, make = CASES[case]
    tokenizer, samples = make(), texts(1, 3000)
    ours = Encoder(tokenizer)
    assert ours.by_word == by_word
    assert ours.encode(samples) == [
        tokenizer.encode(t, add_special_tokens=False).ids for t in samples
    ]
    assert len(ours._words) <= 500
