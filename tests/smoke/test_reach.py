"""Finding and reaching models: other people's, behind gateways, over TLS and gRPC."""

import json
import shutil
import socket
import time

import pytest
import requests

from tests.smoke import proxies
from tests.smoke.fault_server import failures, told
from tests.smoke.faults import FAULTS
from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.run import run

QUICK = ("--only", "blank")
TOKEN = "Bearer s3cr3t-value/+="


def generate_only(path):
    return path.endswith("/generate")


def test_entry_models_are_found_by_their_tensors_and_the_rest_are_skipped(fault_server):
    with proxies.gateway(fault_server.server.http, intercept=lambda h: h.reply(500, b"no")) as url:
        records = run(SmokeOptions(url=url)).records
    tested = {record["model"] for record in records if record["id"] == "generate"}
    assert {"ensemble", "tensorrt_llm_bls_t5", "whisper_bls_speech", "llm_api", "legacy"} <= tested
    assert not any("processing" in name or name == "tensorrt_llm" for name in tested)
    notes = {r["model"]: r["message"] for r in records if r["id"] == "ready" and r["model"]}
    assert "beam search" in notes.pop("searcher")
    assert notes == {
        "guardrail": "not a text or speech entry model",
        "needs_tenant": "cannot be driven: it requires tenant",
    }


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize("model", ["llm_api", "legacy", "templated"])
def test_other_peoples_text_models_pass(fault_server, model, protocol):
    records = fault_server.smoke(model, protocol=protocol)
    assert failures(records) == {}
    assert records["known-answers"]["message"].startswith("5 of 5")
    assert records["cache-drift"]["status"] == "pass"
    assert "reuse" in records["cache-drift"]["message"]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_whisper_model_that_streams_growing_transcripts_passes(fault_server, protocol):
    fault_server.plant(network="float32")
    records = fault_server.smoke("streaming_whisper", protocol=protocol)
    assert failures(records) == {}
    assert "0%" in records["transcript"]["message"]


def test_only_declared_inputs_are_sent(fault_server):
    seen = []
    with proxies.gateway(fault_server.server.http, seen=seen) as url:
        run(SmokeOptions(url=url, models=["ensemble", "llm_api", "legacy"], stress=True))
    for model in {model for model, _ in seen}:
        config = requests.get(f"http://{fault_server.server.http}/v2/models/{model}/config").json()
        sent = {key for name, body in seen if name == model for key in body}
        assert sent <= {tensor["name"] for tensor in config["input"]}


@pytest.mark.parametrize(
    ("model", "network"),
    [
        ("ensemble", "scripted"),
        ("legacy", "scripted"),
        ("llm_api", "scripted"),
        ("ensemble_t5", "float32"),
        ("whisper_bls_speech", "float32"),
    ],
)
def test_a_named_model_passes_behind_a_gateway_that_shows_only_generate(
    fault_server, model, network
):
    fault_server.plant(network=network)
    with proxies.gateway(fault_server.server.http, generate_only) as url:
        records = fault_server.smoke(model, url=url, skip=["long-prompt"] * (network != "scripted"))
    assert failures(records) == {}
    assert records["alive"]["status"] == "pass"


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("known fault 2: end token first", "end token first"),
        ("only special tokens", "either only special"),
        ("stop words ignored", "goes on"),
        ("max_tokens ignored", "asked for"),
        ("part of Llama's KV cache is lost", "diverges at word"),
    ],
)
def test_faults_are_found_behind_such_a_gateway_too(fault_server, fault, says):
    probe = FAULTS[fault].probe
    with proxies.gateway(fault_server.server.http, generate_only) as url:
        record = fault_server.with_fault(fault, url=url, only=[probe])[probe]
    assert record["status"] == "fail"
    assert says in told(record)


def test_without_a_name_such_a_gateway_gets_the_hint(fault_server, smoke):
    with proxies.gateway(fault_server.server.http, generate_only) as url:
        result = smoke("--url", url)
    assert result.exit_code == 1
    assert "--model" in result.stdout


def test_the_usual_names_are_tried_where_only_the_index_is_hidden(fault_server):
    with proxies.gateway(fault_server.server.http, lambda path: "repository" not in path) as url:
        records = run(SmokeOptions(url=url, only=["blank"])).records
    assert records[0]["message"] == "found ensemble, tensorrt_llm_bls"


