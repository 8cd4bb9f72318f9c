"""`tritongen stack kubernetes`. `objects` holds every file to the strict schema."""

import pytest

from tests.stack.tools import AWKWARD, add_engine, add_pytorch, listed, objects, pod, stack

BLS = "tensorrt_llm_bls"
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
    assert pod(found)["containers"][0]["resources"]["requests"] == {"cpu": 4, "memory": "17Gi"}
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
    assert objects(repository).keys() == {"Deployment", "PodDisruptionBudget", "Service"}
    assert "tritongen's image is in no registry" in stack("kubernetes", repository).stderr


def test_the_probes_run_the_health_check_and_outwait_it(found):
    (container,) = pod(found)["containers"]
    for probe, flags in (("readinessProbe", ["--ready"]), ("livenessProbe", [])):
        command = container[probe]["exec"]["command"]
        assert command[4:] == ["runtime.health_check", "--stall-timeout=120", *flags, BLS]
        assert container[probe]["timeoutSeconds"] > 120
    startup = container["startupProbe"]
    assert startup["periodSeconds"] * startup["failureThreshold"] == 605


def test_a_stopping_pod_has_time_to_drain_and_then_for_tritons_own_grace(repository):
    spec = pod(objects(repository, "--drain-timeout=200"))
    (container,) = spec["containers"]
    assert container["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", "10"]
    assert container["env"][0]["value"].endswith("--drain=200")
    assert spec["terminationGracePeriodSeconds"] > 10 + 200 + 30


@pytest.mark.parametrize(
    "flags, surge, outage",
    [((), 0, True), (("--surge",), 1, False), (("--replicas=2",), 0, False)],
)
def test_an_update_surges_on_request_and_an_outage_is_announced(repository, flags, surge, outage):
    strategy = objects(repository, *flags)["Deployment"]["spec"]["strategy"]["rollingUpdate"]
    assert strategy == {"maxSurge": surge, "maxUnavailable": 1 - surge}
    assert ("outage" in stack("kubernetes", repository, *flags).stderr) == outage


def test_behind_a_gateway_only_it_the_smoke_job_and_a_scraper_reach_triton(repository):
    found = listed(repository, "--openai-port=80", "--scraper-namespace=metrics", *SMOKE)
    labels = [
        item["spec"]["template"]["metadata"]["labels"]
        for item in found
        if item["kind"] in ("Deployment", "Job")
    ]
    server, smoke, gateway = ({"podSelector": {"matchLabels": each}} for each in labels)
    scraper = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "metrics"}}}
    (policy,) = (item["spec"] for item in found if item["kind"] == "NetworkPolicy")
    assert policy == {
        **server,
        "policyTypes": ["Ingress"],
        "ingress": [
            {"from": [source], "ports": [{"port": port}]}
            for source, port in ((gateway, 8001), (smoke, 8000), (scraper, 8002))
        ],
    }


@pytest.mark.parametrize("flags", [(), ("--open",)])
def test_the_gateway_needs_its_secret_unless_it_is_open(repository, flags):
    *_, gateway, _budget, _service = listed(repository, "--openai-port=80", *flags)
    (container,) = gateway["spec"]["template"]["spec"]["containers"]
    assert container["env"][0]["valueFrom"]["secretKeyRef"]["optional"] == bool(flags)
    assert ("--open" in container["args"]) == bool(flags)
    assert container["securityContext"]["runAsNonRoot"]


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


def test_a_path_in_the_claim_is_new_for_each_stack_render_and_engine(tmp_path):
    def places(*flags):
        mounts = mounted(objects(tmp_path / "repo", "--claim=models", *flags))
        return [mount["subPath"] for mount in mounts.values() if "subPath" in mount]

    add_engine(tmp_path / "repo")
    repository, engine = places()
    assert not {repository, engine} & {*places("--name=other")}
    (tmp_path / "repo/tensorrt_llm_bls/1/__pycache__").mkdir()
    assert places() == [repository, engine]
    add_engine(tmp_path / "repo", settings={"max_queue_size": "4"})
    rendered_again, same_engine = places()
    assert (rendered_again == repository, same_engine) == (False, engine)
    (tmp_path / "engine/rank0.engine").write_bytes(b"other weights")
    assert places()[1] != engine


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


def test_weights_from_the_hub_outlive_the_pod_and_get_an_optional_secret(tmp_path):
    found = objects(add_pytorch(tmp_path / "repo", hub_id="someone/model"))
    variables = {entry["name"]: entry for entry in pod(found)["containers"][0]["env"]}
    cache = variables["HF_HOME"]["value"]
    assert mounted(found)[cache]["hostPath"]["type"] == "DirectoryOrCreate"
    claimed = mounted(objects(tmp_path / "repo", "--cache-claim=hub"))[cache]
    assert claimed["persistentVolumeClaim"] == {"claimName": "hub"}
    assert variables["HF_TOKEN"]["valueFrom"]["secretKeyRef"]["optional"]
