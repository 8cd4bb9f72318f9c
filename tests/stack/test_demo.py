"""The root docker-compose.yml and Dockerfile, without Docker: their steps as local processes."""

import graphlib
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from huggingface_hub import constants

from tests.stack.tools import ROOT, compose_config, free_ports
from tests.support.waiting import until

COMPOSE = ROOT / "docker-compose.yml"


def instructions():
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def services():
    return compose_config(COMPOSE)["services"]


def test_only_the_server_has_ports_and_they_are_on_loopback(services):
    ports = [
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    assert ports == [("triton", "127.0.0.1", str(port), port) for port in (8000, 8001, 8002)]
    assert int(services["triton"]["shm_size"]) >= 2**30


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


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The image's working folder and PATH, made by the Dockerfile's own steps, in their order."""
    folder = tmp_path_factory.mktemp("image") / "app"
    folder.mkdir()
    # An interpreter with none of this project's packages.
    path = os.pathsep.join([str(Path(sys.base_prefix, "bin")), os.defpath])
    workdir = dict(instructions())["WORKDIR"]
    for kind, text in instructions():
        if kind == "ENV":
            variables = dict(pair.split("=", 1) for pair in text.split())
            path = variables["PATH"].replace(workdir, str(folder)).replace("$PATH", path)
        elif kind == "COPY":
            *sources, target = text.split()
            for source in (ROOT / source for source in sources):
                (folder / target).mkdir(exist_ok=True)
                if source.is_dir():
                    ignore = shutil.ignore_patterns("__pycache__")
                    shutil.copytree(source, folder / target, ignore=ignore, dirs_exist_ok=True)
                else:
                    shutil.copy(source, folder / target)
        # A test adds no user to the machine.
        elif kind == "RUN" and not text.startswith("useradd"):
            subprocess.run(text, shell=True, cwd=folder, env=environment(path), check=True)
    yield folder, path
    shutil.rmtree(folder)


def environment(path, **variables):
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    return inherited | {"PATH": path} | {k: v for k, v in variables.items() if v is not None}


@pytest.mark.slow
def test_the_dockerfile_installs_tritongen_and_cpu_torch_from_what_it_copies(image):
    folder, path = image
    script = "import torch, tritongen; print(torch.version.cuda, tritongen.__path__[0])"
    printed = subprocess.check_output(
        ["python3", "-c", script], env=environment(path), cwd="/", text=True
    )
    assert printed.split() == ["None", str(folder / "tritongen")]


@pytest.mark.slow
def test_the_services_pass_smoke_in_dependency_order(image):
    folder, path = image
    ports = zip(("HTTP", "GRPC", "METRICS"), free_ports(3), strict=True)
    variables = {
        "TRITONGEN_ROOT": str(folder),
        "TRITONGEN_CACHE": constants.HF_HOME,
        "TRITONGEN_LISTEN": "127.0.0.1",
        "TRITONGEN_SERVER": "127.0.0.1",
        **{f"TRITONGEN_{name}_PORT": str(port) for name, port in ports},
    }
    services = compose_config(COMPOSE, variables)["services"]
    needs = {name: service.get("depends_on", {}) for name, service in services.items()}
    processes = {}

    def start(name, command):
        variables = environment(path, **services[name]["environment"])
        return subprocess.Popen(command, env=variables, cwd=folder, stdin=subprocess.DEVNULL)

    def is_healthy(name):
        assert processes[name].poll() is None
        kind, *command = services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return start(name, command).wait() == 0

    with ExitStack() as cleanup:
        for name in graphlib.TopologicalSorter(needs).static_order():
            for other, need in needs[name].items():
                if need["condition"] == "service_healthy":
                    until(lambda other=other: is_healthy(other), patience=900, pause=2)
                else:
                    assert need["condition"] == "service_completed_successfully"
                    assert processes[other].wait(900) == 0
            processes[name] = cleanup.enter_context(start(name, services[name]["command"]))
            cleanup.callback(processes[name].terminate)
        assert processes["smoke"].wait(1800) == 0
        assert is_healthy("triton")
    assert list(processes) == ["render", "triton", "smoke"]
    assert processes["triton"].returncode == 0
