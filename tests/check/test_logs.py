import csv
import gzip
import json
import tracemalloc

import pytest

from tests.check.support import found, results
from tests.support.engines import SHARED, needs_shared
from tritongen.check.logs import explain
from tritongen.triton.logs import MAX_LINE, read_log

START = """\
W0314 09:26:53.000001 1 pinned_memory_manager.cc:273] "Unable to allocate pinned system memory"
E0314 09:26:53.000002 1 server.cc:241] "CudaDriverHelper has not been initialized."
E0314 09:26:53.000003 1 ensemble_scheduler.cc:1] "unable to create stream for ensemble"
[TensorRT-LLM][WARNING] [json.exception.out_of_range.403] key 'num_medusa_heads' not found
[TensorRT-LLM][WARNING] Optional value for parameter quant_algo will not be set.
[TRT-LLM] [W] max_seq_len 3000 is larger than max_position_embeddings 1500 * rotary scaling 1, \
the model accuracy might be affected
"""
FAILED_LOAD = f"""{START}\
[TensorRT-LLM][ERROR] IRuntime::deserializeCudaEngine: Error Code 1: Version tag does not match.
E0314 09:26:54.000004 1 backend_model.cc:692] "Assertion failed: Failed to deserialize cuda engine"
E0314 09:26:54.000005 1 model_lifecycle.cc:642] "failed to load 'tensorrt_llm' version 1: Internal"
| tensorrt_llm | 1 | UNAVAILABLE: Internal: unexpected error when creating modelInstanceState |
error: creating server: Internal - failed to load all models
"""


def rules(text):
    return [finding.rule for finding in explain(text.splitlines())]


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines()).encode()


def test_a_healthy_start_has_no_findings():
    assert rules(START) == []


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode()),
        each_line(lambda line: f"\x1b[36mtriton-1  |\x1b[0m \x1b[1m{line[:5]}\x1b[0m{line[5:]}"),
        each_line(lambda line: f"[pod/triton-0/triton] 2025-03-14T09:26:53.5Z {line}"),
        each_line(lambda line: json.dumps({"log": f"\x1b[31m{line}\n", "stream": "stderr"})),
    ],
    ids=["plain", "UTF-16", "Windows", "gzip", "compose", "kubectl", "Docker's JSON"],
)
def test_only_the_root_cause_is_reported_however_the_log_was_saved(save, tmp_path):
    (tmp_path / "log").write_bytes(save(FAILED_LOAD))
    for source in (results(tmp_path / "log"), results("-", stdin=save(FAILED_LOAD))):
        assert [(each["id"], each["line"]) for each in source] == [("log-engine-other-release", 7)]


def test_without_a_cause_the_first_symptom_is_reported():
    text = FAILED_LOAD.replace("Version tag does not match", "")
    assert rules(text) == ["log-engine-not-deserialized"]


def test_a_crash_comes_before_an_earlier_refused_request_which_does_not_hide_it():
    text = "Prompt length (9) exceeds maximum input length (8)\nStub process 'x' is not healthy."
    assert rules(text) == ["log-process-died", "log-prompt-too-long"]


def test_an_error_that_is_not_known_is_shown_although_a_request_was_refused():
    assert rules("Exceeds maximum queue size\nKeyError: 'x'") == [
        "log-queue-full",
        "log-unrecognized-error",
    ]


def test_a_repeated_failure_is_one_finding_with_a_count():
    lines = (f"request {number}: an illegal memory access" for number in range(500))
    (finding,) = explain(lines)
    assert 'The first of 500 such lines: "request 0: an' in finding.message


def test_an_error_reply_is_explained_without_a_place():
    body = json.dumps({"error": "in ensemble 'ensemble', unexpected inference input 'seed'"})
    (finding,) = explain([body])
    assert finding.describe().startswith("error [log-unknown-input]\n")


def test_a_python_stubs_failure_is_found_although_triton_logs_it_as_routine():
    line = "I0314 09:26:53.1 7 pb_stub.cc:2105]  Failed to preinitialize Python stub: Python model "
    assert rules(line + "file not found in '/m/1/model.py'") == ["log-repository-layout"]


def test_a_very_long_line_is_quoted_around_its_fault_and_counts_as_one(tmp_path):
    (tmp_path / "log").write_text(
        "x" * (3 * MAX_LINE + 999) + " out of memory\nFMHA kernels not found"
    )
    first, second = results(tmp_path / "log")
    assert (first["line"], second["line"]) == (1, 2)
    assert 'x out of memory"' in first["message"] and len(first["message"]) < 400


def test_a_log_is_never_held_in_memory(tmp_path):
    (tmp_path / "log").write_text(START * 8000 + "y" * 2**21)
    explain([FAILED_LOAD])
    tracemalloc.start()
    assert explain(read_log(tmp_path / "log")) == []
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_bytes_that_are_no_text_do_not_stop_the_reading():
    assert found("-", stdin=b"\xfe\x80\0\nCUDA out of memory\n") == ["log-out-of-memory"]


@needs_shared
def test_every_error_line_of_the_field_reports_is_recognised():
    with (SHARED / "facts" / "field-reports.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        lines = {row["error_line"] for row in rows} - {""}
    vague = (["log-unrecognized-error"], ["log-executor-error"], ["log-load-failed"], [])
    assert len(lines) > 40
    assert [line for line in lines if rules(line) in vague] == []
