"""The health check against the real Triton, run as in a container: with no package installed."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from tests.stack.tools import add_engine, add_pytorch, free_ports, stub_of
from tests.support.triton import WHISPER, generate, rendered, serving, stream
from tests.support.waiting import until
from tritongen.runtime import health_check
from tritongen.serve.server import Launch, running

PACKAGE = Path(health_check.__file__).parents[1]
GATED = Path(__file__).with_name("gated.py")
SCRIPTED_WHISPER = Path(__file__).parents[1] / "live/hears_german.py"


def check_ports(http, metrics, *arguments, stall=60):
    ports = [f"--http-port={http}", f"--metrics-port={metrics}"]
    command = [sys.executable, "-E", "-S", "-m", "runtime.health_check", *ports]
    command += [f"--stall-timeout={stall}", *arguments]
    result = subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, timeout=120)
    assert result.stderr == ""
    return result.returncode, result.stdout.strip()


def check(server, *arguments, stall=60):
    ports = (address.rpartition(":")[2] for address in (server.http, server.metrics))
    return check_ports(*ports, *(arguments or ["ensemble"]), stall=stall)


@pytest.fixture(scope="module")
def gates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gates")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GATES", str(folder))
        yield folder


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    settings = {"max_queue_size": "2", "triton_max_batch_size": "1"}
    return add_engine(tmp_path_factory.mktemp("health") / "repo", settings=settings)


@pytest.fixture(scope="module")
def server(repository, gates):
    with serving(repository, GATED) as server:
        yield server


@contextmanager
def gate(gates, name):
    """Gives a function that waits until the engine has come to the gate."""
    (gates / name).touch()
    try:
        yield lambda: until((gates / f"{name}.reached").exists)
    finally:
        (gates / name).unlink()
        (gates / f"{name}.reached").unlink(missing_ok=True)


@contextmanager
def rambling(server, gates, model="ensemble"):
    """Another client, whose tokens keep coming."""
    with ThreadPoolExecutor() as pool, gate(gates, "ramble") as reached:
        pool.submit(stream, server, model, text_input="the", max_tokens=2000)
        reached()
        yield


@contextmanager
def full_queue(server, gates):
    def ask():
        return generate(server, "ensemble", text_input="the", max_tokens=1)

    with ThreadPoolExecutor(32) as pool, gate(gates, "admission") as reached:
        asked = [pool.submit(ask)]
        reached()
        asked += [pool.submit(ask) for _ in range(8)]
        until(lambda: any(a.done() and "maximum queue size" in str(a.result()) for a in asked))
        yield


def test_a_healthy_engine_passes(server):
    assert check(server, "--ready", "ensemble") == (0, "ensemble: answers")


def test_a_bls_model_can_be_named_too(server):
    assert check(server, "tensorrt_llm_bls") == (0, "tensorrt_llm_bls: answers")
    status, message = check(server, "whisper_bls")
    assert status == 1
    assert "unknown model" in message


def test_a_working_engine_is_sent_nothing(server, gates):
    with rambling(server, gates):
        jobs = (gates / "jobs").read_text()
        assert check(server) == (0, "ensemble: busy, and making progress")
        assert (gates / "jobs").read_text() == jobs


def test_an_engine_in_one_long_step_is_sent_nothing(server, gates):
    """Nothing moves during a long prefill, and the engine is not idle."""
    with ThreadPoolExecutor() as pool, gate(gates, "ramble"):
        with gate(gates, "hang") as reached:
            pool.submit(stream, server, "ensemble", text_input="the", max_tokens=2000)
            reached()
            jobs = (gates / "jobs").read_text()
            verdict = pool.submit(check, server)
            time.sleep(3)  # Past the check's first look at the counters.
        assert verdict.result() == (0, "ensemble: busy, and making progress")
        assert (gates / "jobs").read_text() == jobs


@pytest.mark.parametrize(
    "model, route, fate",
    [
        ("tensorrt_llm_bls", "ensemble", signal.SIGKILL),
        ("preprocessing", "tensorrt_llm_bls", signal.SIGKILL),
        ("postprocessing", "tensorrt_llm_bls", signal.SIGSTOP),
    ],
)
def test_a_lost_python_model_fails_whether_the_engine_is_idle_or_works(
    repository, gates, model, route, fate
):
    with serving(repository, GATED) as server:
        os.kill(stub_of(server.process.pid, model), fate)
        with rambling(server, gates, route):
            verdicts = [check(server)]
        verdicts.append(check(server))
        server.process.kill()
    for status, message in verdicts:
        assert status == 1
        assert f"(from {model})" in message or f"Stub process '{model}_0" in message


def test_one_dead_instance_of_the_bls_model_fails_every_check(tmp_path):
    with serving(add_engine(tmp_path / "repo", settings={"bls_instance_count": "3"})) as server:
        assert check(server) == (0, "ensemble: answers")
        os.kill(stub_of(server.process.pid, "tensorrt_llm_bls"), signal.SIGKILL)
        assert [check(server)[0] for _ in range(3)] == [1] * 3
        server.process.kill()


def test_an_engine_error_fails_with_its_text(server, gates):
    with gate(gates, "error"):
        status, message = check(server)
    assert status == 1
    assert "an illegal memory access" in message
    # The check ends at the first error, and its other request may still be on its way.
    until(lambda: check(server) == (0, "ensemble: answers"))


def test_one_bad_model_fails_the_server(server):
    status, message = check(server, "ensemble", "a b")
    assert status == 1
    answers, unknown = message.splitlines()
    assert answers == "ensemble: answers"
    assert unknown.startswith("a b: Request for unknown model")


def test_a_hung_engine_fails_although_it_keeps_accepting_requests(server, gates):
    with ThreadPoolExecutor(64) as pool, gate(gates, "hang"):
        verdict = pool.submit(check, server, stall=1)
        while not verdict.done():
            pool.submit(generate, server, "ensemble", text_input="the", max_tokens=1)
            time.sleep(0.1)
    assert verdict.result() == (1, "ensemble: stalled: no answer and no progress in 1 s")


def test_a_slow_answer_passes(server, gates):
    with ThreadPoolExecutor() as pool, gate(gates, "hang") as reached:
        verdict = pool.submit(check, server)
        reached()
        time.sleep(2.5)  # Past the check's first look at the counters.
    assert verdict.result() == (0, "ensemble: answers")


@pytest.mark.parametrize("route", ["ensemble", "tensorrt_llm_bls"])
def test_a_full_queue_passes_while_others_get_tokens(server, gates, route):
    with rambling(server, gates, route), full_queue(server, gates):
        assert check(server, stall=4) == (0, "ensemble: busy, and making progress")


def test_a_full_queue_fails_when_no_one_gets_tokens(server, gates):
    with full_queue(server, gates):
        assert check(server, stall=1) == (1, "ensemble: stalled: no answer and no progress in 1 s")


def test_loading_is_no_fault_and_a_killed_engine_is_one_that_triton_hides(repository, gates):
    http, metrics = free_ports(2)
    launch = Launch(repository, True, http_port=http, metrics_port=metrics, backend=GATED)
    session = running(launch, timeout=120)
    with ThreadPoolExecutor() as pool, gate(gates, "load") as reached:
        starting = pool.submit(session.__enter__)
        reached()
        loading = [check_ports(http, metrics, *flag, "ensemble") for flag in ([], ["--ready"])]
    server = starting.result()
    try:
        message = "ensemble: loading, as Triton is not listening yet"
        assert loading == [(0, message), (1, message)]
        assert check(server) == (0, "ensemble: answers")
        os.kill(int((gates / "pid").read_text()), signal.SIGKILL)
        status, message = check(server)
        assert status == 1
        assert "is not healthy" in message
        assert requests.get(f"http://{server.http}/v2/health/ready", timeout=60).status_code == 200
    finally:
        server.process.kill()
        session.__exit__(None, None, None)


def test_whisper_is_checked_with_its_bls_model(tmp_path):
    with serving(rendered(tmp_path / "repo", WHISPER, name="asr"), SCRIPTED_WHISPER) as server:
        assert check(server, "ensemble_asr") == (0, "ensemble_asr: answers")
        # What the check does while the engine works.
        ports = (int(address.rpartition(":")[2]) for address in (server.http, server.metrics))
        api = health_check.TritonApi("127.0.0.1", *ports, stall_timeout=60)
        models = health_check.describe(api, "ensemble_asr")
        health_check.ping_around_engine(api, models, 60)
        os.kill(stub_of(server.process.pid, "whisper_bls_asr"), signal.SIGKILL)
        with pytest.raises(health_check.Unhealthy, match="from whisper_bls_asr"):
            health_check.ping_around_engine(api, models, 60)
        assert check(server, "ensemble_asr")[0] == 1
        server.process.kill()


def test_a_server_that_listens_and_never_replies_fails():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert check_ports(port, port, "ensemble", stall=0.2) == (1, "ensemble: timed out")


def test_an_engine_with_beams_is_asked_at_its_width_and_seen_to_die(tmp_path):
    """The PyTorch runtime refuses any other width."""
    with serving(add_pytorch(tmp_path / "repo", max_beam_width="2")) as server:
        assert check(server) == (0, "ensemble: answers")
        os.kill(stub_of(server.process.pid, "tensorrt_llm"), signal.SIGKILL)
        assert check(server)[0] == 1
        server.process.kill()


def test_an_ensemble_of_one_step_is_checked(tmp_path, gates):
    with serving(add_engine(tmp_path / "repo", version="0.16.0"), GATED) as server:
        assert check(server) == (0, "ensemble: answers")
        with rambling(server, gates):
            assert check(server) == (0, "ensemble: busy, and making progress")
        with gate(gates, "hang"):
            assert check(server, stall=3)[0] == 1


def test_draining_waits_for_a_stream_and_not_for_a_hung_engine(server, gates):
    with ThreadPoolExecutor() as pool:
        with rambling(server, gates):
            drained = pool.submit(check, server, "--drain=100")
            assert check(server, "--drain=2") == (0, "")
            assert not drained.done()
        assert drained.result() == (0, "")
        with gate(gates, "hang") as reached:
            pool.submit(generate, server, "ensemble", text_input="the", max_tokens=1)
            reached()
            assert check(server, "--drain=1000") == (0, "")
