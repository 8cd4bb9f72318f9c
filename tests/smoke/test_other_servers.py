"""OpenAI servers that tritongen did not write: reasoning, tools, adapters, limits and advice."""

import json
import re
import shlex

import pytest

from tests.smoke.chat_server import chat_server
from tests.smoke.fault_server import told
from tritongen.smoke import servers
from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.run import run

TRITON_WORDS = re.compile(r"(?i)triton|processing|ensemble|entry model|end_id|sequence_length")


def smoke_of(server, **options):
    with server as url:
        return {r["id"]: r for r in run(SmokeOptions(f"{url}/v1", **options)).records}


def findings(records):
    return {probe: told(r) for probe, r in records.items() if r["status"] in ("fail", "warn")}


@pytest.mark.parametrize("thinks", ["", "unless told", "always"])
def test_a_healthy_server_passes_whether_or_not_its_model_reasons(thinks):
    records = smoke_of(chat_server(thinks, adapters=["pirate"]))
    assert findings(records) == {}
    assert records["known-answers"]["message"].startswith("5 of 5")
    ran = ("tools", "adapters", "usage", "finish-reason", "stop-words", "stream-framing", "stream")
    assert {records[probe]["status"] for probe in ran} == {"pass"}


def test_thoughts_in_the_content_fail_only_the_tools_probe():
    found = findings(smoke_of(chat_server("in the content")))
    assert list(found) == ["tools"]
    assert "leaks into the content: <think>" in found["tools"]


@pytest.mark.parametrize(
    ("fault", "probe", "says"),
    [
        ("ignores tools", "tools", "tools are ignored in silence"),
        ("ignores tool_choice", "tools", "a forced call is not made"),
        ("breaks the schema", "tools", "breaks its schema"),
        ("streams another call", "tools", "differs when streamed"),
        ("takes the first tool", "tools", "always takes the first tool"),
        ("refuses results", "tools", "a result cannot be sent back"),
        ("drops results", "tools", "a result is ignored in silence"),
        ("leaks a marker", "tools", "leaks into the content: <tool_call>"),
        ("ignores the adapter", "adapters", "pirate changes nothing"),
        ("keeps the adapter", "adapters", "pirate leaks"),
        ("never ends", "end-token", "no chat reply ends by itself"),
    ],
)
def test_a_fault_is_named_without_a_word_of_triton(fault, probe, says):
    record = smoke_of(chat_server(fault=fault, adapters=["pirate"]), only=[probe])[probe]
    assert record["status"] == "fail"
    assert says in record["message"]
    assert record["evidence"]
    assert not TRITON_WORDS.search(record["cause"])


def test_a_cap_on_replies_is_said():
    record = smoke_of(chat_server(fault="caps replies"), only=["whole-reply"])["whole-reply"]
    assert (record["status"], "stops at 64" in record["message"]) == ("fail", True)


def test_a_low_default_limit_is_said():
    found = findings(smoke_of(chat_server(fault="has a low default limit", owner="llamacpp")))
    assert list(found) == ["naive-client"]
    assert re.search("cut: 100 tokens.*default limit.*--n-predict", found["naive-client"])


def test_tools_that_are_refused_aloud_are_a_skip():
    record = smoke_of(chat_server(fault="refuses tools"), only=["tools"])["tools"]
    assert (record["status"], "tools are not offered" in record["message"]) == ("skip", True)


@pytest.mark.parametrize(
    ("listed", "status"),
    [
        ({"meta": {"n_ctx": 512, "n_ctx_train": 8192}}, "warn"),
        ({"max_model_len": 512}, "warn"),
        ({"meta": {"n_ctx": 8192, "n_ctx_train": 131072}}, "pass"),
        ({"meta": {"n_ctx": 512, "n_ctx_train": 512}}, "pass"),
    ],
)
def test_a_context_far_below_the_models_is_a_warning(listed, status):
    assert smoke_of(chat_server(**listed), only=["context"])["context"]["status"] == status


def test_a_server_that_says_what_it_is_gets_its_own_advice():
    records = smoke_of(chat_server(fault="never ends", owner="llamacpp"), only=["end-token"])
    assert "On llama.cpp: look at --ignore-eos" in records["end-token"]["cause"]
    assert servers.TRITON not in records["end-token"]["cause"]


def test_a_known_finding_is_accepted_as_the_report_says_and_a_baseline_recorded(smoke, tmp_path):
    path = tmp_path / "baseline.json"
    with chat_server(fault="ignores tools") as url:
        arguments = ("--url", f"{url}/v1", "--only", "tools", "--save-baseline", path, "--strict")
        first = smoke(*arguments)
        assert (first.exit_code, path.exists()) == (1, False)
        second = smoke(*arguments, *shlex.split(re.search("add (--accept .*)", first.stdout)[1]))
    assert (second.exit_code, path.exists()) == (0, True)
    assert "accepted fail: tools are ignored" in second.stdout


def test_an_accepted_finding_does_not_hide_another_of_its_probe():
    accept = ["tools: tools are ignored in silence"]
    records = smoke_of(chat_server(fault="breaks the schema"), only=["tools"], accept=accept)
    assert records["tools"]["accept"] == ["tools: a forced call breaks its schema"]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    path = tmp_path_factory.mktemp("chat") / "baseline.json"
    assert findings(smoke_of(chat_server(), only=["tools"], save_baseline=path)) == {}
    return path


def test_a_probe_that_passed_for_the_baseline_and_now_skips_is_a_warning(baseline):
    assert findings(smoke_of(chat_server(), baseline=baseline)) == {}
    found = findings(smoke_of(chat_server(fault="refuses tools"), baseline=baseline))
    assert list(found) == ["tools"]
    assert "passed for the baseline, and now skips" in found["tools"]


def test_a_baseline_shows_replies_that_no_longer_end(baseline):
    records = smoke_of(chat_server(fault="never ends"), baseline=baseline, only=["baseline"])
    assert "16 of 16 that ended now go on" in records["baseline"]["message"]
    assert "does not stop at the end token" in records["baseline"]["cause"]


def test_a_baseline_shows_replies_that_agree_and_end_early(baseline):
    server = chat_server(fault="ends long replies early")
    record = smoke_of(server, baseline=baseline, only=["baseline"])["baseline"]
    assert (record["status"], "taken for the end token" in record["cause"]) == ("fail", True)


def test_a_baseline_shows_a_chat_route_that_goes_wrong_after_a_long_text(baseline):
    server = chat_server(fault="goes wrong after a long text")
    record = smoke_of(server, baseline=baseline, only=["baseline"])["baseline"]
    assert (record["status"], record["agreement"], record["long_agreement"]) == ("fail", 1, 0)
    assert "grows with the length of the prompt" in record["cause"]


def test_a_baseline_without_the_newer_parts_is_judged_by_what_it_holds(baseline, tmp_path):
    document = json.loads(baseline.read_text())
    del document["observed"]
    (older := tmp_path / "older.json").write_text(json.dumps(document))
    record = smoke_of(chat_server(), baseline=older, only=["baseline"])["baseline"]
    assert (record["status"], "token counts" in record["message"]) == ("pass", False)
