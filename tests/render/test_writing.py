"""Rendering again, safely."""

import errno
import itertools
import json
import os
import signal
from pathlib import Path

import pytest

from tritongen import __version__


def edit(path):
    path.write_text(path.read_text() + "# mine\n")


def test_the_same_input_gives_the_same_bytes_in_any_folder(shop):
    shop.render("--engine", shop.engine())
    first = shop.snapshot()
    assert "already up to date" in shop.render("--engine", shop.engine())
    shop.output = shop.root / "elsewhere"
    shop.render("--engine", shop.engine())
    assert shop.snapshot() == first


def test_a_hand_edit_is_kept_unless_forced(shop):
    shop.render()
    clean = shop.snapshot()
    edit(shop.output / "ensemble/config.pbtxt")
    edited = shop.snapshot()
    assert "ensemble/config.pbtxt was edited by hand" in shop.render("--no-streaming", status=2)
    assert shop.snapshot() == edited
    shop.render("--force")
    assert shop.snapshot() == clean


def test_a_checkout_with_windows_line_endings_is_no_hand_edit(shop):
    shop.render()
    config = shop.output / "ensemble/config.pbtxt"
    config.write_bytes(config.read_bytes().replace(b"\n", b"\r\n"))
    assert "1 file changed" in shop.render()


@pytest.mark.parametrize("path", ["tensorrt_llm/config.pbtxt", "ensemble/2/model.py"])
def test_a_foreign_model_of_the_same_name_is_not_touched_unless_forced(shop, path):
    (shop.output / path).parent.mkdir(parents=True)
    (shop.output / path).write_text("theirs")
    before = shop.snapshot()
    assert "not written by tritongen" in shop.render(status=2)
    assert shop.snapshot() == before
    shop.render("--force")


def test_other_models_and_files_and_names_survive(shop):
    shop.render("--name", "a")
    for path in ("guardrail/config.pbtxt", "tensorrt_llm_a/1/rank0.engine"):
        (shop.output / path).parent.mkdir(exist_ok=True)
        (shop.output / path).write_text("theirs")
    before = shop.snapshot()
    shop.render("--name", "b")
    shop.render("--name", "a", "--force")
    after = shop.snapshot()
    assert {path for path in before if before[path] != after[path]} == {
        "tritongen.json",
        "tensorrt_llm_a/config.pbtxt",
    }
    assert shop.config("ensemble_b").ensemble_scheduling.step[1].model_name == "tensorrt_llm_b"


def test_dry_run_and_check_write_nothing_and_check_shows_the_drift(shop):
    assert "create ensemble/config.pbtxt" in shop.render("--dry-run")
    shop.render("--check", status=1)
    assert not shop.output.exists()
    shop.render()
    before = shop.snapshot()
    shop.render("--check")
    drift = shop.render("--check", "--set", "triton_max_batch_size=5", status=1)
    assert "+max_batch_size: 5" in drift
    assert shop.snapshot() == before


@pytest.mark.parametrize("target", [(os, "fsync"), (Path, "replace"), (Path, "mkdir")])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_at_any_step_leaves_the_previous_repository_whole(
    shop, monkeypatch, target, error
):
    shop.render()
    before, real = shop.snapshot(), getattr(*target)
    for failing_call in (0, 1, 2, 3):
        calls = itertools.count()

        def flaky(*arguments, calls=calls, failing_call=failing_call, **options):
            if next(calls) == failing_call * (1 if target[1] == "mkdir" else 9):
                raise error
            return real(*arguments, **options)

        monkeypatch.setattr(*target, flaky)
        printed = shop.render("--name", "b", status=2 if isinstance(error, OSError) else 130)
        assert "No space left" in printed or isinstance(error, KeyboardInterrupt)
        assert shop.snapshot() == before


def test_a_signal_during_the_renames_waits_until_they_are_done(shop, monkeypatch, request):
    # A background job starts with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    real = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *a: (signal.raise_signal(signal.SIGINT), real(*a)))
    shop.render(status=130)
    assert "no drift" in shop.render("--check")


