"""The command line, and the three reports."""

import json
import shutil
import subprocess
import sys
from datetime import datetime
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import tritongen
from scripts.smoke_reference import pages
from tests.smoke.faults import HOSTILE
from tritongen.smoke.markdown import as_markdown
from tritongen.smoke.options import SmokeOptions, describe
from tritongen.smoke.probes import IDS
from tritongen.smoke.report import SmokeReport

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def target(fault_server, *more):
    return "--url", fault_server.server.http, "--model", "ensemble", *more


def test_a_warning_fails_only_under_strict(fault_server, smoke, tmp_path):
    arguments = target(fault_server, "--only", "naive-client", "--junit", tmp_path / "new/j.xml")
    for strict, status in (((), 0), (("--strict",), 1)):
        result = smoke(*arguments, *strict, "--format", "json")
        assert (result.exit_code, json.loads(result.stdout)["ok"]) == (status, not status)
        assert ElementTree.parse(tmp_path / "new/j.xml").getroot().get("failures") == str(status)


def test_the_json_report_has_its_documented_shape(fault_server, smoke):
    fault_server.plant("only whitespace")
    report = json.loads(smoke(*target(fault_server, "--only", "blank", "--format", "json")).stdout)
    assert (report["version"], report["ok"]) == (1, False)
    assert [r["id"] for r in report["results"]] == ["ready", "generate", "blank", "alive"]
    blank = report["results"][2]
    assert list(blank) == ["id", "model", "status", "message", "cause", "evidence", "seconds"]
    assert list(blank["evidence"][0]) == ["model", "request", "reply", "curl"]


def test_a_failure_shows_request_reply_cause_and_command(fault_server, smoke):
    fault_server.plant("error on every request")
    lines = smoke(*target(fault_server, "--only", "blank")).stdout.splitlines()
    body = '{"text_input": "January, February, March, April, May,", "max_tokens": 12}'
    assert lines[lines.index("ensemble: fail [generate]") + 4 :] == [
        f"  request: {body}",
        "  reply:   HTTP 400: in ensemble 'ensemble', no kernel",
        f"  repeat:  curl -sS http://{fault_server.server.http}/v2/models/ensemble/generate "
        f"-H 'Content-Type: application/json' -d '{body}'",
        "",
        "FAIL: 1 pass, 1 fail, 2 skip",
    ]


@pytest.mark.parametrize("fault", ["hostile text", "a hostile error"])
def test_the_servers_text_stays_text(fault_server, smoke, tmp_path, fault):
    fault_server.plant(fault)
    result = smoke(*target(fault_server, "--only", "garbage", "--junit", tmp_path / "j.xml"))
    assert "[/bold]</failure>" in result.stdout
    assert "\x1b" not in result.stdout
    assert not any(line.startswith("PASS") for line in result.stdout.splitlines())
    (failure,) = ElementTree.parse(tmp_path / "j.xml").iter("failure")
    assert "[/bold]</failure>" in failure.text


def repeated(record):
    command = record["evidence"][0]["curl"]
    return json.loads(subprocess.run(command, shell=True, capture_output=True, check=True).stdout)


@needs_curl
def test_the_curl_command_repeats_a_prompt_exactly(fault_server):
    prompt = HOSTILE + " 🦊 \\ $HOME `id` What is machine learning?"
    record = fault_server.smoke("ensemble_echo", prompts=[prompt], only=["blank"])["blank"]
    assert repeated(record)["text_output"] == prompt


@needs_curl
def test_the_curl_command_repeats_a_clip_from_a_file(fault_server):
    record = fault_server.with_fault("transcripts cut at 50 tokens", only=["cut-short"])[
        "cut-short"
    ]
    assert len(record["evidence"][0]["curl"]) < 500
    assert repeated(record)["TRANSCRIPTS"].startswith("Every morning")


def test_skip_leaves_a_probe_out(fault_server):
    assert "cache-drift" not in fault_server.smoke("ensemble", skip=["cache-drift"])


def test_a_log_is_read_only_to_explain_a_failure(fault_server, tmp_path):
    log = tmp_path / "server.log"
    log.write_text("[TensorRT-LLM][ERROR] CUDA runtime error: out of memory\n")
    assert "server-log" not in fault_server.smoke("ensemble", only=["blank"], server_log=log)
    fault_server.plant("error on every request")
    assert (
        "out-of-memory" in fault_server.smoke("ensemble", server_log=log)["server-log"]["message"]
    )


def test_smoke_of_a_url_imports_neither_torch_nor_transformers(fault_server):
    arguments = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "tritongen",
        "smoke",
        *target(fault_server),
    ]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "requests" in imported
    assert not imported & {"torch", "transformers", "grpc"}


