"""Public bug reports, and configs that upstream's own tools wrote."""

import json

import pytest

from tests.check.support import found, results
from tests.support.cli import tritongen
from tests.support.engines import SHARED, needs_shared
from tests.support.triton import T5, WHISPER
from tritongen.hub import find_model

pytestmark = needs_shared
SAMPLES = SHARED / "samples"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("cacheless-build", "[engine-without-kv-cache]"),
        ("gb10-before-the-build", "SM 121 from 1.0"),
        ("quantized-folder-as-model", "is a TensorRT-LLM checkpoint"),
    ],
)
def test_a_public_report_gets_its_right_result(name, words, monkeypatch):
    monkeypatch.chdir(SHARED / "cases/reports" / name)
    case = json.loads((SHARED / "cases/reports" / name / "case.json").read_text())
    assert words in tritongen(*case["args"], status=case["exit"])


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("built/*/")), ids=lambda path: path.name)
def test_upstreams_builds_have_only_their_real_faults(sample):
    real = {"bart": {"decoder-prompt-length"}, "t5-pp2": {"encoder-pipeline-stages"}}
    expected = next((ids for start, ids in real.items() if sample.name.startswith(start)), set())
    assert set(found(sample / "engine")) - {"config-only?"} == expected
    release = sample.name.rpartition("-")[2]
    for flags in sample.rglob("*.flags"):
        checkpoint = sample / "ckpt" / flags.stem.replace("engine", "")
        findings = results(checkpoint, "--trtllm", release, "--build", flags.read_text())
        assert {each["id"] for each in findings if each["status"] == "fail"} <= expected


@pytest.mark.parametrize(
    ("pattern", "model"),
    [
        ("built/llama70-*/*/", SAMPLES / "models/Meta-Llama-3.1-70B"),
        ("built/t5-small-*/*/", T5),
        ("built/whisper-tiny-*/*/", WHISPER),
        ("engines/*llama-135m*/", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    ],
)
def test_what_upstream_converted_agrees_with_its_model(pattern, model):
    folders = sorted(SAMPLES.glob(pattern))
    assert len(folders) > 1
    ids = found(*folders, find_model(str(model)).folder)
    assert set(ids) - {"model-shard-missing?", "engine-without-image?"} == {"config-only?"}
