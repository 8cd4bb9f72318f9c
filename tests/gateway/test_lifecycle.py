"""Starting and stopping: the gateway's own, its clients', and that of its servers."""

import json
import os
import signal
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit

import openai
import pytest
import requests

from tests.gateway.support import (
    ENDLESS,
    children_of,
    echo_repository,
    gateway_process,
    refusal,
    steps,
    until_the_engine_rests,
)
from tests.support.cli import tritongen
from tests.support.triton import ECHO_BACKEND, serving
from tests.support.waiting import until
from tritongen.render.gateway import gateway_files
from tritongen.runtime.gateway.options import GatewayOptions, SetupError, api_keys
from tritongen.runtime.gateway.server import reserved
from tritongen.serve.server import Launch, running

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

ONE = {"model": "tiny", "prompt": "one", "temperature": 0}


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_the_engine(server, gateway, stream):
    url, before = urlsplit(gateway.url), steps(server)
    body = json.dumps({**ONE, "ignore_eos": True, "stream": stream, "n": 2})
    head = f"POST /v1/completions HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection((url.hostname, url.port)) as connection:
        connection.sendall((head + body).encode())
        until(lambda: steps(server) > before)
    until_the_engine_rests(server)
    assert steps(server) - before < 4000


def test_health_asks_each_deployment_even_one_with_beams(server, gateway):
    until_the_engine_rests(server)
    response = gateway.health()
    details = {check["model"]: check["detail"] for check in response.json()["checks"]}
    assert response.status_code == 200
    assert details == dict.fromkeys(["agent", "old", "tiny", "wrapped"], "answers")


def test_the_zipapp_needs_no_tritongen_and_keeps_its_key_to_itself(server, tmp_path):
    archive, key = tmp_path / "gateway.pyz", "sk-0123456789"
    archive.write_bytes(gateway_files()[archive.name])
    (tmp_path / "key").write_text(f"\ufeff{key}\r\n", "utf-8")
    without = "import runpy, sys; sys.modules['tritongen'] = None; "
    without += f"runpy.run_path({str(archive)!r}, run_name='__main__')"
    secret = {"TRITONGEN_API_KEY_FILE": str(tmp_path / "key")}
    with gateway_process(tmp_path, "--url", server.grpc, command=["-c", without], **secret) as g:
        assert urlsplit(g.url).hostname == "127.0.0.1"
        assert g.client(api_key=key).completions.create(**ONE).choices[0].text == "one"
        assert refusal(g.client(api_key=key[:-1]).models.list, 401)["code"] == "invalid_api_key"
        assert g.post("completions", json=ONE).status_code == 401
        assert g.health().json() == {"healthy": True}
        assert g.health(headers={"Authorization": f"Bearer {key}"}).json()["checks"]
    assert key[:-1] not in g.log.read_text()


def test_the_zipapp_holds_no_dates():
    entries = zipfile.ZipFile(BytesIO(gateway_files()["gateway.pyz"])).infolist()
    assert {entry.date_time for entry in entries} == {(1980, 1, 1, 0, 0, 0)}


def test_sigterm_lets_a_reply_finish_and_a_second_one_ends_the_rest(server, tmp_path):
    def accepts():
        with socket.socket() as connection:
            return not connection.connect_ex(("127.0.0.1", urlsplit(gateway.url).port))

    with gateway_process(tmp_path, "--url", server.grpc, "--drain-seconds", 600) as gateway:
        create = gateway.client().completions.create
        endless = create(**ENDLESS, model="tiny", stream=True)
        short = create(**ENDLESS, model="tiny", stream=True, max_tokens=300)
        gateway.process.terminate()
        until(lambda: not accepts())
        assert list(short)[-1].choices[0].finish_reason == "length"
        gateway.process.terminate()
        with pytest.raises(openai.APIError, match="the gateway stopped"):
            list(endless)
        assert gateway.process.wait(60) == 0
    until_the_engine_rests(server)


def test_a_reply_that_outlasts_the_draining_is_an_error(server, tmp_path):
    with (
        gateway_process(tmp_path, "--url", server.grpc, "--drain-seconds", 0) as gateway,
        ThreadPoolExecutor() as pool,
    ):
        before, create = steps(server), gateway.client().completions.create
        error = pool.submit(refusal, create, 503, **ENDLESS, model="tiny")
        until(lambda: steps(server) > before)
        gateway.process.terminate()
        assert "the gateway stopped" in error.result()["message"]
        assert gateway.process.wait(60) == 0
    until_the_engine_rests(server)


def process_of(server, model):
    commands = {p: Path(f"/proc/{p}/cmdline").read_text() for p in children_of(server.process)}
    [pid] = (pid for pid, command in commands.items() if f"\0{model}_0_0" in command)
    return pid


