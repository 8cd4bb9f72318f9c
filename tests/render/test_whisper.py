"""Rendering Whisper. The engine configs are synthetic: no public one was found."""

import json

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support.engines import write_whisper
from tests.support.triton import WHISPER
from tritongen.hub import find_model
from tritongen.runtime import settings
from tritongen.runtime.hooks import Hooks
from tritongen.runtime.inputs import RequestError
from tritongen.runtime.speech.prompts import DecoderPrompts
from tritongen.runtime.speech.settings import SpeechSettings
from tritongen.runtime.vocabulary import Vocabulary


@pytest.fixture(scope="module")
def tiny():
    return find_model(WHISPER).folder


def write_variant(folder, tiny, vocab_size, n_mels):
    """A synthetic model with the control tokens where that size of vocabulary has them."""
    names = [
        t["content"] for t in json.loads((tiny / "tokenizer.json").read_text())["added_tokens"]
    ]
    if vocab_size == 51866:
        names.insert(names.index("<|translate|>"), "<|yue|>")
    words = [f"w{n}" for n in range(vocab_size - len(names))]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(names)
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = json.loads((tiny / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"vocab_size": vocab_size, "num_mel_bins": n_mels})
    )
    return folder


def prompt(shop, **fields):
    folder = shop.output / "preprocessing/1"
    prompts = DecoderPrompts(
        Vocabulary.load(folder), settings.load(SpeechSettings, folder), Hooks(folder)
    )
    return prompts.prompt({k: np.array([[v.encode()]], object) for k, v in fields.items()}, 0).ids


def test_two_paths_give_the_whole_whisper_repository(shop, tiny):
    shop.model = tiny
    printed = shop.render("--engine", write_whisper(shop.root / "w", "0.15.0"))
    assert "80 mels in float16, 99 languages" in printed
    folders = {path.name for path in shop.output.glob("*/")}
    assert folders == {"ensemble", "preprocessing", "tensorrt_llm", "postprocessing", "whisper_bls"}
    assert shop.parameters()["cross_kv_cache_fraction"] == "0.9"
    assert not shop.config("tensorrt_llm").model_transaction_policy.decoupled
    assert "av>=" in (shop.output / "requirements.txt").read_text()
    assert prompt(shop, language="en-US") == [50258, 50259, 50359, 50363]
    assert prompt(shop, language="de", task="translate") == [50258, 50261, 50358, 50363]
    assert prompt(shop) == [50258]
    assert prompt(shop, TEXT_PREFIX=" Triton", language="en")[0] == 50361
    assert 50259 not in prompt(shop, prompt="<|en|>")
    assert shop.config("whisper_bls").parameters["max_audio_seconds"].string_value == "14400"
    for fields, message in [
        ({"prompt": "word " * 200}, r"Prompt length \(205\) .*max_input_len.*shorten prompt"),
        ({"prompt": "a", "TEXT_PREFIX": "b"}, "not both"),
        ({"language": "klingon"}, "unknown language 'klingon'"),
        ({"task": "sing"}, "task must be"),
        ({"TEXT_PREFIX": "<|startoftranscript|><|xx|>"}, "unknown language or token"),
        ({"TEXT_PREFIX": "<|startoftranscript|>", "language": "de"}, "not both"),
        ({"TEXT_PREFIX": "word " * 200}, "exceeds maximum input length"),
    ]:
        with pytest.raises(RequestError, match=message):
            prompt(shop, **fields)


@pytest.mark.parametrize(
    ("vocab_size", "n_mels", "expected"),
    [(51866, 128, [50258, 50259, 50360, 50364]), (51864, 80, [50257, 50362])],
    ids=["100 languages", "English only"],
)
def test_task_tokens_are_right_for_each_vocabulary(shop, tiny, vocab_size, n_mels, expected):
    shop.model = write_variant(shop.root / "variant", tiny, vocab_size, n_mels)
    size = {"vocab_size": vocab_size}
    engine = write_whisper(shop.root / "w", encoder=size | {"n_mels": n_mels}, decoder=size)
    shop.render("--engine", engine)
    assert prompt(shop, language="en") == expected
    nvidias = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
    assert prompt(shop, TEXT_PREFIX=nvidias) == expected
    assert len(shop.settings("SpeechSettings")["languages"]) == {51866: 100, 51864: 0}[vocab_size]


def test_an_engine_built_for_beams_is_served_without_them_unless_asked(shop, tiny):
    shop.model = tiny
    engine = write_whisper(shop.root / "w", decoder_build={"max_beam_width": 4})
    shop.render("--engine", engine)
    assert shop.parameters().get("max_beam_width", "1") == "1"
    shop.render("--engine", engine, "--set", "max_beam_width=4")
    assert shop.parameters()["max_beam_width"] == "4"
    assert shop.settings("SpeechSettings")["beam_width"] == 4


def test_whisper_is_refused_on_the_pytorch_runtime(shop, tiny):
    shop.model = tiny
    assert "[architecture-unsupported]" in shop.render("--runtime", "pytorch", status=1)
