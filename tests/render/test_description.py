"""A deployment's description and names, and reading them back from its configs."""

import ast
import shutil
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pytest

from tests.support.tokenizers import write_model
from tritongen.errors import InputError
from tritongen.render.shipping import PACKAGES, runtime_files
from tritongen.runtime.description import ROLES, Description
from tritongen.triton.deployments import read_deployments

OWN_GPU = Path(__file__).with_name("templates") / "own-gpu"
PLAIN = Description("text", "engine", "1.2.1", {role: role for role in ROLES}, "m", 64, 9, 8)


def described(shop):
    (deployed,) = read_deployments(shop.output)
    return deployed.description


def test_a_description_survives_its_parameters_and_nothing_else_passes_for_one():
    full = replace(PLAIN, served_names=("a", "b/c"), chat=True, max_decoder_prompt_len=3)
    assert Description.from_parameters(full.to_parameters() | {"later": "x"}) == full
    assert Description.from_parameters({"served_model_name": "m", "chat": "true"}) is None
    assert Description.from_parameters(full.to_parameters() | {"chat": "perhaps"}) is None


@pytest.mark.parametrize(
    ("batch", "at_once", "processes"), [(1, 1, 1), (256, 128, 2), (4096, 2048, 8)]
)
def test_the_batch_size_gives_a_requests_share_and_the_bls_instances(
    shop, batch, at_once, processes
):
    shop.render("--engine", shop.engine(build={"max_batch_size": batch}))
    assert (described(shop).sequences_at_once, described(shop).processes) == (at_once, processes)
    assert shop.config("tensorrt_llm_bls").instance_group[0].count == processes


def test_a_folder_of_the_hub_cache_is_served_under_its_id_and_no_path_is_published(shop):
    shop.render()
    assert (described(shop).served_model_name, described(shop).hf_model) == ("model", "model")
    shop.model = write_model(shop.root / "hub/models--org--tiny-1B/snapshots" / ("a" * 40))
    shop.render("--runtime", "pytorch", "--served-name", "gpt-4", "--served-name", "org/tiny")
    names = described(shop)
    assert (names.served_model_name, names.hf_model) == ("tiny-1B", "org/tiny-1B")
    assert names.served_names == ("gpt-4", "org/tiny")
    assert not any(str(shop.root) in p.read_text() for p in shop.output.glob("*/config.pbtxt"))


def test_each_role_can_have_any_name(shop):
    shop.render()
    shop.render("--model-name", "ensemble=llama", "--model-name", "engine=trt")
    assert (described(shop).models["ensemble"], described(shop).models["engine"]) == (
        "llama",
        "trt",
    )
    assert shop.settings("EngineLink", "tensorrt_llm_bls")["model"] == "trt"
    assert not (shop.output / "ensemble").exists()


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (("--model-name", "ensembel=x"), "did you mean ensemble?"),
        (("--model-name", "bls=../x"), "cannot name a folder"),
        (("--model-name", "bls=ensemble"), "both have a model named ensemble"),
        (("--served-name", "a,b"), "cannot name a model"),
    ],
)
def test_a_bad_name_is_refused(shop, flags, says):
    assert says in shop.render(*flags, status=2)


def test_a_templates_gpu_counts_for_the_placement_and_for_the_shares(shop):
    shop.render("--engine", shop.engine(), "--engine-path", "/e", "--templates", OWN_GPU)
    shop.render("--engine", shop.engine(), "--name", "b")
    first, second = read_deployments(shop.output)
    assert (first.placement.gpus, second.placement.gpus) == ([3], [0])
    assert first.placement.kv_fraction == second.placement.kv_fraction == 0.9
    (path,) = first.host_paths
    assert (path.source, path.target) == (shop.root / "engine", PurePosixPath("/e"))


def test_a_deployment_whose_folders_were_deleted_is_gone(shop):
    shop.render()
    shop.render("--name", "b")
    shutil.rmtree(shop.output / "ensemble_b")
    with pytest.raises(InputError, match="ensemble_b is missing"):
        read_deployments(shop.output)
    for folder in shop.output.glob("*_b"):
        shutil.rmtree(folder)
    assert described(shop).models["ensemble"] == "ensemble"
    assert "removing ensemble_b" in shop.render()
    assert shop.parameters()["kv_cache_free_gpu_mem_fraction"] == "0.9"


@pytest.mark.parametrize("package", PACKAGES)
def test_what_ships_holds_every_package_that_it_imports(package):
    files = runtime_files(package)
    stems = {tuple(path.removesuffix(".py").removesuffix("/__init__").split("/")) for path in files}
    for path, source in files.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.level and node.module:
                assert (*path.split("/")[: -node.level], *node.module.split(".")) in stems, path
