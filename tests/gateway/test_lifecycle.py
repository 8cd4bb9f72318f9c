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
    echo_repository,
    gateway_process,
    refusal,
    steps,
    until_the_engine_rests,
)
from tests.support.cli import tritongen
from tests.support.triton import ECHO_BACKEND
from tests.support.waiting import until
from tritongen.render.gateway import gateway_files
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


def test_health_asks_each_deployment_but_leaves_beam_searches_alone(gateway):
    response = gateway.health()
    details = {check["model"]: check["detail"] for check in response.json()["checks"]}
    assert response.status_code == 200
    assert details["tiny"] == details["wrapped"] == "answers" and "not asked" in details["old"]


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


def test_the_zipapp_holds_no_dates_and_none_of_tritons_models():
    entries = zipfile.ZipFile(BytesIO(gateway_files()["gateway.pyz"])).infolist()
    assert {entry.date_time for entry in entries} == {(1980, 1, 1, 0, 0, 0)}
    assert not [entry for entry in entries if "/bls" in entry.filename]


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


def engine_process(server):
    listings = Path(f"/proc/{server.process.pid}/task").glob("*/children")
    children = [pid for listing in listings for pid in listing.read_text().split()]
    [pid] = (p for p in children if "\0tensorrt_llm_0_0" in Path(f"/proc/{p}/cmdline").read_text())
    return int(pid)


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
            breaks_off(engine_process(server))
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
