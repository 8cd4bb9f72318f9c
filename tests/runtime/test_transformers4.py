import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tritongen.runtime import transformers4

LLAMA3 = {"rope_type": "llama3", "factor": 8.0}
SAVED_BY_5 = {
    "config.json": {"dtype": "bfloat16", "rope_parameters": {"rope_theta": 5e5, **LLAMA3}},
    "tokenizer_config.json": {
        "tokenizer_class": "TokenizersBackend",
        "extra_special_tokens": ["a"],
    },
}
SAVED_BY_4 = {
    "config.json": {"rope_theta": 5e5, "rope_scaling": LLAMA3},
    "tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer", "extra_special_tokens": {}},
}


def write(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "model.safetensors").write_text("weights")
    return folder


def config_from(saved):
    return transformers4.rewritten(lambda name: saved if name == "config.json" else {})[
        "config.json"
    ]


def test_the_copy_has_version_4s_keys_and_links_to_the_rest(tmp_path):
    model, copy = write(tmp_path / "model", SAVED_BY_5), tmp_path / "copy"
    for _ in range(2):
        subprocess.run([sys.executable, "-m", transformers4.__name__, model, copy], check=True)
    config = json.loads((copy / "config.json").read_text())
    assert config.items() >= {**SAVED_BY_4["config.json"], "torch_dtype": "bfloat16"}.items()
    assert json.loads((copy / "tokenizer_config.json").read_text()) == {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "additional_special_tokens": ["a"],
    }
    assert (copy / "model.safetensors").resolve() == (model / "model.safetensors").resolve()
    assert {name: json.loads((model / name).read_text()) for name in SAVED_BY_5} == SAVED_BY_5


def test_the_model_itself_is_never_the_copy(tmp_path):
    model = write(tmp_path / "model", SAVED_BY_5)
    with pytest.raises(ValueError, match="a folder of its own"):
        transformers4.write_copy(model, model)


def test_rope_without_scaling_gets_none():
    config = config_from({"rope_parameters": {"rope_theta": 1e6, "rope_type": "default"}})
    assert (config["rope_theta"], "rope_scaling" in config) == (1e6, False)


def test_gemmas_rope_for_each_kind_of_layer_becomes_two_bases():
    linear = {"rope_type": "linear", "factor": 8.0}
    rope = {
        "full_attention": {"rope_theta": 1e6, **linear},
        "sliding_attention": {"rope_theta": 1e4},
    }
    assert config_from({"text_config": {"rope_parameters": rope}})["text_config"] == {
        "rope_theta": 1e6,
        "rope_scaling": linear,
        "rope_local_base_freq": 1e4,
    }


@pytest.mark.parametrize(
    ("installed", "files", "copied"),
    [("4.57.1", SAVED_BY_5, True), ("4.57.1", SAVED_BY_4, False), ("5.1.0", SAVED_BY_5, False)],
)
def test_a_server_copies_only_what_its_version_would_misread(
    installed, files, copied, tmp_path, monkeypatch
):
    found = [SimpleNamespace(version=installed)]
    monkeypatch.setattr(transformers4.metadata, "distributions", lambda name: found)
    model = write(tmp_path / "model", files)
    readable = Path(transformers4.readable_model(str(model)))
    assert (readable != model, (readable / "model.safetensors").read_text()) == (copied, "weights")
