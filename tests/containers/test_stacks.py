"""The root compose file, and what `stack compose` writes, in real containers."""

import sys
from copy import deepcopy

import pytest
import yaml

from tests.containers.project import offline_models, project
from tests.stack.tools import ROOT, compose_config, free_ports, written
from tests.support.waiting import until

pytestmark = pytest.mark.containers

SERVERS = ("triton-whisper", "triton-llama")
# Podman counts no failed check within this time, even of a container that has been healthy.
LOAD_TIMEOUT_S = 120
KILL_ENGINE = r"""
for process in /proc/[0-9]*; do
  if grep -qzx tensorrt_llm_0_0 $process/cmdline; then kill -KILL ${process#/proc/}; exit; fi
done
exit 1
"""


def assert_answers(answers):
    assert "Paris" in answers["chat"]
    assert "door" in answers["heard"].lower()
    assert answers["needs_key"]


def test_the_image_has_a_cpu_torch_and_no_root(engine, image):
    script = (
        "import os, torch, tritongen; print(torch.version.cuda, tritongen.__path__[0], os.getuid())"
    )
    printed = engine.call("run", "--rm", "--workdir=/", image, "python3", "-c", script)
    assert printed.split() == ["None", "/app/tritongen", "1000"]


@pytest.mark.usefixtures("repositories")
def test_the_demo_passes_smoke_and_answers_through_its_gateway(engine, image, tmp_path):
    override = tmp_path / "override.yml"
    services = compose_config(ROOT / "docker-compose.yml")["services"]
    services = {name: {"image": image, **offline_models()} for name in services}
    override.write_text(yaml.safe_dump({"services": services}))
    names = [server + port for server in ("", "WHISPER_") for port in ("HTTP", "GRPC", "METRICS")]
    ports = dict(zip((*names, "OPENAI"), free_ports(7), strict=True))
    variables = {f"TRITONGEN_{name}_PORT": str(port) for name, port in ports.items()}
    with project(engine, [ROOT / "docker-compose.yml", override], variables) as demo:
        demo.up(["triton", "whisper"])
        assert engine.call("wait", demo.container("smoke")).strip() == "0"
        assert demo.state("render")["ExitCode"] == 0
        assert_answers(demo.ask_gateway(ports["OPENAI"]))
        smoke = ["smoke", f"--url=localhost:{ports['HTTP']}", "--only=blank"]
        engine.run(sys.executable, "-m", "tritongen", *smoke)
        assert demo.health("triton") == "healthy"
        demo.compose("stop")
        assert {demo.state(name)["ExitCode"] for name in ("triton", "whisper", "gateway")} == {0}


def without_gpus(engine):
    """An override that drops what needs a GPU, and gives the rehearsal its weights."""
    server = {**offline_models(), "deploy": "!reset", "ulimits": "!reset"}
    if not engine.network:
        server["ports"] = "!reset"  # They are fixed, and this is the machine's own network.
    services = {name: deepcopy(server) for name in SERVERS}
    return yaml.safe_dump({"services": services}).replace("'!reset'", "!reset null")


def test_one_up_builds_two_servers_that_start_in_order_answer_fail_visibly_and_stop(
    engine, base_images, repositories, tmp_path
):
    (port,) = free_ports(1)
    files = [tmp_path / "compose.yml", tmp_path / "override.yml"]
    flags = ["--gpus=0", f"--openai-port={port}", f"--load-timeout={LOAD_TIMEOUT_S}"]
    written("compose", *repositories, *flags, *base_images, "-o", files[0])
    files[1].write_text(without_gpus(engine))
    first, second = SERVERS
    with project(engine, files, built=True) as stack:

        def second_waits_for_first():
            assert (
                not stack.state(second)["Running"]
                or stack.state(first)["Health"]["Status"] == "healthy"
            )

        stack.up([*SERVERS, "gateway"], watch=second_waits_for_first)
        assert_answers(stack.ask_gateway(port))
        assert engine.call("exec", stack.container("gateway"), "id", "-u").strip() == "65532"

        engine.call("exec", stack.container(first), "sh", "-c", KILL_ENGINE)
        until(lambda: stack.health(first) == "unhealthy", patience=2 * LOAD_TIMEOUT_S, pause=3)
        assert stack.health(second) == "healthy"
        until(lambda: stack.health("gateway") == "unhealthy", patience=2 * LOAD_TIMEOUT_S, pause=3)

        # Compose kills what outlasts its grace, and the status is then 137.
        stack.compose("stop")
        statuses = {service: stack.state(service)["ExitCode"] for service in (*SERVERS, "gateway")}
        assert (statuses["gateway"], statuses[second]) == (0, 0)
        assert statuses[first] != 137
        assert "No module named" not in stack.compose("logs", second)
