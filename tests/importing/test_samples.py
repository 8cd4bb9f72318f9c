"""Real public repositories. Their engines and models are out of reach, so others stand in."""

import json

import pytest

from tests.support.cli import tritongen
from tests.support.engines import SHARED, needs_shared
from tests.support.tokenizers import write_model
from tests.support.triton import WHISPER
from tritongen.check.against.pipelines import read_repository

SAMPLES = SHARED / "samples" / "repos"
# What could break a client. Templates before 0.7 had other types, and an engine model that
# clients call directly declares only what tritongen's entry models send.
BREAKS = {
    "baseten-mixtral": {"tensor-changed"},
    "brev-setup": {"tensor-changed"},
    "llama70b-int8-legacy": {"tensor-changed"},
    "codota-starfish": {"input-lost"},
    "text-io-two-engines": {"input-lost"},
}
OTHERS = {
    "codota-starfish": ["ft_generate"],
    "llama-rag-two-preprocessors": ["preprocessing2"],
    "text-io-two-engines": ["guardrail", "text_pipeline_bls"],
}


@needs_shared
@pytest.mark.parametrize("name", sorted({path.parts[-3] for path in SAMPLES.glob("*/*/*.pbtxt")}))
def test_a_real_repository_gives_a_spec_that_renders(name, tmp_path):
    old, text_model = read_repository(SAMPLES / name), write_model(tmp_path / "model")
    models = [
        f"--hf-model={each.core.name}={WHISPER if each.is_speech else text_model}"
        for each in old.pipelines
    ]
    flags = ("--no-engine", "--format", "json", "-o", tmp_path / "spec.yaml")
    report = json.loads(tritongen("import", old.path, *models, *flags))
    errors = {each["rule"] for each in report["findings"] if each["severity"] == "error"}
    assert errors == BREAKS.get(name, set())
    assert list(report["other_models"]) == OTHERS.get(name, [])
    reported = {(each["model"], each["key"]) for each in report["settings"]}
    for model in old.configs.keys() - set(old.others):
        assert {(model, key) for key in old.configs[model].parameters} <= reported
