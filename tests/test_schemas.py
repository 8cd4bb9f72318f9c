import json
from pathlib import Path

import jsonschema
import yaml

from tritongen.formats.schemas import schemas

ROOT = Path(__file__).parents[1]


def mistakes(name, text):
    validator = jsonschema.Draft202012Validator(json.loads(schemas()[f"{name}.schema.json"]))
    return [error.json_path for error in validator.iter_errors(yaml.safe_load(text))]


def test_the_schemas_are_current():
    committed = {path.name: path.read_text() for path in ROOT.glob("schemas/*.json")}
    assert committed == schemas(), "run: python -m tritongen.formats.schemas schemas"


def test_an_editor_accepts_what_tritongen_does_and_marks_a_misspelt_key():
    spec = "deployments: {a: {hf-model: m, trtllm: 0.20, streaming: no, set: {x: [1]}, allow: r}}"
    cases = "version: 1\ncases: [{prompt: p, request: {max_tokens: 3}, expect: {contains: [7, b]}}]"
    assert mistakes("spec", spec) == mistakes("spec", (ROOT / "tritongen.yaml").read_text()) == []
    assert mistakes("cases", cases) == []
    assert mistakes("spec", spec.replace("allow", "alow")) == ["$.deployments.a"]
    assert mistakes("cases", cases.replace("prompt", "promt")) == ["$.cases[0]"]
