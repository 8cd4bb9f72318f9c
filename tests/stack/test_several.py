"""Several repositories in one stack, and the gateway before them."""

import pytest

from tests.stack.test_compose import REPOSITORY, binds
from tests.stack.test_refusals import refusal
from tests.stack.tools import (
    add_engine,
    base_image,
    compose_config,
    composed,
    listed,
    set_parameter,
    stack,
    written,
)
from tritongen.stack.images import GATEWAY_BASE
from tritongen.trtllm.parameters import KV_FRACTION
from tritongen.trtllm.releases import Release

SMOKE = ("--smoke-image", "mine/tritongen:1")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    llama = add_engine(tmp_path_factory.mktemp("a") / "Llama", ranks=2, engine_path="/engine")
    folder = tmp_path_factory.mktemp("b") / "small"
    return llama, add_engine(folder, version="0.20.0", engine_path="/engine")


def repositories(tmp_path, **settings):
    return [add_engine(tmp_path / n / n, settings=each) for n, each in settings.items()]


def devices(project):
    return {
        name: service["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"]
        for name, service in project["services"].items()
    }


def order(project):
    return {
        name: {other: need["condition"] for other, need in service["depends_on"].items()}
        for name, service in project["services"].items()
        if "depends_on" in service
    }


def test_each_repository_gets_its_own_server_image_ports_and_gpus(pair):
    project = composed(*pair)
    assert devices(project) == {"triton-llama": ["0", "1"], "triton-small": ["2"]}
    assert order(project) == {}
    first, second = project["services"].values()
    assert "25.05" in base_image(first)
    assert base_image(second) == Release.parse("0.20.0").image
    assert [port["published"] for port in first["ports"]] == ["8000", "8001", "8002"]
    assert [port["published"] for port in second["ports"]] == ["8010", "8011", "8012"]
    for service, repository in zip((first, second), pair, strict=True):
        assert binds(service) == {
            REPOSITORY: str(repository),
            "/engine": str(repository.parent / "engine"),
        }
        assert service["working_dir"] == REPOSITORY
        assert service["healthcheck"]["test"][-1] == "tensorrt_llm_bls"
    # Only ranks that never listen are started in explicit mode.
    assert not any("model-control" in word for word in second["command"])
    assert not any("model-control" in w for w in first["command"][: first["command"].index(":")])


def test_each_server_gets_a_smoke_test(pair):
    services = composed(*pair, *SMOKE)["services"]
    assert "triton-small:8000" in services["smoke-triton-small"]["command"]
    jobs = [item["metadata"]["name"] for item in listed(*pair, *SMOKE) if item["kind"] == "Job"]
    assert jobs == ["triton-llama-smoke", "triton-small-smoke"]


def test_images_are_given_for_each_release(pair):
    services = composed(*pair, "--image", "a:1", "--image", "b:1")["services"]
    assert [base_image(service) for service in services.values()] == ["a:1", "b:1"]
    assert "once for each repository" in refusal("compose", *pair, "--image", "a:1")
    assert "3 times for 2" in refusal("compose", *pair, *["--image", "a:1"] * 3)


def test_folders_of_one_name_get_different_names_and_one_folder_is_refused(pair, tmp_path):
    twin = add_engine(tmp_path / "llama")
    assert list(composed(pair[0], twin, "--name", "x")["services"]) == ["x-llama", "x-llama-2"]
    assert "is given twice" in refusal("compose", twin, twin / ".." / "llama")


def test_gpus_are_chosen_by_flag_or_by_the_repository(pair, tmp_path):
    project = composed(*pair, "--gpus", "4,5", "--gpus", "1")
    assert devices(project) == {"triton-llama": ["4", "5"], "triton-small": ["1"]}
    assert devices(composed(pair[1], "--gpus", "3")) == {"triton": ["3"]}
    project = composed(*repositories(tmp_path, free={}, pinned={"gpu_device_ids": "0"}))
    assert devices(project) == {"triton-free": ["1"], "triton-pinned": ["0"]}


def test_servers_that_share_a_gpu_start_in_order_with_the_largest_cache_last(tmp_path):
    shared = repositories(tmp_path, large={}, small={KV_FRACTION: "0.2"}, apart={})
    project = composed(*shared, *("--gpus", "0") * 2, "--gpus", "1")
    assert order(project) == {"triton-large": {"triton-small": "service_healthy"}}
    message = refusal("compose", shared[0], shared[2], "--gpus", "0")
    assert "would leave only 10% of its free memory" in message
    assert f"--set {KV_FRACTION}=0.45" in message


def test_repositories_that_name_one_gpu_share_it(tmp_path):
    settings = {"gpu_device_ids": "0", KV_FRACTION: "0.45"}
    project = composed(*repositories(tmp_path, a=settings, b=settings))
    assert order(project) == {"triton-b": {"triton-a": "service_healthy"}}


