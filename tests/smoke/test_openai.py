"""--protocol openai, on tritongen's own gateway."""

import json
import shutil
import subprocess

import pytest

from tests.smoke import proxies
from tests.smoke.fault_server import failures, told
from tests.smoke.faults import OPENAI
from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.run import run

CHAT = f"{OPENAI} (chat)"


def statuses(records, model, status):
    return {r["id"] for r in records if r["model"] == model and r["status"] == status}


def test_the_same_probes_pass_on_completions_and_on_chat(fault_server):
    report = run(SmokeOptions(f"{fault_server.openai}/v1", models=[OPENAI], stress=True))
    assert [told(r) for r in report.records if r["status"] in ("fail", "warn")] == []
    assert (report.run["protocol"], report.run["models"]) == ("openai", [OPENAI, CHAT])
    assert statuses(report.records, OPENAI, "skip") == {
        "bad-words",
        "beam-search",
        "messages",
        "template",
    }
    shared = {"stream", "stream-framing", "finish-reason", "usage", "stop-words", "whole-reply"}
    assert shared | {"messages", "known-answers"} <= statuses(report.records, CHAT, "pass")
    assert "characters" in statuses(report.records, CHAT, "skip")


def test_transcriptions_pass_with_timestamps_and_silence(fault_server):
    fault_server.plant(network="float32")
    records = fault_server.smoke("speech", url=fault_server.openai, protocol="openai")
    assert failures(records) == {}
    assert {records[p]["status"] for p in ("transcript", "timestamps", "silence")} == {"pass"}


def test_a_triton_under_v1_is_still_taken_for_triton(fault_server):
    for allows in (lambda path: True, lambda path: path.endswith("/generate")):
        with proxies.gateway(fault_server.server.http, allows, prefix="/v1") as url:
            report = run(SmokeOptions(f"{url}/v1", models=["ensemble"], only=["blank"]))
        assert (report.run["protocol"], report.run["models"]) == ("http", ["ensemble"])


def test_a_server_that_only_chats_is_tested_under_its_own_name(fault_server):
    with proxies.gateway(fault_server.openai, lambda path: path != "/v1/completions") as url:
        records = fault_server.smoke(OPENAI, url=f"{url}/v1", only=["known-answers"])
    assert failures(records) == {}
    assert records["known-answers"]["model"] == OPENAI
    assert "/completions is not offered" in records["ready"]["message"]


def test_a_chat_route_that_refuses_everything_is_a_warning(fault_server):
    def break_chat(body):
        if "messages" in body:
            body["messages"] = [{"role": "nobody", "content": "Hello"}]

    with proxies.gateway(fault_server.openai, request=break_chat) as url:
        record = fault_server.smoke(OPENAI, url=f"{url}/v1", only=["blank"])["ready"]
    assert (record["status"], "refuses a plain request" in record["message"]) == ("warn", True)


def test_a_fault_on_one_route_only_is_found(fault_server):
    def drop_content(document, body):
        for choice in document.get("choices", ()):
            choice.get("message", {}).update(content="")

    with proxies.gateway(fault_server.openai, reply=drop_content) as url:
        records = run(SmokeOptions(f"{url}/v1", models=[OPENAI], only=["blank"])).records
    assert [(r["model"], r["id"]) for r in records if r["status"] == "fail"] == [(CHAT, "blank")]


def test_a_misspelt_model_fails_with_the_nearest_name(fault_server):
    record = fault_server.smoke("speach", url=f"{fault_server.openai}/v1")["ready"]
    assert (record["status"], "did you mean speech?" in record["cause"]) == ("fail", True)


@pytest.mark.parametrize("body", ['{"choices": 3}', '{"choices": [{"text": 3}]}', "[]", '"a"'])
def test_a_reply_of_another_shape_fails_clearly(fault_server, body):
    with proxies.gateway(fault_server.openai, reply=lambda *_: body) as url:
        record = fault_server.smoke(OPENAI, url=f"{url}/v1")["ready"]
    assert (record["status"], "not OpenAI's" in record["message"]) == ("fail", True)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize(
    ("model", "fault", "network", "key"),
    [
        (OPENAI, "only whitespace", "scripted", "choices"),
        ("speech", "blank transcripts", "float32", "text"),
    ],
)
def test_the_curl_command_repeats_the_request(fault_server, model, fault, network, key):
    fault_server.plant(fault, network)
    record = fault_server.smoke(model, url=f"{fault_server.openai}/v1", only=["blank"])["blank"]
    reply = subprocess.run(record["evidence"][0]["curl"], shell=True, capture_output=True)
    assert key in json.loads(reply.stdout)
