import random
import shutil

import pytest

from tests.check.repository import (
    CONFIGS,
    ENSEMBLE,
    LLM,
    POST,
    PRE,
    add,
    clone,
    rewrite,
    setting,
    swap,
    write_repository,
)
from tests.check.support import found, results, run
from tests.support.engines import SHARED, needs_shared
from tritongen.trtllm.parameters import PARAMETERS


def places(root):
    return [(each["id"], each["line"], each["key"]) for each in results(root)]


def test_every_fault_of_a_file_is_found_in_one_pass_with_its_line_and_key(tmp_path):
    write_repository(
        tmp_path,
        rewrite(LLM, lambda text: "\ufeff" + text),
        swap(LLM, "max_batch_size: 8", "max_batch_size: ${size}"),
        swap(LLM, "true", "${decoupled_mode}"),
        swap(LLM, "inflight_fused_batching", "inflight"),
    )
    assert places(tmp_path) == [
        ("config-syntax", 1, None),
        ("placeholder", 3, "max_batch_size"),
        ("placeholder", 4, "decoupled"),
        ("parameter-refused", 15, "gpt_model_type"),
    ]


def test_a_misspelt_field_gets_the_nearest_real_one(tmp_path):
    (finding,) = results(
        write_repository(tmp_path, swap(POST, "instance_group", "instance_groups"))
    )
    assert (finding["line"], finding["key"]) == (9, "instance_groups")
    assert finding["fix"] == "did you mean instance_group?"


def test_a_repeated_key_is_reported_on_the_line_that_takes_effect(tmp_path):
    write_repository(tmp_path, setting("gpt_model_type", "static"))
    assert places(tmp_path) == [("parameter-refused", 21, "gpt_model_type")]


def test_a_placeholder_in_any_optional_parameter_is_harmless(tmp_path):
    optional = (key for key in PARAMETERS if f'"{key}"' not in CONFIGS[LLM])
    assert (
        found(write_repository(tmp_path, *(setting(key, f"${{{key}}}") for key in optional))) == []
    )


def test_an_oversized_config_hides_no_other_fault_and_causes_none(tmp_path):
    write_repository(tmp_path, add(PRE, "#" * 2**20), swap(POST, "size: 8", "size: 2"))
    assert found(tmp_path) == ["ensemble-batch-size", "unreadable-input"]


def test_a_deeply_nested_config_is_a_syntax_error(tmp_path):
    assert found(write_repository(tmp_path, add(PRE, "input {" * 100000))) == ["config-syntax"]


def test_an_ensemble_past_the_limit_of_steps_is_refused(tmp_path):
    write_repository(tmp_path, swap(ENSEMBLE, "step {", "step {} " * 300 + "step {"))
    assert "more than the limit of 256" in run(tmp_path).stdout


def test_a_comment_that_swallows_the_file_is_pointed_out(tmp_path):
    write_repository(tmp_path, rewrite(PRE, lambda text: f"# note\n{text}".replace("\n", "\r")))
    assert found(tmp_path) == ["config-syntax?"]


def test_ensembles_that_run_each_other_are_a_circle(tmp_path):
    edits = (swap(ENSEMBLE, f'"{PRE}"', '"inner"'), swap("inner", f'"{PRE}"', f'"{ENSEMBLE}"'))
    write_repository(tmp_path, clone(ENSEMBLE, "inner"), *edits)
    assert found(tmp_path).count("ensemble-model-missing") == 2


def test_a_backend_that_reads_tensors_from_its_model_file_need_not_declare_them(tmp_path):
    onnx = 'backend: "onnxruntime" max_batch_size: 8 output { name: "TEXT" }'
    assert found(write_repository(tmp_path, rewrite(POST, lambda _: onnx))) == []


def test_a_python_model_may_leave_its_tensors_out_only_if_it_adds_them_itself(tmp_path):
    write_repository(tmp_path, rewrite(POST, lambda _: 'backend: "python" max_batch_size: 8'))
    assert found(tmp_path) == ["ensemble-step-mismatch"] * 2
    with (tmp_path / POST / "1" / "model.py").open("a") as source:
        source.write("    def auto_complete_config(config): ...\n")
    assert found(tmp_path) == []


def test_one_rule_reports_at_most_a_hundred_faults_in_a_file(tmp_path):
    assert len(found(write_repository(tmp_path, add(PRE, "output {}" * 500)))) == 100


def test_a_damaged_manifest_hides_no_other_fault(tmp_path):
    write_repository(tmp_path, setting("max_beam_width", "0"))
    (tmp_path / "tritongen.json").write_text("{}")
    assert found(tmp_path) == ["parameter-refused", "unreadable-input"]


def test_no_damage_to_a_config_ends_in_a_traceback(tmp_path):
    rng, root = random.Random(0), write_repository(tmp_path)
    debris = ['"', "'", "\\", "{", "}", "[", "]", "${x}", "-", "9" * 30, "1e999", "\\U00110000", ""]
    statuses = set()
    for _ in range(150):
        name, text = rng.choice(list(CONFIGS.items()))
        at = rng.randrange(len(text))
        damaged = text[:at] + rng.choice(debris) + text[at + rng.choice([0, 1, 9]) :]
        (root / name / "config.pbtxt").write_text(damaged)
        statuses.add(run(root).exit_code)
        (root / name / "config.pbtxt").write_text(text)
    assert statuses == {0, 1}


def samples(kind):
    folders = sorted(path for path in (SHARED / "samples" / kind).glob("*") if path.is_dir())
    return pytest.mark.parametrize("sample", folders, ids=lambda path: path.name)


def errors(*arguments):
    return [each for each in found(*arguments) if not each.endswith("?")]


@needs_shared
@samples("engines")
def test_real_engines_and_checkpoints_have_no_errors(sample):
    assert errors(sample) == []


@needs_shared
@samples("repos")
def test_real_repositories_have_only_their_real_faults(sample, tmp_path):
    # Only the configs of these repositories were kept.
    for config in sample.glob("*/config.pbtxt"):
        version = tmp_path / config.parent.name / "1"
        version.mkdir(parents=True)
        (version / "model.py").touch()
        shutil.copy(config, version.parent)
    expected = {"sglang-demo": ["stream-ordering"], "whisper-sherpa-template": ["placeholder"] * 4}
    assert errors(tmp_path) == expected.get(sample.name, [])
