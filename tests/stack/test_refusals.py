"""What `tritongen stack` will not write, or write over."""

import os

import pytest

from tests.stack.tools import add_engine, set_parameter, stack, written
from tests.support.tokenizers import write_model
from tests.support.triton import rendered


def refusal(*arguments):
    result = stack(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


@pytest.fixture
def repository(tmp_path):
    return add_engine(tmp_path / "repo")


def test_an_unknown_release_asks_for_an_image(tmp_path):
    repository = add_engine(tmp_path / "repo", version="1.2.0rc6")
    message = refusal("compose", repository)
    assert "NVIDIA has no Triton image with TensorRT-LLM 1.2.0rc6\n  fix: give --image" in message
    assert "FROM mine:1 AS" in written("compose", repository, "--image", "mine:1")


def test_engines_of_different_releases_are_refused_even_with_an_image(repository):
    add_engine(repository, "b")
    set_parameter(repository, "tensorrt_llm_bls", "trtllm", "0.20.0")
    message = refusal("kubernetes", repository, "--image", "mine:1")
    assert "tensorrt_llm is for 0.20.0, tensorrt_llm_b is for 0.19.0" in message


def test_a_rehearsal_only_repository_is_refused(tmp_path):
    repository = rendered(tmp_path / "repo", write_model(tmp_path / "model"))
    assert "for rehearsal only" in refusal("compose", repository)


def test_a_folder_that_tritongen_did_not_render_is_refused(tmp_path):
    assert "describes a deployment" in refusal("compose", tmp_path)


@pytest.mark.parametrize("second", ["/engine", "/engine/inner"])
def test_two_engines_cannot_be_mounted_over_each_other(tmp_path, second):
    repository = add_engine(tmp_path / "repo", engine_path="/engine")
    add_engine(repository, "b", engine_path=second)
    assert f"would both be mounted over {second}" in refusal("compose", repository)


@pytest.mark.parametrize(
    "key, value, cause",
    [
        ("gpt_model_path", "/opt", "keeps the repository in /opt/tritongen"),
        ("gpt_model_path", "/a/../b", "not a plain absolute path"),
        ("gpt_model_path", "/a:b", "has a colon"),
        ("num_nodes", "2", "spans several machines"),
    ],
)
def test_a_config_that_no_container_fits_is_refused_with_the_cause(repository, key, value, cause):
    set_parameter(repository, "tensorrt_llm", key, value)
    assert cause in refusal("kubernetes", repository)


def test_a_folder_whose_name_yaml_cannot_hold_is_refused(repository):
    moved = repository.rename(repository.with_name(os.fsdecode(b"\xff")))
    assert "not valid UTF-8" in refusal("kubernetes", moved)


@pytest.mark.parametrize(
    "platform, flag, value",
    [
        ("compose", "--name", "Two Words"),
        ("compose", "--host", "localhost"),
        ("compose", "--triton-host", "localhost"),
        ("compose", "--image", ""),
        ("dockerfile", "--gateway-image", "a\nRUN id"),
        ("kubernetes", "--registry", "two words"),
        ("kubernetes", "--cache-claim", "Not_A_Name"),
        ("kubernetes", "--scraper-namespace", ""),
        ("compose", "--gpus", "first"),
        ("compose", "--gpus", "0,1"),
        ("compose", "--openai-port", "0"),
        ("kubernetes", "--smoke-image", "two words"),
        ("kubernetes", "--claim", "Not_A_Name"),
        ("kubernetes", "--replicas", "-1"),
    ],
)
def test_a_bad_value_is_refused_by_its_flag(repository, platform, flag, value):
    assert flag in refusal(platform, repository, flag, value)


def test_an_untouched_file_is_renewed(repository, tmp_path):
    file = tmp_path / "new" / "stack.yml"
    written("kubernetes", repository, "-o", file)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert written("kubernetes", repository, "-o", file, "--replicas", "2") == ""
    assert file.read_text() == written("kubernetes", repository, "--replicas", "2", "-o", "-")


@pytest.mark.parametrize("ours, cause", [(True, "edited by hand"), (False, "not written by")])
def test_someones_work_is_overwritten_only_by_force(repository, tmp_path, ours, cause):
    fresh, file = written("kubernetes", repository), tmp_path / "elsewhere" / "stack.yml"
    theirs = (fresh if ours else "") + "# mine\n"
    file.parent.mkdir()
    file.write_text(theirs)
    assert cause in refusal("kubernetes", repository, "-o", file)
    assert file.read_text() == theirs
    written("kubernetes", repository, "-o", file, "--force")
    assert file.read_text() == fresh


def test_an_edited_dockerfile_keeps_its_compose_file_from_being_written(repository, tmp_path):
    (tmp_path / "compose.yml.Dockerfile").write_text("FROM mine\n")
    assert "not written by" in refusal("compose", repository, "-o", tmp_path / "compose.yml")
    assert not (tmp_path / "compose.yml").exists()
