import inspect
import io
import json
import shutil
import subprocess
import sys

import pytest
from tokenizers import Tokenizer

from tests.support.tokenizers import BOS, EOS, byte_level
from tests.support.triton import T5
from tritongen.hub import find_model

CODE = inspect.getsource(json.decoder).splitlines()


def written(shop):
    return shop.output / "preprocessing/1/tokenizer.json"


def test_merges_are_written_as_old_images_read_them_with_the_same_ids(shop):
    original = json.loads((shop.model / "tokenizer.json").read_text())
    assert isinstance(original["model"]["merges"][0], list)
    shop.render()
    assert json.loads(written(shop).read_text())["model"]["merges"][0] == "Ġ Ġ"
    text = "Hello big  world 你好"
    assert Tokenizer.from_file(str(written(shop))).encode(text).ids == byte_level().encode(text).ids


def test_truncation_and_padding_left_by_training_are_dropped(shop):
    tokenizer = byte_level()
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=50)
    tokenizer.save(str(shop.model / "tokenizer.json"))
    shop.render()
    assert len(Tokenizer.from_file(str(written(shop))).encode("abcdefg").ids) == 8


def test_a_bos_and_tokens_that_only_the_tokenizer_config_names_are_honoured(shop):
    tokenizer = byte_level()
    tokenizer.post_processor = None
    tokenizer.save(str(shop.model / "tokenizer.json"))
    new = tokenizer.get_vocab_size()
    config = {
        "add_bos_token": True,
        "bos_token": {"content": "<s>"},
        "eos_token": "<|done|>",
        "added_tokens_decoder": {str(new): {"content": "<|done|>", "special": True}},
    }
    (shop.model / "tokenizer_config.json").write_text(json.dumps(config))
    shop.render()
    assert (shop.settings()["prefix_ids"], shop.settings()["end_ids"][0]) == ([BOS], new)


@pytest.mark.parametrize(
    ("config", "prefix", "suffix"),
    [
        ({"add_bos_token": False}, [], []),
        ({"add_eos_token": True}, [BOS], [EOS]),
        (
            {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False, "add_eos_token": True},
            [],
            [EOS],
        ),
        ({"tokenizer_class": "GPTNeoXTokenizerFast"}, [], []),
        ({"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": False}, [BOS], []),
    ],
)
def test_bos_and_eos_are_added_as_transformers_4_adds_them(shop, config, prefix, suffix):
    config |= {"bos_token": "<s>", "eos_token": "</s>"}
    (shop.model / "tokenizer_config.json").write_text(json.dumps(config))
    shop.render()
    assert (shop.settings()["prefix_ids"], shop.settings()["suffix_ids"]) == (prefix, suffix)


def train_sentencepiece(folder, **options):
    """Like Llama's, whose runs of spaces have the lowest score."""
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").unlink()
    model = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 450, "byte_fallback": True} | options
    options |= {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    options |= {"allow_whitespace_only_pieces": True, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CODE), model_writer=model, **options
    )
    proto = ModelProto.FromString(model.getvalue())
    for each in proto.pieces:
        if len(each.piece) > 1 and not each.piece.strip("▁"):
            each.score = -1e9
    (folder / "tokenizer.model").write_bytes(proto.SerializeToString())
    return sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())


def test_a_sentencepiece_folder_tokenises_as_sentencepiece_does(shop):
    reference = train_sentencepiece(shop.model)
    assert "warning" not in shop.render()
    ours = Tokenizer.from_file(str(written(shop)))
    for text in (*CODE, "a  b", " a", "a   "):
        assert ours.encode(text, add_special_tokens=False).ids == reference.encode(text), text
    assert shop.settings()["prefix_ids"] == [reference.bos_id()]


def test_render_says_when_it_will_not_tokenise_as_sentencepiece_does(shop):
    train_sentencepiece(shop.model, treat_whitespace_as_suffix=True)
    assert "[tokenizer-unlike-sentencepiece]" in shop.render()


def test_a_sentencepiece_file_is_converted(shop):
    from huggingface_hub import hf_hub_download

    hub = find_model(T5).folder
    shutil.rmtree(shop.model)
    shop.model.mkdir()
    for path in (
        hub / "config.json",
        hub / "tokenizer_config.json",
        hf_hub_download(T5, "spiece.model"),
    ):
        shutil.copy(path, shop.model)
    shop.render()
    ours, theirs = (Tokenizer.from_file(str(p)) for p in (written(shop), hub / "tokenizer.json"))
    assert (
        ours.encode("The house is wonderful.").ids == theirs.encode("The house is wonderful.").ids
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no tokenizer"),
        (
            {"tokenizer_config.json": '{"auto_map": {"AutoTokenizer": ["x.Y", null]}}'},
            "custom code",
        ),
        (
            {"tokenizer.json": '{"model": {"type": "Magic"}}'},
            "not a tokenizer that `tokenizers` can read",
        ),
        ({"tokenizer.json": "version https://git-lfs.github.com/spec/v1"}, "git lfs pull"),
    ],
)
def test_a_tokenizer_that_cannot_be_expressed_is_refused(shop, files, message):
    (shop.model / "tokenizer.json").unlink()
    for name, text in files.items():
        (shop.model / name).write_text(text)
    assert message in shop.render(status=2)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ("GatedRepoError", "is a gated model"),
        ("RepositoryNotFoundError", "could not be downloaded"),
    ],
)
def test_a_gated_or_missing_hub_model_gets_a_clear_message(shop, monkeypatch, error, message):
    import huggingface_hub

    def refuse(*arguments, **options):
        kind = getattr(huggingface_hub.errors, error)
        raise kind.__new__(kind)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    shop.model = "someone/model"
    assert message in shop.render(status=2)


def test_a_local_render_imports_nothing_heavy(shop):
    arguments = ["render", "--hf-model", shop.model, "--engine", shop.engine(), "-o", shop.output]
    command = [sys.executable, "-X", "importtime", "-m", "tritongen", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"torch", "transformers", "huggingface_hub", "grpc", "numpy"}
