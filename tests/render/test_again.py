"""What the next render says and removes."""

import shutil

import pytest
import yaml

from tests.support.cli import tritongen
from tritongen.formats.manifest import read_manifest


@pytest.fixture
def render_spec(shop):
    def render(deployments, *flags, status=0):
        entries = {key: {"hf-model": "model", **entry} for key, entry in deployments.items()}
        (shop.root / "spec.yaml").write_text(yaml.safe_dump(entries))
        return tritongen("render", shop.root / "spec.yaml", *flags, status=status)

    return render


A, B = {"output": "out"}, {"output": "out", "name": "b"}


def names(shop):
    return [deployment.name for deployment in read_manifest(shop.output).deployments]


def test_render_says_which_settings_differ_from_the_last_time(shop):
    first = ("--set", "max_queue_size=7", "--set", "bls_instance_count=2")
    assert "different" not in shop.render(*first)
    assert "different" not in shop.render(*first)
    printed = shop.render("--set", "bls_instance_count=3", "--served-name", "x")
    assert "--set max_queue_size is no longer given (it was 7)" in printed
    assert "--set bls_instance_count was 2, and is now 3" in printed
    assert "--served-name is new: x" in printed


def test_a_deployment_that_leaves_the_spec_is_removed_and_one_from_flags_stays(shop, render_spec):
    shop.render("--name", "c")
    render_spec({"a": A})
    alone = shop.snapshot()
    render_spec({"a": A, "b": B})
    assert "remove" in render_spec({"a": A}, "--check", status=1)
    assert "removing ensemble_b" in render_spec({"a": A})
    assert shop.snapshot() == alone
    render_spec({"a": B})
    assert names(shop) == ["b", "c"]


def test_a_hand_edit_keeps_a_leaving_deployment_unless_forced(shop, render_spec):
    render_spec({"a": A, "b": B})
    (shop.output / "ensemble_b/config.pbtxt").write_text("# mine")
    assert "was edited by hand" in render_spec({"a": A}, status=2)
    assert names(shop) == ["", "b"]
    render_spec({"a": A}, "--force")
    assert names(shop) == [""]


def test_a_repository_of_its_own_goes_too_but_not_a_copy_or_a_former_output(shop, render_spec):
    outputs = shop.root / "model_repos"
    render_spec({"a": {}, "b": {}})
    shutil.copytree(outputs / "b", outputs / "backup")
    render_spec({"a": {"output": "model_repos/next"}})
    assert {path.name for path in outputs.iterdir()} == {"a", "backup", "next"}
