"""`check` and `render` give one engine one verdict, and `--allow` overrides it in both."""

import pytest

from tests.check.support import found, run
from tests.support.cli import tritongen
from tests.support.engines import write_encoder_decoder, write_engine, write_whisper
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tests.support.triton import WHISPER

BF16 = {"dtype": "bfloat16"}


def llama(version):
    return lambda root: (
        write_engine(root / "engine", version, SMALL_VOCABULARY),
        write_model(root / "model"),
    )


def whisper(**config):
    return lambda root: (write_whisper(root / "engine", **config), WHISPER)


def render(engine, model, root, *flags, status=0):
    flags += ("--engine", engine) if engine else ()
    return tritongen("render", "--hf-model", model, "-o", root / "out", *flags, status=status)


@pytest.mark.parametrize(
    ("write", "rule", "status"),
    [
        (llama("1.3.0"), "release-without-engines", 1),
        (llama("1.3.0rc9"), "release-without-engines", 0),
        (llama("1.3.0rc3"), "engine-without-image", 0),
        (llama("0.11.0"), "release-too-old", 0),
        (whisper(version="0.14.0"), "whisper-release-too-old", 1),
        (whisper(encoder={"dtype": "float32"}), "encoder-decoder-mismatch", 1),
        (whisper(encoder={"hidden_size": 512}), "encoder-decoder-mismatch", 1),
        (whisper(decoder={"model_type": "t5"}), "encoder-decoder-mismatch", 1),
        (whisper(encoder=BF16, decoder=BF16), "whisper-feature-dtype", 1),
    ],
)
def test_one_engine_gets_one_verdict(write, rule, status, tmp_path):
    engine, model = write(tmp_path)
    checked = run(engine)
    assert (checked.exit_code, f"[{rule}]" in checked.output) == (status, True)
    assert f"[{rule}]" in render(engine, model, tmp_path, status=status)
    assert (tmp_path / "out").exists() == (status == 0)
    allow = ("--allow", rule, "--allow", "engine-model-mismatch")
    assert run(engine, *allow).exit_code == 0
    assert f"[{rule}]" not in render(engine, model, tmp_path, *allow)


def test_a_whisper_encoder_without_mels_is_unreadable_to_both(tmp_path):
    engine = write_whisper(tmp_path / "engine", encoder={"n_mels": None})
    assert found(engine) == ["unreadable-input"]
    assert "n_mels is missing" in render(engine, WHISPER, tmp_path, status=2)


@pytest.mark.parametrize(
    ("release", "rule"), [("1.3", "release-without-engines"), ("0.14", "whisper-release-too-old")]
)
def test_the_release_is_checked_where_no_engine_was_read(release, rule, tmp_path):
    assert f"[{rule}]" in render(None, WHISPER, tmp_path, "--trtllm", release, status=1)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda folder: write_engine(folder, model={"vocab_size": 100}), "the engine only 100"),
        (lambda folder: write_encoder_decoder(folder, model=SMALL_VOCABULARY), "does not go with"),
        (write_whisper, "A text tokenizer does not go with a whisper engine"),
    ],
)
def test_another_models_engine_is_a_fault(write, words, tmp_path):
    engine, model = write(tmp_path / "engine"), write_model(tmp_path / "model")
    assert words in render(engine, model, tmp_path, status=1)


@pytest.mark.parametrize("name", ["~nosuchuser/x", "./loop"])
def test_a_path_that_leads_nowhere_is_wrong_usage(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    model = write_model(tmp_path / "model")
    tritongen("check", name, status=2)
    tritongen("check", model, "--engine", name, status=2)
    tritongen("check", "--build", f"--checkpoint_dir {name}", status=2)
    render(name, model, tmp_path, status=2)
    render(None, name, tmp_path, "--name", "x", status=2)


def test_a_gpu_is_not_ignored_for_a_model_alone(tmp_path):
    engine, model = llama("0.19.0")(tmp_path)
    assert "1 x L4" in tritongen("check", model, "--gpu", "L4")
    assert "compared with" in tritongen("check", model, engine, "--gpu", "L4")


def test_a_legacy_engine_is_said_not_to_be_compared(tmp_path):
    (tmp_path / "config.json").write_text('{"builder_config": {}}')
    assert "not compared" in run(tmp_path, write_model(tmp_path / "model")).stdout
