"""The containers' commands under a real shell and real Open MPI, with a recorder for Triton."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stack.tools import (
    AWKWARD,
    add_engine,
    composed,
    loopback_only,
    objects,
    pod,
    tool,
)
from tests.support.waiting import until
from tritongen.serve.launch import Launch, triton_command
from tritongen.trtllm.placement import Placement

RECORDER = f"""#!{sys.executable}
import json, os, resource, sys
record = {{
    "arguments": sys.argv[1:],
    "size": os.environ.get("OMPI_COMM_WORLD_SIZE"),
    "orchestrator": os.environ.get("TRTLLM_ORCHESTRATOR"),
    "cores": sorted(os.sched_getaffinity(0)),
    "stack": resource.getrlimit(resource.RLIMIT_STACK)[0],
}}
with open("rank" + os.environ.get("OMPI_COMM_WORLD_RANK", "0"), "w") as file:
    json.dump(record, file)
"""


SLOW_TO_STOP = """#!/bin/sh
rank=$OMPI_COMM_WORLD_RANK
trap 'echo signal$rank >>journal; sleep 2; echo drained$rank >>journal; exit' TERM
touch ready$rank
until grep -qs drained0 journal; do sleep 0.1; done
echo ended$rank >>journal
"""


def every_rank(rank):
    return [
        "--model-repository=/opt/tritongen/repository",
        *("--http-address=0.0.0.0", "--http-port=8000"),
        *("--grpc-address=0.0.0.0", "--grpc-port=8001"),
        *("--metrics-address=0.0.0.0", "--metrics-port=8002"),
        f"--backend-config=python,shm-region-prefix-name=rank{rank}_",
        "--http-restricted-api=logging,trace,shared-memory:admin-key=" + AWKWARD,
        "--grpc-restricted-protocol=logging,trace,shared-memory:admin-key=" + AWKWARD,
        "--disable-auto-complete-config",
    ]


def from_compose(repository):
    service = composed(repository)["services"]["triton"]
    return service["command"], {k: v for k, v in service["environment"].items() if v}


def from_kubernetes(repository):
    (container,) = pod(objects(repository))["containers"]
    # The kubelet reads "$$" as "$", and would take any other "$(" for a variable.
    assert not any("$" in argument.replace("$$", "") for argument in container["args"])
    command = [re.sub(r"\$\$", "$", argument) for argument in container["args"]]
    return command, {
        entry["name"]: entry["value"] for entry in container["env"] if "value" in entry
    }


def start(folder, command, environment, program):
    """With `program` for Triton. It is written to `folder`."""
    recorder = folder / "recorder"
    recorder.write_text(program)
    recorder.chmod(0o755)
    local = {"/opt/tritonserver/bin/tritonserver": recorder}
    path = [Path(sys.executable).parent, tool("mpirun").parent, os.environ["PATH"]]
    variables = {"PATH": os.pathsep.join(map(str, path)), "TRITONGEN_ADMIN_KEY": AWKWARD}
    return subprocess.Popen(
        [*loopback_only(), *(local.get(argument, argument) for argument in command)],
        env=os.environ | environment | variables,
        cwd=folder,
        stdin=subprocess.DEVNULL,
    )


def run(folder, command, environment):
    """The exit status and each rank's record."""
    with start(folder, command, environment, RECORDER) as container:
        status = container.wait(120)
    return status, [json.loads(file.read_text()) for file in sorted(folder.glob("rank?"))]


@pytest.mark.parametrize("platform", [from_compose, from_kubernetes])
def test_each_rank_gets_its_own_arguments_and_every_core(tmp_path, platform):
    repository = add_engine(tmp_path / "repo", ranks=2)
    status, ranks = run(tmp_path, *platform(repository))
    assert status == 0
    assert [rank["arguments"] for rank in ranks] == [
        every_rank(0),
        [*every_rank(1), "--model-control-mode=explicit", "--load-model=tensorrt_llm"],
    ]
    assert [(rank["size"], rank["orchestrator"], rank["cores"]) for rank in ranks] == [
        ("2", None, sorted(os.sched_getaffinity(0)))
    ] * 2


@pytest.mark.parametrize("platform", [from_compose, from_kubernetes])
def test_sigterm_waits_for_the_drain_then_reaches_rank_zero_alone(tmp_path, platform):
    command, environment = platform(add_engine(tmp_path / "repo", ranks=2))
    environment["TRITONGEN_DRAIN"] = "sleep 1; echo idle >>journal"
    with start(tmp_path, command, environment, SLOW_TO_STOP) as container:
        until(lambda: len([*tmp_path.glob("ready?")]) == 2)
        container.terminate()
        assert container.wait(60) == 0
    assert (tmp_path / "journal").read_text().split() == ["idle", "signal0", "drained0", "ended1"]


def test_a_rank_that_fails_fails_the_container(tmp_path):
    command, environment = from_compose(add_engine(tmp_path / "repo", ranks=2))
    with start(tmp_path, command, environment, "#!/bin/sh\nexit 3\n") as container:
        assert container.wait(120) == 3


def test_several_engines_run_as_one_orchestrating_rank(tmp_path):
    repository = add_engine(add_engine(tmp_path / "repo"), "b", ranks=2)
    status, (rank,) = run(tmp_path, *from_kubernetes(repository))
    assert (status, rank["size"], rank["orchestrator"]) == (0, "1", "1")
    assert rank["stack"] == 160 * 2**20
    assert rank["arguments"] == [
        *every_rank(0),
        *("--cuda-memory-pool-byte-size=0:0", "--cuda-memory-pool-byte-size=1:0"),
        *("--pinned-memory-pool-byte-size=0", "--enable-peer-access=false"),
    ]


def test_more_ranks_than_cores_all_start_on_an_awkward_repository_path(tmp_path):
    engines = [Placement("tensorrt_llm", world_size=8)]
    command = triton_command(str(tmp_path / "recorder"), Launch(Path("/", AWKWARD)), engines)
    status, ranks = run(tmp_path, command.arguments, command.environment)
    assert status == 0
    assert [rank["arguments"][0] for rank in ranks] == [f"--model-repository=/{AWKWARD}"] * 8