def test_the_gateway_outlives_its_server_and_its_engine(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = Launch(echo_repository(tmp_path), rehearse=True, backend=ECHO_BACKEND, grpc_port=port)

    def breaks_off(process_id):
        stream = create(**ENDLESS, model="tiny", stream=True)
        os.kill(process_id, signal.SIGKILL)
        with pytest.raises(openai.APIError) as caught:
            list(stream)
        assert caught.value.code == "engine_unavailable"
        refusal(create, 503, **ONE)
        until(lambda: gateway.health().status_code == 503)

    with gateway_process(tmp_path, "--url", f"127.0.0.1:{port}") as gateway:
        create = gateway.client().completions.create
        assert str(port) in refusal(create, 503, **ONE)["message"]
        assert gateway.health().status_code == 503
        assert requests.get(gateway.health().url + "/live", timeout=60).ok
        with running(launch) as server:
            until(lambda: gateway.health().ok)
            breaks_off(server.process.pid)
        with running(launch) as server:
            until(lambda: gateway.health().ok)
            assert create(**ONE).choices[0].text == "one"
            breaks_off(process_of(server, "tensorrt_llm"))
            server.process.kill()


def test_the_death_of_the_bls_ends_open_requests_and_that_of_a_beam_engine_is_seen(tmp_path):
    echo_repository(tmp_path, "beams", max_beam_width=2)
    with (
        serving(echo_repository(tmp_path)) as server,
        gateway_process(tmp_path, "--url", server.grpc) as gateway,
        ThreadPoolExecutor() as pool,
    ):
        os.kill(process_of(server, "tensorrt_llm_beams"), signal.SIGKILL)
        verdicts = {check["model"]: check["healthy"] for check in gateway.health().json()["checks"]}
        assert verdicts == {"beams": False, "tiny": True}
        create = gateway.client().completions.create
        plain = pool.submit(refusal, create, 503, **ENDLESS, model="tiny")
        until(lambda: steps(server))
        stream = create(**ENDLESS, model="tiny", stream=True)
        os.kill(process_of(server, "tensorrt_llm_bls"), signal.SIGKILL)
        with pytest.raises(openai.APIError, match="is not healthy"):
            list(stream)
        assert plain.result()["code"] == "engine_unavailable"
        server.process.kill()


@pytest.mark.parametrize("url", ["localhost", "http://127.0.0.1:8000", "127.0.0.1:99999"])
def test_an_address_that_cannot_be_grpc_is_wrong_usage(url):
    assert "HOST:PORT" in tritongen("gateway", "--url", url, status=2)


def test_a_busy_port_is_named(server, gateway):
    port = urlsplit(gateway.url).port
    output = tritongen("gateway", "--url", server.grpc, "--port", port, status=2)
    assert f"port {port}: Address already in use" in output


@pytest.mark.parametrize(
    ("environment", "said"),
    [
        ({"TRITONGEN_API_KEY": "sk secret"}, "without spaces"),
        ({"TRITONGEN_API_KEY": ","}, "must hold one key"),
        ({"TRITONGEN_API_KEY_FILE": os.devnull}, "must hold one key"),
        ({"TRITONGEN_API_KEY_FILE": "sk-secret"}, "No such file"),
        ({"TRITONGEN_API_KEY": "sk-secret", "TRITONGEN_API_KEY_FILE": os.devnull}, "both"),
    ],
)
def test_a_key_that_cannot_be_used_never_leaves_it_open(server, monkeypatch, environment, said):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    output = tritongen("gateway", "--url", server.grpc, "--port", 0, status=2)
    assert said in output and "secret" not in output


def test_a_key_file_holds_a_key_on_each_line(tmp_path, monkeypatch):
    (tmp_path / "keys").write_bytes("\ufeffsk-1\r\n\r\nsk-2, sk-3\r\n".encode())
    monkeypatch.setenv("TRITONGEN_API_KEY_FILE", str(tmp_path / "keys"))
    assert api_keys() == ("sk-1", "sk-2", "sk-3")


@pytest.mark.parametrize("key", [None, ""])
def test_beyond_loopback_it_needs_a_key_or_to_be_told_that_it_is_open(monkeypatch, key):
    """A reserved port does not listen, so nothing here can be reached."""
    monkeypatch.delenv("TRITONGEN_API_KEY", raising=False)
    if key is not None:
        monkeypatch.setenv("TRITONGEN_API_KEY", key)
    with pytest.raises(SetupError, match="--open"), reserved(GatewayOptions("0.0.0.0", 0)):
        pass
    with reserved(GatewayOptions("0.0.0.0", 0, open_access=True)) as waiting:
        assert waiting
    monkeypatch.setenv("TRITONGEN_API_KEY", "sk-1")
    with reserved(GatewayOptions("0.0.0.0", 0)) as waiting:
        assert waiting