def test_a_path_prefix_and_a_header_get_through_and_the_value_stays_out(
    fault_server, smoke, tmp_path
):
    fault_server.plant("only whitespace")
    with proxies.gateway(fault_server.server.http, prefix="/team/a", token=TOKEN) as address:
        url, junit = f"http://{address}/team/a/", tmp_path / "junit.xml"
        arguments = ("--url", url, "--model", "ensemble", "--junit", junit)
        result = smoke(*arguments, "-H", f"Authorization: {TOKEN}")
    assert "only whitespace" in result.stdout
    assert "-H 'Authorization: '\"$HEADER_AUTHORIZATION\"" in result.stdout
    assert "s3cr3t" not in result.output + junit.read_text()


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_header_value_that_the_gateway_quotes_is_hidden(fault_server, smoke, form):
    with proxies.gateway(fault_server.server.http, token="another") as url:
        result = smoke("--url", url, "-H", f"Authorization: {TOKEN}", "--format", form)
    assert result.exit_code == 1
    assert "<hidden> is not allowed" in result.stdout
    assert "s3cr3t" not in result.output


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_tls_works_with_a_trusted_certificate_only(fault_server, smoke, tmp_path, protocol):
    certificate, key = proxies.write_certificate(tmp_path)
    with proxies.tls(getattr(fault_server.server, protocol), certificate, key, protocol) as address:
        target = ("--url", f"https://{address}", "--protocol", protocol, "--model", "ensemble")
        trusting = smoke(*target, *QUICK, "--cacert", certificate)
        wary = smoke(*target, *QUICK)
    assert (trusting.exit_code, wary.exit_code) == (0, 1)
    assert "--cacert" in wary.stdout


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_misspelt_model_fails_with_the_nearest_name(fault_server, protocol):
    record = fault_server.smoke("ensamble", protocol=protocol)["ready"]
    assert record["status"] == "fail"
    assert "did you mean ensemble?" in record["cause"]


def test_a_run_with_nothing_to_test_fails(fault_server):
    assert "nothing to test" in failures(fault_server.smoke("guardrail"))["ready"]


def test_the_wrong_port_for_the_protocol_is_named(fault_server, smoke):
    result = smoke("--url", fault_server.server.grpc, "--timeout", 5)
    assert result.exit_code == 1
    assert "--protocol grpc" in result.stdout


def test_wait_outlasts_a_server_that_is_not_there_yet(fault_server):
    asked = []

    def allows(path):
        asked.append(path)
        return asked.count("/v2/repository/index") > 2

    with proxies.gateway(fault_server.server.http, allows) as url:
        assert failures(fault_server.smoke("ensemble", url=url, wait=60, only=["blank"])) == {}


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_port_where_nothing_listens_fails(smoke, protocol):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        result = smoke("--url", f"127.0.0.1:{reserved.getsockname()[1]}", "--protocol", protocol)
    assert result.exit_code == 1
    assert "cannot connect" in result.stdout


def forever(head, chunk, pause=0.0):
    def chunks():
        yield head
        while True:
            time.sleep(pause)
            yield chunk

    return chunks


def ok(body, kind="application/json"):
    return b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: %s\r\n\r\n%s" % (
        kind.encode(),
        body,
    )


EVENT = b'data: {"text_output": "a"}\n\n'
NOT_TRITON = {
    "a web page": (lambda: [ok(b"<html>Welcome</html>", "text/html")], "not Triton's"),
    "other JSON": (lambda: [ok(b'{"hello": 1}')], "not Triton's"),
    "deep JSON": (lambda: [ok(b"[" * 200_000)], "not Triton's"),
    "another protocol": (lambda: [b"SSH-2.0-Other\r\n"], "not HTTP"),
    "a hang-up": (lambda: [], "dropped"),
    "a redirect": (lambda: [b"HTTP/1.1 302 Found\r\nLocation: /x\r\n\r\n"], "Redirects"),
    "a redirect without end": (
        forever(b"HTTP/1.1 302 Found\r\nLocation: /x\r\n\r\n", b"x" * 2**16),
        "endless or huge",
    ),
    "a huge body": (forever(ok(b""), b"x" * 2**16), "endless or huge"),
    "endless events": (forever(ok(b"", "text/event-stream"), EVENT * 999), "endless or huge"),
    "a dripping body": (forever(ok(b""), b" ", 0.05), "no complete reply"),
    "dripping headers": (forever(b"HTTP/1.1 200 OK\r\nA: ", b"a", 0.05), "no complete reply"),
}


@pytest.mark.parametrize("named", [(), ("--model", "ensemble")])
@pytest.mark.parametrize("name", NOT_TRITON)
def test_something_that_is_not_triton_ends_in_a_clear_failure(smoke, name, named):
    chunks, says = NOT_TRITON[name]
    with proxies.answering(chunks) as url:
        timeout = 0.3 if "dripping" in name else 30
        result = smoke("--url", url, *named, "--timeout", timeout, "--format", "json")
    assert result.exit_code == 1
    assert says in told(json.loads(result.stdout)["results"][0])
