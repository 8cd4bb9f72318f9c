"""What an operator sees and sets: ids, the log, metrics, keys and limits, over several workers."""

import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.gateway.support import ENDLESS, HELLO, TIMEOUT, children_of, gateway_process
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

OLD_KEY, NEW_KEY = "sk-old-secret", "sk-new-secret"
KEY = {"Authorization": f"Bearer {NEW_KEY}"}
CHAT = {"model": "tiny", "temperature": 0, "messages": HELLO}


@pytest.fixture(scope="module")
def gateway(server, tmp_path_factory):
    limits = ("--workers", 2, "--max-audio-mib", 2, "--max-total-mib", 3, "--max-body-mib", 1)
    keys = {"TRITONGEN_API_KEY": f"{OLD_KEY}, {NEW_KEY}"}
    with gateway_process(
        tmp_path_factory.mktemp("two"), "--url", server.grpc, *limits, **keys
    ) as g:
        yield g


def scrape(gateway, **headers):
    return requests.get(gateway.root + "/metrics", headers=headers, timeout=TIMEOUT)


def metric(gateway, name, **labels):
    families = text_string_to_metric_families(scrape(gateway, **KEY).text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def log_line(gateway, request_id):
    def lines():
        return [line for line in gateway.log.read_text().splitlines() if request_id in line]

    until(lines)
    [line] = lines()
    return json.loads(line)


def workers_of(gateway):
    command_of = {p: Path(f"/proc/{p}/cmdline").read_text() for p in children_of(gateway.process)}
    return [pid for pid, command in command_of.items() if "spawn_main" in command]


def only_to(gateway, worker, stack):
    """Stops the other worker, so that this one takes the next connections."""
    [other] = set(workers_of(gateway)) - {worker}
    os.kill(other, signal.SIGSTOP)
    stack.callback(os.kill, other, signal.SIGCONT)
    until(lambda: ") T " in Path(f"/proc/{other}/stat").read_text())


def test_each_of_several_keys_is_taken_and_metrics_need_one(gateway):
    for key, status in {OLD_KEY: 200, NEW_KEY: 200, f"{OLD_KEY}, {NEW_KEY}": 401, "": 401}.items():
        assert scrape(gateway, Authorization=f"Bearer {key}".strip()).status_code == status


@pytest.mark.parametrize(
    ("route", "headers", "body", "status", "code"),
    [
        ("chat/completions", KEY, CHAT, 200, None),
        ("chat/completions", {}, CHAT, 401, "invalid_api_key"),
        ("chat/completions", KEY, {**CHAT, "model": "Hello"}, 404, "model_not_found"),
        ("chat/completions", KEY, {**CHAT, "n": "Hello"}, 400, "invalid_value"),
        ("Hello", KEY, CHAT, 404, "invalid_request_error"),
    ],
)
def test_every_reply_has_an_id_and_a_log_line_with_no_text_of_the_clients(
    gateway, route, headers, body, status, code
):
    response = gateway.post(route, json=body, headers=headers)
    line = log_line(gateway, response.headers["x-request-id"])
    assert (response.status_code, line["status"], line["code"]) == (status, status, code)
    for text in (gateway.log.read_text(), scrape(gateway, **KEY).text):
        assert "Hello" not in text and "secret" not in text


def test_a_streams_line_has_its_model_counts_and_times(gateway):
    body = {**CHAT, "stream": True, "max_tokens": 3}
    gateway.post("chat/completions", json=body, headers={**KEY, "x-request-id": "trace-1"})
    line = log_line(gateway, "trace-1")
    assert (line["model"], line["completion_tokens"]) == ("tiny", 3) and line["prompt_tokens"] > 3
    assert 0 < line["first_token_s"] <= line["duration_s"]


def test_a_sane_id_reaches_tritons_log_and_any_other_is_replaced(server, gateway):
    def id_for(given):
        body = {**CHAT, "logit_bias": {"9999": 1}}
        response = gateway.post(
            "chat/completions", json=body, headers={**KEY, "x-request-id": given}
        )
        return response.headers["x-request-id"]

    assert id_for("trace-2") == "trace-2"
    until(lambda: "trace-2" in server.log.read_text())
    for given in ('a" b', "a" * 129, "é"):
        assert re.fullmatch("[0-9a-f]{32}", id_for(given))


def test_requests_that_share_an_id_do_not_disturb_each_other(gateway):
    with gateway.client(api_key=NEW_KEY) as client:
        fields = {
            **ENDLESS,
            "model": "tiny",
            "stream": True,
            "extra_headers": {"x-request-id": "a"},
        }
        kept = client.completions.create(**fields, max_tokens=1200)
        client.completions.create(**fields).close()
        assert list(kept)[-1].choices[0].finish_reason == "length"


def test_metrics_are_summed_over_the_workers(gateway):
    def figures():
        return [
            metric(gateway, "tritongen_gateway_requests_total", model_name="other", status="200"),
            metric(gateway, "vllm:generation_tokens_total", model_name="other"),
            metric(gateway, "vllm:time_to_first_token_seconds_count", model_name="other"),
            metric(gateway, "vllm:request_success_total", model_name="other"),
        ]

    body = {**CHAT, "model": "other", "stream": True, "max_tokens": 3}
    for worker in workers_of(gateway):
        with ExitStack() as stack:
            only_to(gateway, worker, stack)
            assert gateway.post("chat/completions", json=body, headers=KEY).ok
    until(lambda: figures() == [2, 6, 2, 2])


def test_a_request_counts_as_running_until_its_client_leaves(gateway):
    with gateway.client(api_key=NEW_KEY) as client:
        stream = client.completions.create(**ENDLESS, model="tiny", stream=True)
        until(lambda: metric(gateway, "vllm:num_requests_running") == 1)
        stream.close()
    until(lambda: metric(gateway, "vllm:num_requests_running") == 0)
    line = log_line(gateway, stream.response.headers["x-request-id"])
    assert (line["status"], line["code"]) == (499, "client_disconnected")


def unfinished_upload(gateway):
    """A connection that has sent all but the end of 2 MiB."""
    url = urlsplit(gateway.url)
    head = (
        f"POST /v1/audio/translations HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {NEW_KEY}\r\n"
        f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {2**21}\r\n\r\n"
        '--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    )
    connection = socket.create_connection((url.hostname, url.port), timeout=TIMEOUT)
    connection.sendall(head.encode() + bytes(2**21 - 1000))
    return connection


def has_room(gateway):
    """Asked without sending the body, which would itself take room."""
    url = urlsplit(gateway.url)
    head = (
        f"POST /v1/audio/translations HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {NEW_KEY}\r\n"
        f"Content-Length: {2**21}\r\n\r\n"
    )
    with socket.create_connection((url.hostname, url.port), timeout=TIMEOUT) as connection:
        connection.sendall(head.encode())
        return {b"HTTP/1.1 400": True, b"HTTP/1.1 429": False}[connection.recv(12)]


def test_the_total_of_uploads_holds_over_the_workers_and_spares_chats(gateway):
    with unfinished_upload(gateway):
        until(lambda: not has_room(gateway))
        for worker in workers_of(gateway):
            with ExitStack() as stack:
                only_to(gateway, worker, stack)
                assert not has_room(gateway)
        assert gateway.post("chat/completions", json=CHAT, headers=KEY).ok
    until(lambda: has_room(gateway))


def test_a_worker_that_dies_is_replaced_and_holds_nothing(gateway):
    with unfinished_upload(gateway), ThreadPoolExecutor() as pool:
        until(lambda: not has_room(gateway))
        for worker in workers_of(gateway):
            os.kill(worker, signal.SIGKILL)
        until(lambda: gateway.log.read_text().count("is started again") == 2)
        until(lambda: has_room(gateway))
        replies = pool.map(lambda _: gateway.post("chat/completions", json=CHAT, headers=KEY), "ab")
        assert all(reply.ok for reply in replies)
