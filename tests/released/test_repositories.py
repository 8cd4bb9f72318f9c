"""What tritongen 0.1.0 (commit ede5c0d) wrote still works.

The archive holds three repositories that it rendered from the synthetic models of tests/support.
"""

import tarfile
from pathlib import Path

import pytest

from tests.check.support import found
from tests.support.cli import tritongen
from tests.support.engines import write_engine
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tests.support.triton import generate, joined, serving, stream
from tritongen.formats.manifest import read_manifest
from tritongen.render.options import from_spec

HERE = Path(__file__).parent


@pytest.fixture
def released(tmp_path):
    with tarfile.open(HERE / "repositories-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", ["engine", "pytorch", "whisper"])
def test_its_manifest_opens_and_stack_asks_for_another_render(released, name):
    assert len(read_manifest(released / name).deployments) == 1
    assert found(released / name) == (["openai-not-raised?"] if name == "pytorch" else [])
    assert "render it again" in tritongen("stack", "compose", released / name, status=2)


def test_it_rehearses(released):
    with serving(released / "engine") as server:
        request = {"text_input": "the cat", "max_tokens": 9}
        assert generate(server, "ensemble", **request)["text_output"] == "the cat"
        assert joined(stream(server, "tensorrt_llm_bls", **request)) == "the cat"


@pytest.mark.parametrize("runtime", ["engine", "pytorch"])
def test_it_takes_a_neighbour_and_renders_again_with_nothing_left_behind(released, runtime):
    engine = write_engine(released / "built", model=SMALL_VOCABULARY)
    repository = released / runtime
    flags = ["--hf-model", write_model(released / "model"), "--engine", engine, "-o", repository]
    printed = tritongen("render", *flags, "--runtime", runtime, "--name", "b")
    assert "ensemble is from an earlier tritongen" in printed
    assert '"0.45"' in (repository / "tensorrt_llm/config.pbtxt").read_text()
    assert "earlier tritongen" not in tritongen("render", *flags, "--runtime", runtime)
    files = {p.relative_to(repository).as_posix() for p in repository.rglob("*") if p.is_file()}
    assert files == {*read_manifest(repository).files, "tritongen.json"}


def test_its_spec_reads_as_it_did():
    llama, whisper = from_spec(HERE / "spec-0.1.0.yaml")
    assert (llama.name, whisper.name, whisper.hf_model) == ("", "whisper", "openai/whisper-tiny")
    assert llama.output == whisper.output == HERE / "model_repos/demo"
