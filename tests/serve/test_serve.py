"""`tritongen serve` as a user runs it, on real Triton."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest
import requests
from tritonclient.grpc import InferenceServerClient

from tests.stack.test_health import GATED, gate
from tests.stack.tools import (
    add_engine,
    add_pytorch,
    command_line,
    descendants,
    free_ports,
    stub_of,
)
from tests.support import double
from tests.support.cli import tritongen
from tests.support.engines import write_engine
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tests.support.triton import (
    ECHO_BACKEND,
    generate,
    infer,
    joined,
    open_stream,
    rendered,
    row,
    serving,
    stream,
)
from tests.support.waiting import until
from tritongen.errors import Fault, InputError
from tritongen.runtime.settings import REHEARSAL_VARIABLE
from tritongen.serve.launch import Launch, ServerCommand, started
from tritongen.serve.rehearsal import rehearsal_command

FREE_PORTS = ["--http-port", "0", "--grpc-port", "0", "--metrics-port", "0"]


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture
def repository(tmp_path, model):
    engine = write_engine(tmp_path / "engine", model=SMALL_VOCABULARY)
    return rendered(tmp_path / "a 'quoted' 模型 repository", model, engine=engine)


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def tritonserver_on_path(folder, repository, rehearses, backend=ECHO_BACKEND):
    """The real server as a plain `tritonserver`, with the echo backend for `tensorrtllm`."""
    command = rehearsal_command(Launch(repository, backend=backend), folder, "unused")
    environment = {
        k: v for k, v in command.environment.items() if rehearses or k != REHEARSAL_VARIABLE
    }
    words = ["env", *(f"{key}={value}" for key, value in environment.items()), command.arguments[0]]
    words += [f"--backend-directory={folder / 'backends'}", "--exit-timeout-secs=5"]
    (folder / "tritonserver").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    (folder / "tritonserver").chmod(0o755)
    return {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}


@contextmanager
def served(repository, environment, *flags):
    command = [sys.executable, "-m", "tritongen", "serve", repository, *FREE_PORTS, *flags]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            ready = re.match(r"ready: HTTP (127\.0\.0\.1:\d+), gRPC (\S+),", line)
            openai = line.partition("OpenAI ")[2].strip()
            yield SimpleNamespace(http=ready[1], grpc=ready[2], openai=openai, process=process)
        finally:
            process.terminate()


def shm_prefix(family):
    return re.search(r"prefix-name=(\w+)", "".join(map(command_line, family)))[1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process_and_no_shared_memory_even_after_a_crash(
    tmp_path, repository, stop
):
    with served(repository, tritonserver_on_path(tmp_path, repository, True)) as server:
        assert generate(server, "ensemble", text_input="Hi", max_tokens=5)["text_output"] == "Hi"
        family = descendants(server.process.pid)
        prefix = shm_prefix(family)
        assert list(Path("/dev/shm").glob(f"{prefix}*"))
        if stop == signal.SIGTERM:
            os.kill(stub_of(server.process.pid, "tensorrt_llm"), signal.SIGKILL)
            # Impatient, as `timeout` is: it signals the process and then its group.
            server.process.send_signal(signal.SIGINT)
        server.process.send_signal(stop)
        assert server.process.wait(60) == 0
    assert not any(map(command_line, family))
    assert not list(Path("/dev/shm").glob(f"{prefix}*"))


def test_sigkill_leaves_no_process_and_no_file(tmp_path, repository):
    (tmp_path / "scratch").mkdir()
    environment = tritonserver_on_path(tmp_path, repository, True)
    with served(repository, environment | {"TMPDIR": str(tmp_path / "scratch")}) as server:
        family = descendants(server.process.pid)
        prefix = shm_prefix(family)
        assert list((tmp_path / "scratch").glob("tritongen-*"))
        server.process.kill()
        until(lambda: not any(map(command_line, family)))
    assert not list(Path("/dev/shm").glob(f"{prefix}*"))
    assert not list((tmp_path / "scratch").glob("tritongen-*"))


def test_the_gateway_is_served_with_its_key_and_drains_before_triton_stops(tmp_path, repository):
    environment = tritonserver_on_path(tmp_path, repository, True) | {"TRITONGEN_API_KEY": "key"}
    with served(repository, environment, "--openai-port", "0") as server:
        assert requests.get(f"{server.openai}/models", timeout=60).status_code == 401
        client = openai.OpenAI(base_url=server.openai, api_key="key")
        (model,) = client.models.list()
        text = "Hello world " * 100
        request = {"model": model.id, "prompt": text, "max_tokens": 1999, "temperature": 0}
        chunks = client.completions.create(**request, stream=True)
        first = next(chunks)
        server.process.terminate()
        assert "".join(chunk.choices[0].text for chunk in (first, *chunks)) == text
        assert server.process.wait(60) == 0


def test_sigterm_lets_an_ensembles_grpc_stream_finish(tmp_path, repository):
    environment = tritonserver_on_path(tmp_path, repository, True, GATED) | {"GATES": str(tmp_path)}
    inputs = {"text_input": row("the"), "max_tokens": row(2000), "stream": row(True)}
    with served(repository, environment) as server, ThreadPoolExecutor() as pool:
        with gate(tmp_path, "ramble") as reached:
            replies = pool.submit(infer, server, "ensemble", inputs)
            reached()
            server.process.terminate()
            time.sleep(2)
            # Triton has not been told to stop, so it still takes requests.
            assert (
                generate(server, "ensemble", text_input="Hi", max_tokens=5)["text_output"] == "Hi"
            )
        assert all(isinstance(reply, dict) for reply in replies.result())
        assert server.process.wait(60) == 0


def test_a_large_form_body_does_not_crash_triton(repository):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    with serving(repository) as server:
        url = f"http://{server.http}/v2/models/ensemble/generate"
        body = json.dumps({"text_input": "Hi", "max_tokens": 5}) + " " * 64 * 2**20
        assert requests.post(url, body, headers=form, timeout=120).json()["text_output"] == "Hi"


@pytest.mark.parametrize(
    "flags, host",
    [
        (["--host=0.0.0.0"], "0.0.0.0"),
        (["--host=0.0.0.0", "--openai-port=0"], "127.0.0.1"),
        (["--host=0.0.0.0", "--openai-port=0", "--triton-host=0.0.0.0"], "0.0.0.0"),
    ],
)
def test_behind_a_gateway_triton_stays_on_loopback_unless_asked(monkeypatch, flags, host):
    def running(launch, *_):
        raise InputError(f"Triton on {launch.host}.")

    monkeypatch.setattr("tritongen.serve.server.running", running)
    monkeypatch.setattr("tritongen.serve.gateway.gateway", lambda *_: nullcontext())
    assert f"Triton on {host}." in tritongen("serve", "repo", *flags, status=2)


def test_beyond_loopback_the_logging_trace_and_shared_memory_routes_need_the_admin_key(
    repository, monkeypatch
):
    # The server is told that it is public, though it listens on loopback.
    monkeypatch.setattr("tritongen.serve.launch.is_loopback", lambda host: False)
    monkeypatch.setenv("TRITONGEN_ADMIN_KEY", "synthetic-key")
    with serving(repository) as server:
        for route in ("logging", "trace/setting", "systemsharedmemory/status"):
            url = f"http://{server.http}/v2/{route}"
            assert requests.get(url, headers={"admin-key": ""}, timeout=60).status_code == 403
            assert requests.get(url, headers={"admin-key": "synthetic-key"}, timeout=60).ok
        with (
            InferenceServerClient(server.grpc) as client,
            pytest.raises(Exception, match="restricted"),
        ):
            client.update_log_settings({"log_error": False})
        assert generate(server, "ensemble", text_input="Hi", max_tokens=5)["text_output"] == "Hi"


def test_an_admin_key_that_is_not_set_is_random():
    def key():
        command = started(ServerCommand(["echo", "logging:admin-key="], {}))
        environment = {"PATH": os.environ["PATH"], "TRITONGEN_ADMIN_KEY": ""}
        return subprocess.check_output(command, env=environment, text=True).partition("=")[2]

    assert re.fullmatch("[0-9a-f]{32}\n", key())
    assert key() != key()


def test_one_port_cannot_serve_twice(repository):
    (port,) = free_ports(1)
    ports = ["--http-port", port, "--metrics-port", port, "--grpc-port", 0]
    assert "--metrics-port" in tritongen("serve", repository, "--rehearse", *ports, status=2)


def test_a_busy_port_is_named(repository):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        printed = tritongen(
            "serve", repository, "--rehearse", *FREE_PORTS, "--grpc-port", port, status=2
        )
    assert f"port {port}: Address already in use" in printed
    assert "--grpc-port" in printed


def test_engines_that_cannot_share_a_server_are_warned_of(tmp_path, monkeypatch):
    repository = add_engine(tmp_path / "repo", version="1.2.1")
    monkeypatch.setenv("PATH", "")
    assert "warning" not in tritongen("serve", repository, *FREE_PORTS, status=2)
    add_pytorch(repository, "b", allow=("server-conflict",))
    warning = "warning: this cannot work on a GPU: tensorrt_llm is an engine beside tensorrt_llm_b"
    assert warning in tritongen("serve", repository, *FREE_PORTS, status=2)
    assert warning in tritongen("stack", "compose", repository)


def test_plain_serve_says_what_it_lacks(tmp_path, model, repository, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "tritonserver is not on PATH" in tritongen("serve", repository, *FREE_PORTS, status=2)
    planned = rendered(tmp_path / "planned", model)
    assert "for rehearsal only" in tritongen("serve", planned, *FREE_PORTS, status=2)
    assert "not a model repository" in tritongen("serve", model, status=2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            'key: "tokenizer_dir"',
            'key: "tokeniser_dir"',
            "Cannot find parameter with name: tokenizer_dir",
        ),
        ('string_value: "1"', 'string_value: "2"', r"max beam width \(2\) must not exceed"),
        ("max_batch_size: 8", "max_batch_size: ${size}", "Expected integer, got"),
    ],
)
def test_a_failed_load_shows_the_backends_refusal_from_the_log(repository, old, new, message):
    replace_in(repository / "tensorrt_llm/config.pbtxt", old, new)
    with pytest.raises(Fault, match=message) as failure, serving(repository):
        pass
    assert "NVML" not in str(failure.value)


def test_a_model_whose_process_dies_while_loading_does_not_hang_the_start(repository):
    (repository / "preprocessing/1/model.py").unlink()
    with pytest.raises(Fault, match="ended or was killed while it loaded"), serving(repository):
        pass


def test_a_foreign_repository_needs_weights_and_takes_its_limits_from_its_engine(repository, model):
    (repository / "tritongen.json").unlink()
    with pytest.raises(InputError, match="weights are unknown"), serving(repository):
        pass
    replace_in(
        repository / "tensorrt_llm/config.pbtxt", 'exclude_input_in_output", value', 'x", value'
    )
    with serving(repository, weights=str(model)) as server:
        assert generate(server, "ensemble", text_input="Hi", max_tokens=5)["text_output"] == "HiHi"
        long = {"input_ids": [9] * 3000, "input_lengths": 3000, "request_output_len": 1}
        assert "maximum input length (2047)" in generate(server, "tensorrt_llm", **long)["error"]


def test_the_pytorch_runtime_drives_a_double_of_the_llm_api(tmp_path, model, monkeypatch):
    settings = {"tensor_parallel_size": "2", "kv_cache_free_gpu_mem_fraction": "0.7"}
    repository = rendered(tmp_path / "repository", model, runtime="pytorch", settings=settings)
    monkeypatch.syspath_prepend(double.__path__[0])
    monkeypatch.setenv("DOUBLE_JOURNAL", str(tmp_path / "journal"))
    environment = tritonserver_on_path(tmp_path, repository, rehearses=False)
    # Only `serve --rehearse` may swap the producer, not a variable that happens to be set.
    with served(repository, environment | {REHEARSAL_VARIABLE: str(ECHO_BACKEND)}) as server:
        fields = {"text_input": "Hello 你好 world", "max_tokens": 99}
        answer = generate(server, "ensemble", **fields, return_log_probs=True)
        assert (answer["text_output"], answer["output_log_probs"][0]) == ("Hello 你好 world", -0.25)
        assert joined(stream(server, "tensorrt_llm_bls", **fields)) == "Hello 你好 world"
        assert (
            "cannot be honoured" in generate(server, "ensemble", **fields, lora_task_id=1)["error"]
        )
        endless = {"text_input": "one", "max_tokens": 4000, "end_id": -1}
        with open_stream(server, "tensorrt_llm_bls", **endless) as response:
            next(response.iter_lines())
        until(lambda: "abort" in (tmp_path / "journal").read_text())
    started, aborted, *rest = map(json.loads, (tmp_path / "journal").read_text().splitlines())
    assert started["LLM"]["tensor_parallel_size"] == 2
    assert started["LLM"]["kv_cache_config"] == {"free_gpu_memory_fraction": 0.7}
    assert aborted["abort"] < 4000
    assert rest == [{"shutdown": True}]


def test_a_rehearsal_swaps_only_the_pytorch_runtimes_producer(tmp_path, model):
    with serving(rendered(tmp_path / "repository", model, runtime="pytorch")) as server:
        fields = {"text_input": "Hello", "max_tokens": 9}
        assert generate(server, "ensemble", **fields)["text_output"] == "Hello"
        refused = generate(server, "tensorrt_llm_bls", **fields, lora_task_id=1)
        assert "PyTorch runtime does not support" in refused["error"]