def test_the_generated_pages_are_current_and_list_every_probe():
    written = {path: path.read_text() for path in pages()}
    assert written == pages(), "run python -m scripts.smoke_reference"
    assert [probe for probe in IDS if f"| `{probe}` |" not in "".join(written.values())] == []


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ((), "either --url or --launch"),
        (("--url", "URL", "--launch", "."), "either --url or --launch"),
        (("--url", "URL", "--rehearse"), "go with --launch"),
        (("--url", "ftp://127.0.0.1"), "not the address"),
        (("--url", "127.0.0.1:port"), "Port could not be cast"),
        (("--url", "http://me:hunter2@127.0.0.1"), "pass credentials with -H"),
        (("--url", "URL", "-H", "Authorization hunter2"), "-H number 1 is not a header"),
        (("--url", "URL", "-H", "A: hunter2\nB: 2"), "-H number 1 is not a header"),
        (("--url", "127.0.0.1:1/a", "--protocol", "grpc"), "no path prefix"),
        (("--url", "URL", "--only", "steam"), "did you mean stream?"),
        (("--url", "URL", "--only", "cases"), "needs --cases"),
        (("--url", "URL", "--only", "template"), "needs --hf-model"),
        (("--url", "URL", "--hf-model", "./missing"), "is not a folder"),
        (("--url", "URL", "--accept", "steam: a"), "did you mean stream?"),
        (("--url", "URL", "--accept", "alive"), "cannot be accepted"),
        (("--url", "URL", "--skip", "alive"), "cannot be skipped"),
        (("--url", "URL", "--min-agreement", "0.9"), "needs --baseline"),
        (("--url", "URL", "--report", f"{__file__}/r.md"), "cannot be written"),
        (("--url", "URL", "--prompt", " "), "is empty"),
        (("--url", "URL", "--timeout", "nan"), "--timeout"),
        (("--url", "URL", "--audio", __file__), "cannot be read as audio"),
        (("--url", "URL", "--no-bundled-clips"), "leaves no audio"),
        (("--url", "URL", "--server-log", "missing.log"), "missing.log"),
        (("--url", "URL", "--junit", f"{__file__}/j.xml"), "cannot be written"),
        (("--launch", "missing"), "not a model repository: it does not exist"),
    ],
)
def test_wrong_usage_is_refused_before_any_request(fault_server, smoke, arguments, says):
    result = smoke(*(fault_server.server.http if each == "URL" else each for each in arguments))
    assert (result.exit_code, result.stdout) == (2, "")
    assert says in result.stderr
    assert "hunter2" not in result.stderr
    assert (fault_server.repository / "ledger.txt").read_text() == ""


def test_only_does_not_pass_a_model_that_says_nothing(fault_server):
    fault_server.plant("only whitespace")
    assert fault_server.smoke("ensemble", only=["stream"])["stream"]["status"] == "fail"


def test_the_run_is_recorded_without_a_header_value(fault_server, smoke, tmp_path):
    more = ("--only", "blank", "-H", "X-Key: hunter2hunter2", "--report", tmp_path / "r.md")
    result = smoke(*target(fault_server, *more, "--format", "json"))
    record, markdown = json.loads(result.stdout)["run"], (tmp_path / "r.md").read_text()
    assert datetime.fromisoformat(record["started"]).tzinfo
    assert record["tritongen_version"] == tritongen.__version__
    assert (record["url"], record["models"]) == (f"http://{fault_server.server.http}", ["ensemble"])
    assert record["server_version"].startswith("2.")
    assert (record["options"]["only"], record["options"]["headers"]) == (["blank"], ["X-Key"])
    assert markdown.startswith("# tritongen smoke: PASS: 4 pass")
    assert record["server_version"] in markdown
    assert "hunter2" not in result.output + markdown


def test_the_servers_text_stays_text_in_markdown():
    text = "a | b\\| <img src=x> [c](d) ![e](f) **g** `h` &amp; ~~i~~\n# j\n```\n<b>"
    evidence = dict.fromkeys(("request", "reply", "curl"), text)
    record = {"id": "blank", "model": text, "status": "fail", "message": text, "cause": text}
    run = describe(SmokeOptions(prompts=[text]), datetime.now()) | {"server_version": text}
    markdown = as_markdown(SmokeReport([record | {"evidence": [evidence]}], run), strict=False)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown.decode())
    inline = [child for block in blocks for child in block.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert [child.content for child in inline].count(text.replace("\n", "; ")) == 3
    kinds = [block.type for block in blocks]
    assert (kinds.count("fence"), kinds.count("heading_open"), kinds.count("html_block")) == (
        1,
        3,
        0,
    )


def test_a_closed_standard_output_loses_no_file_and_changes_no_status(fault_server, tmp_path):
    files = ("--junit", tmp_path / "j.xml", "--report", tmp_path / "r.md")
    command = [sys.executable, "-m", "tritongen", "smoke", *target(fault_server, "--only", "blank")]
    with subprocess.Popen([*command, *files], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert ElementTree.parse(tmp_path / "j.xml").getroot().get("tests") == "4"
    assert "PASS" in (tmp_path / "r.md").read_text()
