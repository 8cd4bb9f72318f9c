"""What other commands ask about a model on a GPU."""

import pytest

from tests.check.support import found, write_checkpoint
from tests.support.cli import tritongen
from tests.support.engines import write_engine, write_whisper
from tests.support.models import LLAMA_70B, SMOL, write_config
from tests.support.triton import WHISPER
from tritongen.check.huggingface.serving import check_deployed
from tritongen.hub import find_model
from tritongen.trtllm.fit import can_rehearse_on_a_cpu
from tritongen.trtllm.gpus import parse_gpu
from tritongen.trtllm.releases import NEWEST, Release
from tritongen.trtllm.support import gpu_conflict


def test_a_deployed_model_that_cannot_fit_is_an_error_with_the_split_that_would(tmp_path):
    weights, h100 = str(write_config(tmp_path, LLAMA_70B)), parse_gpu("H100")
    [finding] = check_deployed(weights, NEWEST, h100, 1, 1, 8192)
    assert (finding.severity, "tensor_parallel_size=2" in finding.fix) == ("error", True)
    assert check_deployed(weights, NEWEST, h100, 2, 1, 8192) == []


def test_a_deployed_model_that_is_elsewhere_is_not_passed_in_silence(tmp_path):
    [finding] = check_deployed(str(tmp_path / "gone"), NEWEST, parse_gpu("H100"), 1, 1, None)
    assert finding.rule == "memory-unknown"


def test_a_hub_id_is_checked_like_a_folder():
    assert found(WHISPER, "--gpu", "L4") == []
    assert found(WHISPER, "--runtime", "pytorch") == ["architecture-unsupported"]


def test_a_build_without_a_kv_cache_is_refused_before_it_runs(tmp_path):
    checkpoint = write_checkpoint(tmp_path)
    assert found(checkpoint, "--build", "--kv_cache_type disabled") == ["engine-without-kv-cache"]
    assert found(checkpoint, "--build", "--kv_cache_type paged") == []


@pytest.mark.parametrize("command", [("recipe", "--gpu", "L4"), ("render", "-o", "out")])
@pytest.mark.parametrize(
    ("write", "name"),
    [(write_engine, "an engine"), (write_whisper, "a pair"), (write_checkpoint, "a TensorRT-LLM")],
)
def test_what_is_given_for_a_model_is_named(command, write, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert f"is {name}" in tritongen(*command, "--hf-model", write(tmp_path / "x"), status=2)


def test_options_for_a_model_are_not_ignored_for_an_engine(tmp_path):
    printed = tritongen("check", write_engine(tmp_path), "--runtime", "pytorch", status=2)
    assert "--runtime is for a Hugging Face model" in printed


@pytest.mark.parametrize(
    ("release", "gpu", "needs_newer"),
    [("0.17.0", "GB10", True), ("0.16.0", "B200", True), ("1.2.1", "T4", False)],
)
def test_an_old_gpu_is_told_from_an_old_release(release, gpu, needs_newer):
    assert gpu_conflict(Release.parse(release), parse_gpu(gpu)).needs_newer_release == needs_newer
    assert gpu_conflict(Release.parse(release), parse_gpu("H100")) is None


@pytest.mark.parametrize(("config", "small"), [(SMOL, True), (LLAMA_70B, False)])
def test_only_a_small_model_is_worth_rehearsing_on_a_cpu(config, small, tmp_path):
    assert can_rehearse_on_a_cpu(find_model(str(write_config(tmp_path, config)))) == small