def test_each_kubernetes_service_selects_its_own_pods(pair):
    found = listed(*pair, "--openai-port", "9000", "--claim", "models")
    pods = {
        item["metadata"]["name"]: item["spec"]["template"]
        for item in found
        if item["kind"] == "Deployment"
    }
    assert list(pods) == ["triton-llama", "triton-small", "triton-llama-small-gateway"]
    for service in (item for item in found if item["kind"] == "Service"):
        selector = service["spec"]["selector"].items()
        selected = [
            name for name, pod in pods.items() if selector <= pod["metadata"]["labels"].items()
        ]
        assert selected == [service["metadata"]["name"].removesuffix("-headless")]
    llama, small, gateway = (pod["spec"]["containers"][0] for pod in pods.values())
    assert [each["resources"]["limits"]["nvidia.com/gpu"] for each in (llama, small)] == [2, 1]
    assert "nvidia" not in str(gateway["resources"])
    headless = [item["metadata"]["name"] for item in found if item["spec"].get("clusterIP")]
    assert gateway["args"][:2] == [f"--url=dns:///{name}:8001" for name in headless]
    budgets = [item["spec"]["selector"] for item in found if item["kind"] == "PodDisruptionBudget"]
    assert budgets == [{"matchLabels": pod["metadata"]["labels"]} for pod in pods.values()]
    (key,) = (entry for entry in gateway["env"] if entry["name"] == "TRITONGEN_API_KEY")
    assert key["valueFrom"]["secretKeyRef"]["name"] == "triton-llama-small-gateway"


def test_one_gateway_serves_all_and_takes_its_key_from_the_shell(pair, monkeypatch):
    monkeypatch.setenv("TRITONGEN_API_KEY", "synthetic-key")
    for platform in ("kubernetes", "compose"):
        result = stack(platform, *pair, "--openai-port", "9000")
        assert "synthetic-key" not in result.output
    services = compose_config("-", {"TRITONGEN_API_KEY": "other"}, result.stdout)["services"]
    gateway = services["gateway"]
    assert (base_image(gateway), binds(gateway)) == (GATEWAY_BASE, {})
    assert gateway["command"] == [
        *("--url=triton-llama:8001", "--url=triton-small:8001", "--host=0.0.0.0", "--port=8080"),
        *("--workers=1", "--drain-seconds=60", "--open"),
    ]
    assert gateway["environment"]["TRITONGEN_API_KEY"] == "other"
    assert [(p["host_ip"], p["published"]) for p in gateway["ports"]] == [("127.0.0.1", "9000")]
    assert "deploy" not in gateway


def test_the_gateway_gets_a_worker_for_each_128_of_the_batch(tmp_path):
    repository = add_engine(tmp_path / "repo")
    set_parameter(repository, "tensorrt_llm_bls", "max_batch_size", "512")
    assert (
        "--workers=4" in composed(repository, "--openai-port=80")["services"]["gateway"]["command"]
    )


def published(text, key="synthetic-key"):
    services = compose_config("-", {"TRITONGEN_API_KEY": key}, text)["services"]
    return {name: {p["host_ip"] for p in service["ports"]} for name, service in services.items()}


def test_only_the_gateway_is_public_unless_triton_is_asked_for(pair):
    flags = ["compose", pair[0], "--openai-port=9000", "--host=0.0.0.0"]
    result = stack(*flags)
    assert published(result.stdout) == {"gateway": {"0.0.0.0"}, "triton": {"127.0.0.1"}}
    assert "warning" not in result.stderr
    result = stack(*flags, "--triton-host=0.0.0.0")
    assert published(result.stdout)["triton"] == {"0.0.0.0"}
    assert "warning: Triton's own ports are published on 0.0.0.0" in result.stderr


@pytest.mark.parametrize("variables", [{}, {"TRITONGEN_API_KEY": ""}])
def test_a_public_gateway_does_not_start_without_a_key_unless_it_is_open(pair, variables):
    flags = ["compose", pair[0], "--openai-port=9000", "--host=0.0.0.0"]
    with pytest.raises(AssertionError, match="the gateway is public, so set a key"):
        compose_config("-", variables, written(*flags))
    assert '"--open"' not in written(*flags)
    gateway = compose_config("-", variables, written(*flags, "--open"))["services"]["gateway"]
    assert "--open" in gateway["command"]


def test_a_gateway_that_cannot_run_is_reported(pair, tmp_path):
    assert "a port of the service triton-small" in refusal("compose", *pair, "--openai-port", 8011)
    old = add_engine(tmp_path / "old")
    (old / "gateway.pyz").unlink()
    assert "gateway.pyz is missing" in refusal("compose", old, "--openai-port", 9000)
    assert "gateway:" not in written("compose", old)
