"""The root docker-compose.yml and Dockerfile as text. tests/containers runs them."""

from pathlib import Path

import pytest
import yaml

from tests.stack.tools import ROOT, compose_config

COMPOSE = ROOT / "docker-compose.yml"


def instructions():
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def services():
    return compose_config(COMPOSE)["services"]


def test_every_port_is_published_on_loopback(services):
    ports = [
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    wanted = {"gateway": [8080], "triton": [8000, 8001, 8002], "whisper": [8010, 8011, 8012]}
    assert ports == [(name, "127.0.0.1", str(p), p) for name in wanted for p in wanted[name]]
    assert int(services["triton"]["shm_size"]) >= 2**30


def test_each_repository_of_the_spec_is_served(services):
    deployments = yaml.safe_load((ROOT / "tritongen.yaml").read_text())["deployments"].values()
    served = {s["command"][2] for s in services.values() if s["command"][1] == "serve"}
    assert served == {f"/app/{deployment['output']}" for deployment in deployments}


def test_no_service_is_root_and_each_can_write_its_volumes(services):
    steps = dict(instructions())
    assert steps["USER"] == "1000"
    owned = steps["RUN"].partition("install -d -o tritongen")[2].split()
    for service in services.values():
        assert "user" not in service
        targets = {volume["target"] for volume in service["volumes"] if volume["type"] == "volume"}
        assert targets == {str(Path(steps["WORKDIR"], folder)) for folder in owned}
        assert service["environment"]["HF_HOME"] in targets


def test_the_build_is_given_all_that_it_copies():
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"]
    for source in (s for kind, text in instructions() if kind == "COPY" for s in text.split()[:-1]):
        assert (ROOT / source).exists()
        assert any(Path(source).is_relative_to(path) for path in allowed), source


def test_the_variables_move_the_services_out_of_containers():
    names = ("ROOT", "CACHE", "LISTEN", "SERVER", "HTTP_PORT", "OPENAI_PORT")
    values = ("/here", "/hub", "::1", "localhost", "7000", "7080")
    variables = {f"TRITONGEN_{name}": value for name, value in zip(names, values, strict=True)}
    services = compose_config(COMPOSE, variables)["services"]
    wanted = {"/here/model_repos/demo", "--host=::1", "--http-port=7000"}
    assert wanted <= {*services["triton"]["command"]}
    assert services["triton"]["environment"]["HF_HOME"] == "/hub"
    assert {"--url=localhost:8001", "--port=7080"} <= {*services["gateway"]["command"]}
    assert "localhost:7000" in services["smoke"]["command"]
