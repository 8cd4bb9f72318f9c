"""Which files are taken for the options of `LLM()`, and what `--gpu` adds for a PyTorch model."""

import pytest

from tests.check.support import found, results, run
from tests.support.tokenizers import write_model
from tests.support.triton import rendered

LLAMA_70B = {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
}
MISPLACED = "max_batch_size: 8\nkv_cache_config:\n  enable_padding: true\n"


@pytest.mark.parametrize(
    ("name", "saved"),
    [("a.yaml", MISPLACED.encode()), ("A.YML", MISPLACED.replace("\n", "\r\n").encode("utf-16"))],
)
def test_a_misplaced_key_is_found_at_its_line_however_the_file_was_saved(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved)
    (finding,) = results(tmp_path / name)
    assert (finding["line"], finding["key"]) == (3, "kv_cache_config.enable_padding")
    assert "cuda_graph_config.enable_padding" in finding["fix"]


def test_broken_yaml_is_reported_as_that_and_not_read_as_a_log(tmp_path):
    (tmp_path / "a.yaml").write_text("kv_cache_config:\n\tdtype: fp8\n")
    checked = run(tmp_path / "a.yaml")
    assert (checked.exit_code, "a.yaml:2: not valid YAML" in checked.output) == (2, True)


@pytest.mark.parametrize(("ranks", "expected"), [(1, ["gpu-memory"]), (4, [])])
def test_the_weights_are_held_against_the_gpu(tmp_path, ranks, expected):
    model = write_model(tmp_path / "model", config=LLAMA_70B)
    split = {"tensor_parallel_size": str(ranks)}
    repository = rendered(tmp_path / "out", model, runtime="pytorch", settings=split)
    (tmp_path / "a.yaml").write_text(f"model: {model}\ntensor_parallel_size: {ranks}\n")
    for path in (repository, tmp_path / "a.yaml"):
        assert found(path, "--gpu", "H100") == expected
