"""`tritongen serve` on an engine of two ranks, under the real Open MPI. Rank 0 is the real Triton.

mpirun listens on every interface, so the server and its client share a network of their own.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests

from tests.serve.test_serve import served, tritonserver_on_path
from tests.stack.test_health import GATED, gate
from tests.stack.tools import ROOT, add_engine, command_line, descendants, loopback_only, tool
from tests.support.triton import events_of
from tests.support.waiting import until

# As the backend's other ranks do, it ends once rank 0 has.
OTHER_RANK = """if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then echo $$ >"$0.pid"; else
  until [ -s "$0.pid" ] && ! [ -e "/proc/$(cat "$0.pid")" ]; do sleep 0.2; done; exit 0
fi
"""


def last_event(server, gates, number):
    fields = {"text_input": "the", "max_tokens": 2000, "stream": True}
    url = f"http://{server.http}/v2/models/tensorrt_llm_bls/generate_stream"
    with ExitStack() as connection:
        with gate(gates, "ramble") as reached:
            # Triton would wait out its grace for a connection that stays open.
            response = requests.post(url, json=fields, headers={"Connection": "close"}, stream=True)
            events = events_of(connection.enter_context(response))
            reached()
            server.process.send_signal(number)
            if number == signal.SIGKILL:
                return {}
            time.sleep(2.5)  # Past the second that mpirun would give.
        return [*events][-1]


def signal_in_mid_stream(folder, number):
    repository = add_engine(folder / "repo", ranks=2)
    environment = tritonserver_on_path(folder, repository, rehearses=True, backend=GATED)
    environment["GATES"] = str(folder)
    script = folder / "tritonserver"
    with_tritons_own_grace = script.read_text().replace("--exit-timeout-secs=5", "")
    script.write_text(with_tritons_own_grace.replace("\n", f"\n{OTHER_RANK}", 1))
    environment["PATH"] += os.pathsep + str(tool("mpirun").parent)
    with served(repository, environment) as server:
        family = descendants(server.process.pid)
        last = last_event(server, folder, number)
        status = server.process.wait(60)
        until(lambda: not any(map(command_line, family)))
    return [status, last.get("finish_reason")]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_sigterm_drains_rank_zero_and_no_signal_leaves_a_rank(tmp_path, number):
    tool("mpirun")
    command = [
        *loopback_only(),
        sys.executable,
        "-m",
        "tests.serve.test_ranks",
        tmp_path,
        str(number.value),
    ]
    status, reason = json.loads(subprocess.check_output(command, cwd=ROOT, timeout=200))
    if number == signal.SIGTERM:
        assert (status, reason) == (0, "stop")
    else:
        assert status == -number


if __name__ == "__main__":
    print(json.dumps(signal_in_mid_stream(Path(sys.argv[1]), int(sys.argv[2]))))
