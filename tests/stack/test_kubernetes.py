"""`tritongen stack kubernetes`. `objects` holds every file to the strict schema."""

from pathlib import Path

import pytest

from tests.stack.tools import AWKWARD, add_engine, add_pytorch, objects, pod, stack
from tritongen.stack import health

SMOKE = ("--smoke-image", "mine/tritongen:1")


def mounted(found):
    """Each mount with its volume, by the path in the container."""
    volumes = {volume["name"]: volume for volume in pod(found)["volumes"]}
    mounts = pod(found)["containers"][0]["volumeMounts"]
    assert {mount["name"] for mount in mounts} == volumes.keys()
    return {mount["mountPath"]: mount | volumes[mount["name"]] for mount in mounts}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster") / "Llama_3.1"
    return add_engine(folder, ranks=2, engine_path="/engines/llama")


@pytest.fixture(scope="module")
def found(repository):
    return objects(repository, "--replicas", "3", "--load-timeout", "601", *SMOKE)


def test_each_replica_asks_for_the_engines_gpus(found):
    assert found["Deployment"]["spec"]["replicas"] == 3
    assert pod(found)["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": 2}
    assert mounted(found)["/dev/shm"]["emptyDir"] == {"medium": "Memory", "sizeLimit": "2Gi"}


def test_the_service_selects_the_servers_and_not_the_smoke_job(found):
    selector = found["Service"]["spec"]["selector"].items()
    assert selector <= found["Deployment"]["spec"]["template"]["metadata"]["labels"].items()
    assert not selector <= found["Job"]["spec"]["template"]["metadata"]["labels"].items()


def test_the_smoke_job_tests_the_service_once(found):
    (container,) = pod(found, "Job")["containers"]
    assert found["Service"]["metadata"]["name"] == "triton-llama-3-1"
    assert container["image"] == "mine/tritongen:1"
    assert container["command"][1:] == ["smoke", "--url", "triton-llama-3-1:8000", "--wait", "601"]
    assert found["Job"]["spec"]["backoffLimit"] == 0


def test_without_a_smoke_image_there_is_no_job_and_the_user_is_told_why(repository):
    assert list(objects(repository)) == ["Deployment", "Service", "ConfigMap"]
    assert "tritongen's image is in no registry" in stack("kubernetes", repository).stderr


def test_the_probes_run_the_mounted_health_check_and_outwait_it(found):
    (container,) = pod(found)["containers"]
    for probe, flags in (("readinessProbe", ["--ready"]), ("livenessProbe", [])):
        python, script, *arguments = container[probe]["exec"]["command"]
        volume = mounted(found)[str(Path(script).parent)]
        assert volume["configMap"]["name"] == found["ConfigMap"]["metadata"]["name"]
        assert found["ConfigMap"]["data"][Path(script).name] == Path(health.__file__).read_text()
        assert [python, *arguments] == ["python3", "--stall-timeout=120", *flags, "ensemble"]
        assert container[probe]["timeoutSeconds"] > 120
    startup = container["startupProbe"]
    assert startup["periodSeconds"] * startup["failureThreshold"] == 605


def test_prometheus_is_pointed_at_the_port_that_triton_is_given(found):
    annotations = found["Deployment"]["spec"]["template"]["metadata"]["annotations"]
    assert annotations["prometheus.io/scrape"] == "true"
    port = annotations["prometheus.io/port"]
    assert f"--metrics-port={port}" in pod(found)["containers"][0]["args"]


def test_rendering_again_changes_the_pod_so_that_it_restarts(tmp_path):
    before = objects(add_engine(tmp_path / "repo"))["Deployment"]["spec"]["template"]
    after = objects(add_engine(tmp_path / "repo", settings={"max_queue_size": "4"}))
    assert after["Deployment"]["spec"]["template"]["spec"] == before["spec"]
    assert after["Deployment"]["spec"]["template"]["metadata"] != before["metadata"]


def test_a_claim_replaces_the_nodes_folders(repository):
    mounts = mounted(objects(repository, "--claim", "123"))
    engine = mounts["/engines/llama"]
    assert engine["persistentVolumeClaim"] == {"claimName": "123", "readOnly": True}
    assert not any("hostPath" in mount for mount in mounts.values())
    notes = stack("kubernetes", repository, "--claim", "123").stderr
    assert f"{repository.parent / 'engine'} as {engine['subPath']}" in notes


def test_awkward_paths_and_names_stay_text(tmp_path):
    repository = add_engine(tmp_path / AWKWARD / "repo", engine_path=f"/{AWKWARD}")
    found = objects(repository, "--name", "no")
    engine = mounted(found)[f"/{AWKWARD}"]
    assert engine["hostPath"] == {"path": str(tmp_path / AWKWARD / "engine"), "type": "Directory"}
    assert engine["readOnly"]
    assert found["Service"]["metadata"]["name"] == "no"


def test_a_file_that_a_setting_names_is_mounted_too(tmp_path):
    path = "/grammars/info.json"
    settings = {"guided_decoding_backend": "xgrammar", "xgrammar_tokenizer_info_path": path}
    found = objects(add_engine(tmp_path / "repo", settings=settings))
    assert mounted(found)[path]["hostPath"] == {"path": path, "type": "File"}


def test_weights_from_the_hub_get_a_cache_and_an_optional_secret(tmp_path):
    found = objects(add_pytorch(tmp_path / "repo", hub_id="someone/model"))
    variables = {entry["name"]: entry for entry in pod(found)["containers"][0]["env"]}
    assert "emptyDir" in mounted(found)[variables["HF_HOME"]["value"]]
    assert variables["HF_TOKEN"]["valueFrom"]["secretKeyRef"]["optional"]