@pytest.mark.parametrize("name", ["../x", "a/b", "..", ".hidden", "a b", "x\n", "é"])
def test_a_name_cannot_leave_the_output_folder(shop, name):
    assert "cannot name a folder" in shop.render("--name", name, status=2)


def test_a_name_cannot_take_another_deployments_model(shop):
    shop.render()
    assert "both have a model named tensorrt_llm_bls" in shop.render("--name", "bls", status=2)


def test_neither_a_link_nor_a_manifest_leads_a_write_outside(shop):
    shop.output.mkdir()
    (shop.output / "ensemble").symlink_to(shop.model)
    assert "symbolic link" in shop.render("--force", status=2)
    manifest = {"version": 1, "deployments": [], "shared_files": {"../model/config.json": ""}}
    (shop.output / "tritongen.json").write_text(json.dumps(manifest))
    assert "outside the repository" in shop.render(status=2)


@pytest.mark.parametrize("name", ["../outside", "/outside", "..", "a\\..\\..\\b"])
def test_a_models_name_in_the_manifest_cannot_lead_outside(shop, name):
    shop.render()
    manifest = shop.output / "tritongen.json"
    manifest.write_text(manifest.read_text().replace('"tensorrt_llm"', json.dumps(name)))
    assert "outside the repository" in shop.render("--name", "b", status=2)


@pytest.mark.parametrize("flags", [[], ["--name", "b"]])
def test_a_manifest_keeps_the_fields_of_a_later_version_and_records_its_writer(shop, flags):
    def levels(document):
        deployment = document["deployments"][0]
        return [document, deployment, deployment["engine"], deployment["engine"]["decoder"]]

    shop.render()
    path = shop.output / "tritongen.json"
    document = json.loads(path.read_text()) | {"tritongen_version": "9.0"}
    for level in levels(document):
        level["later"] = {"a": [1]}
    path.write_text(json.dumps(document))
    shop.render("--no-streaming", *flags)
    document = json.loads(path.read_text())
    assert [level.get("later") for level in levels(document)] == [{"a": [1]}] * 4
    assert document["tritongen_version"] == __version__


def test_a_manifest_holds_a_path_that_is_not_utf8(shop):
    flags = ["--engine", shop.engine(name=os.fsdecode(b"\xff")), "--engine-path", "/e"]
    shop.render(*flags)
    assert "no drift" in shop.render(*flags, "--check")


def test_a_repository_that_others_cannot_read_draws_a_warning(shop, request):
    previous = os.umask(0o077)
    request.addfinalizer(lambda: os.umask(previous))
    assert "chmod -R a+rX" in shop.render()
    for path in shop.output.rglob("*"):
        path.chmod(0o755)
    assert "chmod" not in shop.render()


def test_a_newer_manifest_asks_for_an_upgrade(shop):
    shop.output.mkdir()
    (shop.output / "tritongen.json").write_text('{"version": 2}')
    assert "upgrade tritongen" in shop.render(status=2)


@pytest.mark.parametrize(
    "path",
    [
        '/a b/"q"',
        "/back\\slash\\n",
        "/a,b:c",
        "/模型/é🙂",
        "/{{ x }}/$HOME/#",
        "/new\nline\t\x7f\u2028",
    ],
)
def test_a_path_arrives_in_the_config_unchanged(shop, path):
    shop.render("--engine-path", path)
    assert shop.parameters()["gpt_model_path"] == path


@pytest.mark.parametrize(
    ("old", "new"),
    [('"max_batch_size": 64', '"max_batch_size": "64"'), ('"bls":', '"x":'), ('"1.2.1"', '"new"')],
)
def test_a_damaged_manifest_is_named_and_force_gets_past_it(shop, old, new):
    shop.render()
    manifest = shop.output / "tritongen.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert "tritongen.json is damaged" in shop.render(status=2)
    shop.render("--force")
    shop.render("--check")
