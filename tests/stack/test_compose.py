"""`tritongen stack compose`, as the real Compose reads it."""

import shutil
from pathlib import Path

import pytest

from tests.stack.tools import (
    AWKWARD,
    add_engine,
    add_pytorch,
    base_image,
    compose_config,
    composed,
    edit_settings,
    set_parameter,
    stack,
    written,
)
from tests.support.tokenizers import write_model
from tests.support.triton import rendered

REPOSITORY = "/opt/tritongen/repository"


def triton(repository, *flags):
    return composed(repository, *flags)["services"]["triton"]


def binds(service):
    mounts = [volume for volume in service["volumes"] if volume["type"] == "bind"]
    assert all(mount["read_only"] for mount in mounts)
    return {mount["target"]: mount["source"] for mount in mounts}


def gpus(service):
    (device,) = service["deploy"]["resources"]["reservations"]["devices"]
    return device["count"]


def test_an_engine_gets_its_releases_image_its_mounts_and_nvidias_limits(tmp_path):
    repository = add_engine(tmp_path / "repo", engine_path="/engines/llama")
    service = triton(repository)
    assert base_image(service) == "nvcr.io/nvidia/tritonserver:25.05-trtllm-python-py3"
    assert binds(service) == {
        REPOSITORY: str(repository),
        "/engines/llama": str(tmp_path / "engine"),
    }
    assert gpus(service) == 1
    assert int(service["shm_size"]) == 2 * 2**30
    assert service["ulimits"] == {"memlock": -1}
    assert "mpirun" not in service["command"]


@pytest.mark.parametrize("flags, host", [((), "127.0.0.1"), (("--host", "::1"), "::1")])
def test_ports_are_published_on_loopback_or_the_chosen_address(tmp_path, flags, host):
    ports = triton(add_engine(tmp_path / "repo"), *flags)["ports"]
    assert [(p["host_ip"], p["published"], p["target"]) for p in ports] == [
        (host, str(port), port) for port in (8000, 8001, 8002)
    ]


@pytest.mark.parametrize(
    "ranks, settings, expected",
    [
        (4, {}, 4),
        (1, {"gpu_device_ids": "2"}, 3),
        (2, {"engine_instance_count": "2"}, 2),
        (2, {"engine_instance_count": "2", "gpu_device_ids": "0,1;2,3"}, 4),
    ],
)
def test_the_container_has_every_gpu_that_a_rank_is_put_on(tmp_path, ranks, settings, expected):
    assert gpus(triton(add_engine(tmp_path / "repo", ranks=ranks, settings=settings))) == expected


def test_a_gpu_that_a_template_names_counts_as_one_that_is_set(tmp_path):
    template = tmp_path / "mine/models/engine.pbtxt.j2"
    template.parent.mkdir(parents=True)
    template.write_text(
        '{% extends "tritongen/models/engine.pbtxt.j2" %}{% block extra %}\n'
        'parameters { key: "gpu_device_ids", value { string_value: "3" } }\n{% endblock %}'
    )
    assert gpus(triton(add_engine(tmp_path / "repo", templates=tmp_path / "mine"))) == 4


def test_a_deployment_whose_folders_were_deleted_is_neither_checked_nor_mounted(tmp_path):
    repository = add_engine(add_engine(tmp_path / "repo"), "b")
    for folder in repository.glob("*_b"):
        shutil.rmtree(folder)
    service = triton(repository)
    assert service["healthcheck"]["test"][-2:] == ["--ready", "tensorrt_llm_bls"]
    assert binds(service).keys() == {REPOSITORY, str(tmp_path / "engine")}
    assert "mpirun" not in service["command"]


def test_several_engines_are_orchestrated_and_each_is_health_checked(tmp_path):
    repository = add_engine(tmp_path / "repo")
    service = triton(add_engine(repository, "b", settings={"gpu_device_ids": "1"}))
    assert service["environment"]["TRTLLM_ORCHESTRATOR"] == "1"
    assert "--cuda-memory-pool-byte-size=1:0" in service["command"]
    assert gpus(service) == 2
    assert service["healthcheck"]["test"][-2:] == ["tensorrt_llm_bls", "tensorrt_llm_bls_b"]


def test_the_health_check_and_the_drain_run_from_the_repository(tmp_path):
    service = triton(add_engine(tmp_path / "repo"), "--stall-timeout=40", "--drain-timeout=7")
    script = ["env", f"PYTHONPATH={REPOSITORY}/tensorrt_llm_bls/1"]
    script += ["python3", "-m", "runtime.health_check"]
    flags = ["--stall-timeout=40", "--ready", "tensorrt_llm_bls"]
    assert service["healthcheck"]["test"] == ["CMD", *script, *flags]
    assert service["healthcheck"]["timeout"] == "1m0s"
    assert service["environment"]["TRITONGEN_DRAIN"].split() == [*script, "--drain=7"]


