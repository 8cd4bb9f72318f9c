import shutil

import pytest

from tests.check.support import results, run
from tests.importing.old import INPUTS, OUTPUTS, Move, write_config
from tests.support.cli import tritongen
from tritongen.check import against

NO_SETTING_UNDOES = ["reply-differs?"] * 2


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    move = Move(tmp_path_factory.mktemp("imported")).write_all()
    move.run()
    tritongen("render", move.spec)
    return move


@pytest.fixture
def move(tmp_path):
    return Move(tmp_path).write_all()


def lost(new, old):
    """The id and the message of each finding. The id of a warning ends in a question mark."""
    findings = results(new, "--against", old)
    return [(each["id"] + "?" * (each["status"] == "warn"), each["message"]) for each in findings]


def ensemble_with(**declared):
    return lambda move: move.write_ensemble(**declared)


def bls_with(*inputs, **parameters):
    return lambda move: move.write_bls(inputs=[*INPUTS, *inputs], **parameters)


IMAGE, DRAFTS = "image_input FP16 -1,3", "num_draft_tokens INT32 1"
CASES = [
    ("model-lost", "no model chat", lambda move: move.write_ensemble("chat")),
    ("model-lost", "no model extra", lambda move: write_config(move.old / "extra")),
    ("input-lost", "gone: tenant", bls_with("tenant STRING 1")),
    ("input-lost", "gone: image_input", bls_with(IMAGE, multimodal_encoders_name="vision")),
    ("input-lost", "no draft model", bls_with(DRAFTS, tensorrt_llm_draft_model_name="draft")),
    ("input-lost?", "may have refused", bls_with("lora_task_id UINT64 1")),
    ("output-lost", "gone: output_ids", ensemble_with(outputs=[*OUTPUTS, "output_ids INT32 -1"])),
    ("tensor-changed", "was TYPE_UINT32", bls_with("top_k UINT32 1")),
    ("tensor-changed", "top_k had the shape [-1, -1]", bls_with("top_k INT32 -1")),
    ("tensor-changed", "text_output had", ensemble_with(outputs=["text_output STRING -1,-1"])),
    ("tensor-changed", "could hold 9 prompts", ensemble_with(batch=9)),
    ("streaming-changed", "refuses /infer", lambda m: m.write_engine_model(decoupled="false")),
    ("streaming-changed", "all the text so far", bls_with(accumulate_tokens="true")),
    ("default-changed", "old model adds no special", lambda move: move.write_steps(add="false")),
    ("default-changed", "old model shows special", lambda move: move.write_steps(skip="false")),
    (
        "default-changed",
        "this one echoes the prompt",
        lambda move: move.write_engine_model(exclude_input_in_output="true"),
    ),
]


@pytest.mark.parametrize(("rule", "words", "change"), CASES, ids=[case[1] for case in CASES])
def test_a_loss_is_found(imported, move, rule, words, change):
    change(move)
    found = [each for each in lost(imported.new, move.old) if each[0] != "reply-differs?"]
    assert {name for name, _ in found} == {rule}
    assert words in found[0][1]
    assert run(imported.new, "--against", move.old).exit_code == (not rule.endswith("?"))


def test_an_input_that_becomes_required_is_a_loss(imported, move):
    move.write_ensemble(inputs=[*INPUTS, "tenant STRING 1 required"])
    assert ("input-lost", "These inputs are now required: tenant.") in lost(move.old, imported.old)


def test_every_rule_has_a_case():
    covered = {name.rstrip("?") for name in (*(case[0] for case in CASES), *NO_SETTING_UNDOES)}
    assert covered == {rule.id for rule in against.RULES}


def test_an_import_loses_only_what_no_setting_undoes(imported, move):
    # Without the models that they need, these never worked. Of text_input, one was read.
    move.write_bls(inputs=["text_input STRING -1 required", *INPUTS[1:], IMAGE, DRAFTS])
    found = lost(imported.new, move.old)
    assert [name for name, _ in found] == NO_SETTING_UNDOES
    assert all("without a seed" in message for _, message in found)
    assert ["Stop words" in message for _, message in found] == [False, True]


def test_a_repository_loses_nothing_against_itself(imported):
    assert lost(imported.new, imported.new) == []


def test_a_render_with_defaults_is_told_how_to_keep_the_old_behaviour(imported, move):
    flags = ("--engine", move.engine, "--hf-model", move.model, "--no-streaming")
    tritongen("render", *flags, "--set", "ensemble_through_bls=true", "-o", move.new)
    printed = run(move.new, "--against", move.old).output
    for fix in ("exclude_input_in_output=false", "sample_on_temperature=false", "--streaming"):
        assert fix in printed
    assert "This ensemble goes through the BLS model" in printed


def test_the_new_repository_is_checked_too(imported, move):
    shutil.copytree(imported.new, move.new, ignore=shutil.ignore_patterns("postprocessing"))
    assert run(move.new, "--against", move.old).exit_code == 1
    assert run(move.new, move.old, "--against", move.old).exit_code == 2
