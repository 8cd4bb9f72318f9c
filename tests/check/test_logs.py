import csv
import gzip
import io
import json
import tracemalloc

import pytest

from tests.check.cases.logs import STARTED, logged
from tests.check.support import found, results, run
from tests.support.engines import SHARED, needs_shared
from tritongen.check.logs import explain, known_causes
from tritongen.serve.log import Follower
from tritongen.triton.logs import MAX_LINE, read_events, read_log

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


def test_what_a_healthy_start_prints_is_no_failure():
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
        each_line(lambda line: json.dumps({"message": json.dumps({"log": line})})),
        each_line(lambda line: json.dumps({"MESSAGE": list(f"\x1b[31m{line}".encode())})),
        each_line(lambda line: f"2025-03-14T09:26:53.5Z stderr F {line}"),
        each_line(lambda line: f"Mar 14 09:26:53 gpu-1 triton[71]: {line}"),
        each_line(lambda line: f"ERROR 2025-03-14T09:26:53.5Z {line}"),
        each_line(lambda line: f"[1,0]<stderr>:{line}"),
        lambda text: b"\0" * 20000 + text.encode(),
    ],
    ids=[
        *("plain", "UTF-16", "Windows", "gzip", "compose", "kubectl", "Docker's JSON"),
        *("nested JSON", "journald's bytes", "kubelet", "syslog", "Google Cloud", "mpirun"),
        "emptied while written",
    ],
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
    assert rules("Exceeds maximum queue size\nKeyError: 'x'") == ["log-traceback", "log-queue-full"]


def test_a_repeated_failure_is_one_finding_with_a_count():
    lines = (f"request {number}: an illegal memory access" for number in range(500))
    (finding,) = explain(lines)
    assert 'The first of 500 such lines: "request 0: an' in finding.message


def test_a_caller_that_knows_of_a_failure_is_told_only_its_cause():
    assert known_causes("KeyError: 3") == known_causes("failed to connect to all addresses") == []
    assert [each.rule for each in known_causes("KeyError: out of memory")] == ["log-out-of-memory"]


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


def test_an_event_names_its_process_rank_component_and_level():
    lines = (
        '[1,3]<stderr>:E0314 09:26:53.1 71 pb_stub.cc:7] "one\\ttwo"',
        "llama-1  | [TensorRT-LLM][WARNING][2] three",
        "[03/14/2025-09:26:53] [TRT-LLM] [RANK 1] [I] four",
        "2025-03-14T09:26:53Z W 9 server.cc:1] five",
    )
    events = sorted(read_events(lines))
    assert [(e.message, e.level, e.component, e.process, e.rank, e.container) for e in events] == [
        ("one\ttwo", "error", "pb_stub.cc", 71, 3, ""),
        ("three", "warning", "TensorRT-LLM", None, 2, "llama-1"),
        ("four", "info", "TRT-LLM", None, 1, ""),
        ("five", "warning", "server.cc", 9, None, ""),
    ]


@pytest.mark.parametrize(
    "prefix", ["[rank{}]: ", "[1,{}]<stderr>:", "{}: ", "worker-{}  | ", "[pod/p{}/triton] "]
)
def test_the_tracebacks_of_two_writers_are_kept_apart(prefix):
    lines = ("Traceback (most recent call last):", '  File "{}.py", line 1, in f', "KeyError: {}")
    events = read_events((prefix + line).format(n, n) for line in lines for n in (0, 1))
    assert [(each.message, each.trace.splitlines()[1]) for each in events] == [
        (f"KeyError: {n}", f'File "{n}.py", line 1, in f') for n in (0, 1)
    ]


@pytest.mark.parametrize("prefix", ["llama-7d9 triton ", "(Worker pid=71) ", "ERROR 03-14 09:26 "])
def test_a_traceback_is_whole_behind_any_prefix(prefix):
    lines = (
        "Traceback (most recent call last):",
        '  File "a.py", line 1, in f',
        "    g()",
        "OddOne: 3",
    )
    (finding,) = explain(prefix + line for line in lines)
    assert '"OddOne: 3", raised in "a.py:1 in f"' in finding.message


def test_a_cause_that_tritons_table_wraps_in_a_word_is_found():
    table = "| x | 1 | UNAVAILABLE: Internal: Version ta |\n|   |   | g does not match |"
    assert rules(table) == ["log-engine-other-release"]


def test_an_export_on_one_line_is_read_record_by_record():
    records = [
        {"message": f"I0314 09:26:53.1 7 a.cc:1] prompt {n}: out of memory"} for n in range(900)
    ]
    records.insert(700, {"message": "Segmentation fault"})
    assert found("-", stdin=json.dumps({"events": records})) == ["log-process-died"]


def test_a_repeated_line_does_not_hide_one_that_differs_only_in_its_signal():
    text = "Signal (15) received.\n" * 100 + "Signal (11) received.\n"
    assert found("-", stdin=text) == ["log-process-died"]


def test_one_replica_that_never_starts_is_seen_among_many_with_like_names():
    pods = [f"[pod/triton-7d9f4c6b8-{number:05x}/triton] " for number in range(40)]
    lines = [pod + line for pod in pods for line in (logged("I", "loading: llama:1"), STARTED)]
    assert found("-", stdin="".join(lines)) == []
    assert found("-", stdin="".join(lines[:-1])) == ["log-inconclusive?"]


def test_a_log_of_too_many_containers_is_refused_and_never_merged(monkeypatch):
    monkeypatch.setattr("tritongen.check.logs.outcome.MAX_CONTAINERS", 2)
    result = run("-", stdin="".join(f"llama-{number} | {STARTED}" for number in range(3)))
    assert (result.exit_code, "more than 2 containers" in result.stdout) == (2, True)


def test_a_gzip_file_that_is_cut_off_before_any_failure_is_unreadable():
    result = run("-", stdin=gzip.compress(START.encode())[:-12])
    assert (result.exit_code, "damaged gzip" in result.stdout) == (2, True)


def test_serve_shows_loads_and_the_rehearsals_warnings_and_nothing_else():
    lines = (
        logged("I", "successfully loaded 'x'"),
        logged("W", 'rehearsal of x: the "guide" was ignored'),
        logged("I", "prompt: rehearsal of y: no"),
    )
    shown = []
    Follower(io.BytesIO("".join((START, *lines)).encode()), shown.append, False).catch_up()
    assert shown == ["  loaded x", 'warning: rehearsal of x: the "guide" was ignored']


@needs_shared
def test_every_error_line_of_the_field_reports_is_recognised():
    with (SHARED / "facts" / "field-reports.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        lines = {row["error_line"] for row in rows} - {""}
    vague = (["log-traceback"], ["log-executor-error"], ["log-load-failed"], [])
    assert len(lines) > 40
    assert [line for line in lines if rules(line) in vague] == []