def test_awkward_paths_stay_text(tmp_path):
    repository = add_engine(tmp_path / AWKWARD / "repo", engine_path=f"/e: {AWKWARD}\n")
    assert binds(triton(repository)) == {
        REPOSITORY: str(repository),
        f"/e: {AWKWARD}\n": str(tmp_path / AWKWARD / "engine"),
    }


def test_a_file_beside_its_repository_can_move_with_it(tmp_path):
    repository = add_engine(tmp_path / "before" / "repo", engine_path="/engine")
    written("compose", repository, "-o", tmp_path / "before" / "compose.yml")
    after = (tmp_path / "before").rename(tmp_path / "after")
    service = compose_config(after / "compose.yml")["services"]["triton"]
    dockerfile = Path(service["build"]["context"], service["build"]["dockerfile"]).resolve()
    assert f" AS {service['build']['target']}\n" in dockerfile.read_text()
    assert binds(service) == {
        REPOSITORY: str(after / "repo"),
        "/engine": str(after / "engine"),
    }


def test_an_engine_that_was_not_read_is_expected_at_the_same_path_on_the_host(tmp_path):
    absent = str(tmp_path / "absent")
    repository = rendered(tmp_path / "repo", write_model(tmp_path / "model"), engine_path=absent)
    assert binds(triton(repository))[absent] == absent
    assert f"warning: {absent} is not on this machine" in stack("compose", repository).stderr


def test_a_link_that_leads_out_of_a_mount_is_warned_of(tmp_path):
    repository = add_engine(tmp_path / "repo", engine_path="/engine")
    (tmp_path / "engine" / "inner").symlink_to("rank0.engine")
    assert "warning" not in stack("compose", repository).stderr
    (tmp_path / "engine" / "outer").symlink_to("../model/config.json")
    assert "outer is a link that the container cannot" in stack("compose", repository).stderr


@pytest.mark.parametrize("private", ["repo", "repo/ensemble", "engine/config.json"])
def test_a_mount_that_only_its_owner_can_read_is_warned_of(tmp_path, private):
    repository = add_engine(tmp_path / "repo")
    (tmp_path / private).chmod(0o700)
    for platform in ("compose", "kubernetes"):
        notes = stack(platform, repository).stderr
        assert f"warning: {tmp_path / private} is not readable by other users" in notes


def test_a_private_record_of_a_download_is_not_warned_of(tmp_path):
    repository = add_engine(tmp_path / "repo")
    (tmp_path / "engine/.cache").mkdir(mode=0o700)
    assert "warning" not in stack("compose", repository).stderr


def test_a_settings_relative_path_needs_no_mount_of_its_own(tmp_path):
    repository = add_engine(tmp_path / "repo", engine_path="/engine")
    set_parameter(repository, "tensorrt_llm", "xgrammar_tokenizer_info_path", "info.json")
    assert binds(triton(repository)).keys() == {REPOSITORY, "/engine"}


def test_deployments_of_one_engine_share_its_mount(tmp_path):
    repository = add_engine(tmp_path / "repo")
    assert len(triton(add_engine(repository, "b", folder="engine"))["volumes"]) == 2


def test_the_pytorch_runtime_mounts_local_weights_and_starts_no_mpirun(tmp_path):
    repository = add_pytorch(tmp_path / "repo", tensor_parallel_size="2")
    service, weights = triton(repository), str(tmp_path / "model")
    assert binds(service) == {REPOSITORY: str(repository), weights: weights}
    assert gpus(service) == 2
    assert "mpirun" not in service["command"]
    assert "HF_TOKEN" not in service["environment"]
    assert "not yet been run on TensorRT-LLM" in stack("compose", repository).stderr


def test_adapters_and_a_draft_model_are_mounted(tmp_path):
    repository = add_pytorch(tmp_path / "repo")
    edit_settings(repository, "Contract", adapters={"sql": "/adapters/sql"})
    edit_settings(repository, "LLM", speculative_config={"speculative_model_dir": "/draft"})
    assert binds(triton(repository)).items() >= {("/adapters/sql",) * 2, ("/draft",) * 2}


def test_weights_from_the_hub_get_a_cache_and_the_shells_token(tmp_path):
    text = written("compose", add_pytorch(tmp_path / "repo", hub_id="someone/model"))
    service = compose_config("-", {"HF_TOKEN": "synthetic"}, text)["services"]["triton"]
    assert service["environment"]["HF_TOKEN"] == "synthetic"
    (cache,) = (volume for volume in service["volumes"] if volume["type"] == "volume")
    assert cache["target"] == service["environment"]["HF_HOME"]


def test_a_smoke_image_adds_a_service_that_tests_the_server(tmp_path):
    project = composed(add_engine(tmp_path / "repo"), "--smoke-image", "mine/tritongen:1")
    smoke = project["services"]["smoke"]
    assert smoke["image"] == "mine/tritongen:1"
    assert smoke["command"] == ["tritongen", "smoke", "--url", "triton:8000", "--wait", "3600"]
