"""No log of a failure exits 0, no healthy log exits 1, and the advice fits the evidence."""

import json
from pathlib import Path

import pytest

from tests.check.cases.logs import STARTED, logged, traceback
from tests.check.support import found, results, run

SAVED = Path(__file__).with_name("logs")
LOADING = logged("I", "loading: tensorrt_llm:1")
STOPPING = "Signal (15) received.\n"
BUILDING = "[03/14/2025-09:00:01] [TRT-LLM] [I] Set gemm_plugin to auto.\n"
BUILT = "[03/14/2025-09:09:01] [TRT-LLM] [I] Total time of building all engines: 00:09:00\n"
TOO_LONG = "Prompt length (9000) exceeds maximum input length (8192)."
BAD_CALL = "TypeError: f() got an unexpected keyword argument 'x'"
CAUGHT = 'Traceback (most recent call last):\n  File "a.py", line 9, in load\nKeyError: 3\n'


def advice(text):
    (result,) = results("-", stdin=text)
    return f"{result['message']} {result['fix']}"


@pytest.mark.parametrize(
    ("name", "status", "expected", "says"),
    [
        ("fatal-cloudwatch.json", 1, "log-engine-other-release", "Version tag"),
        ("fatal-gcloud.json", 1, "log-engine-other-release", "Version tag"),
        ("fatal-journalctl.json", 1, "log-engine-other-release", "Version tag"),
        ("fatal-truncated.log.gz", 1, "log-engine-other-release log-truncated?", "cut off"),
        ("fatal.log.xz", 2, "unreadable-input", "not text"),
        ("traceback-docker.log", 1, "log-traceback", "KeyError: 3"),
        ("traceback-kubectl.log", 1, "log-traceback", "KeyError: 3"),
        ("error-iso8601.log", 2, "log-inconclusive? log-unrecognized-error?", "unheard of"),
        ("healthy-fluent.log", 0, "", "the server started"),
        ("healthy-python-info.log", 0, "", "the server started"),
        ("report-build-traceback-keyerror.log", 1, "log-rope-scaling-unread", "rotary_scaling["),
        ("report-decoupled-return-none.log", 1, "log-model-not-decoupled", "tensorrtllm backend"),
        ("report-json-type-error.log", 1, "log-engine-config-skew", "config.json"),
        ("report-nccl-duplicate-gpu.log", 1, "log-ranks-share-gpu", "on one GPU"),
        ("report-ranks-share-port.log", 1, "log-port-in-use", "Other ports will not help"),
        ("report-server-aborted.log", 1, "log-process-died", "Aborted (core dumped)"),
        ("report-server-killed.log", 1, "log-process-died", "SIGKILL"),
        ("report-t4-no-kernel-image.log", 1, "log-gpu-without-kernels", "T4"),
        ("report-user-buffer-ada.log", 1, "log-user-buffers", "--user_buffer"),
        ("report-whisper-t4-segfault.log", 1, "log-process-died", "needs 10.8"),
    ],
)
def test_a_saved_log_gets_its_verdict_from_a_file_and_from_a_pipe(name, status, expected, says):
    for source, stdin in ((SAVED / name, None), ("-", (SAVED / name).read_bytes())):
        result = run(source, stdin=stdin)
        assert (result.exit_code, says in result.stdout) == (status, True)
        assert found(source, stdin=stdin) == expected.split()


@pytest.mark.parametrize(
    "ending",
    [
        "Killed",
        "Loading checkpoint shards:  50%|#####     | 1/2 [00:10<00:10, 10.0s/it]Killed",
        "[1]+  Killed                  tritonserver",
        "run.sh: line 4: 71 Aborted /opt/bin/server",
        "Bus error",
        "Illegal instruction (core dumped)",
        "Signal (6) received.",
        "Unhandled exception caught in c10/util/AbortHandler.h",
        "[gpu-1:00071] *** Process received signal ***",
        "[gpu-1:71   :0:71] Caught signal 7 (Bus error: nonexistent physical address)",
        "mpirun noticed that process rank 1 with PID 0 on node a exited on signal 9 (Killed).",
        "prterun noticed that process rank 0 with PID 9 on node a exited on\nsignal 9 (Killed).",
        "kernel: tritonserver[71]: segfault at 0 ip 00007f sp 00007f error 4 in libc.so.6",
        "triton-1 exited with code 139",
        "zsh: abort      tritonserver --model-repository repo",
        "[1]    71 IOT instruction  tritonserver",
        "[1]+  Exit 1                  tritonserver",
        'a1b2c3   triton   "tritonserver"   2 minutes ago   Exited (137) 9 seconds ago',
        "kernel: traps: tritonserver[71] general protection fault ip:7f sp:7f error:0 in libc.so.6",
        "triton.service: Failed with result 'oom-kill'.",
        "triton.service: Failed with result 'exit-code'.",
        "ORTE has lost communication with a remote daemon.",
        "make: *** [Makefile:9: serve] Error 137",
        "make: *** [serve] Error 2",
        "Reason:       Evicted",
        "2025-03-14T09:26:53.123000+00:00 ecs/triton/9f3c Killed",
        "llama-6d4cf56db6-x7k2p triton Killed",
        "python3: can't open file '/app/run.py': [Errno 2] No such file or directory",
        "/usr/bin/python3: No module named tensorrt_llm",
        "zsh: command not found: trtllm-build",
        "bash: /opt/bin/tritonserver: No such file or directory",
        "2025-03-14 09:26:53,123 - INFO - launcher - Signal (11) received.",
        "INFO:launcher:[TensorRT-LLM][ERROR] something that nobody has seen",
        "INFO [triton] " + logged("E", "Failed to process the request(s) for model 'x'"),
        json.dumps({"level": "info", "msg": "Signal (11) received."}),
        json.dumps({"level": "info", "msg": "triton: [TensorRT-LLM][ERROR] who knows"}),
        logged("F", "Check failed: something that nobody has seen"),
        logged("E", "IExecutionContext::enqueueV3: Error Code 1: Myelin", "logging.cc"),
        'Response: {"error": "CUDA out of memory"}',
        "Command output: Segmentation fault",
        "".join(f"INFO:launcher:{line}\n" for line in CAUGHT.splitlines()),
        "triton-1 exited with code 1",
        "triton.service: Main process exited, code=killed, status=9/KILL",
        "    Reason:       OOMKilled",
        "srun: error: gpu-1: task 3: Exited with exit code 1",
        "MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD",
        "[TensorRT-LLM][ERROR] something that nobody has seen",
        "[03/14/2025-09:00:01] [TRT-LLM] [E] something that nobody has seen",
        "ERROR:root:something that nobody has seen",
        logged("E", "Failed to process the request(s) for model 'x', message: no", "pb_stub.cc"),
        logged("I", "[request id: 1] Infer failed: KeyError: 'x'"),
        "| x | 1 | UNAVAILABLE: Internal: no |",
        "Infer failed: something that nobody has seen",
        "[TensorRT-LLM][ERROR] Encountered an error when fetching new request: who knows",
        "[TensorRT-LLM][ERROR] Encoder length (3000) exceeds maximum encoder input length (1500).",
        logged("E", "Error when running inference: expected 4 inputs but got 1 inputs", "model.py"),
        "Traceback (most recent call last):",
        "╭──── Traceback (most recent call last) ────╮",
        'Traceback (most recent call last): File "a.py", line 1, in f KeyError: 3',
        "server: a.c:9: f: Assertion `x' failed.",
        CAUGHT,
        f"INFO:root:prompt: Traceback (most recent call last):\n{CAUGHT}",
        "INFO:root:prompt: Traceback (most recent call last):\nKeyError: 3",
        json.dumps({"error": "something that nobody has seen"}),
        json.dumps({"error": {"message": TOO_LONG}}),
        traceback("client.py", "infer()", f"InferenceServerException: {TOO_LONG}"),
    ],
)
def test_a_failure_after_a_start_is_a_failure_whatever_its_cause(ending):
    later = logged("I", "HTTP request: 0 /v2/health/ready")
    assert run("-", stdin=STARTED + ending).exit_code == 1
    assert run("-", stdin=f"{STARTED}{ending}\n{later}{STARTED}").exit_code == 1


@pytest.mark.parametrize(
    "text",
    [
        LOADING + STARTED + STOPPING + "Terminated\ntriton-1 exited with code 143",
        STARTED + "mpirun noticed that process rank 0 on node a exited on signal 15 (Terminated).",
        STARTED + traceback("serve.py", "wait()", "KeyboardInterrupt"),
        STARTED + "| old | 1 | UNAVAILABLE: unloaded |",
        STARTED + '    "string_value": "${max_beam_width} error: out of memory"',
        STARTED + "prompt: why is there a Segmentation fault? [ERROR]",
        *(
            f"{STARTED}{label}: why is there a Segmentation fault?"
            for label in ("Input", "Output", "Response", "query", "Generated text")
        ),
        STARTED + '$ curl -X POST localhost:8000/v2 -d \'{"question": "out of memory?"}\'',
        STARTED + '  -d \'{"question": "out of memory?"}\'',
        STARTED + "INFO:root:prompt: [TensorRT-LLM][ERROR] out of memory",
        STARTED + "INFO:root:asked about Signal (11) received.",
        STARTED + "[1]+  Exit 143                tritonserver",
        STARTED + 'a1b2c3   triton   "tritonserver"   2 minutes ago   Exited (0) 9 seconds ago',
        "start.sh: line 3: nvidia-smi: command not found\n" + STARTED,
        "INFO:launcher:" + STARTED,
        STARTED + json.dumps({"text_input": "Killed", "note": "out of memory"}),
        STARTED + json.dumps({"level": "info", "msg": "asked about out of memory"}),
        STARTED + "2025-03-14 09:26:53,123 - app - INFO - asked about out of memory",
        STARTED + "WARNING:root:asked about out of memory",
        STARTED + logged("I", "prompt: \nKilled\nSignal (11) received."),
        STARTED + logged("I", "prompt: " + "word " * 9000 + "out of memory"),
        STARTED + json.dumps({"log": logged("I", "prompt: " + "word " * 9000 + "out of memory")}),
        STARTED + "INFO:root:prompt: " + CAUGHT,
        "a.py:1: FutureWarning: it ran out of memory\n" + BUILDING + BUILT,
        BUILDING + BUILT + "Exception ignored in: <function A.__del__>\n" + CAUGHT,
        "Loading checkpoint shards: 100%\nTotal time of converting checkpoints: 00:00:09",
        "gpu-1:71:71 [0] NCCL INFO NET/Plugin : libnccl-net.so: cannot open shared object file\n"
        + STARTED,
    ],
    ids=lambda text: text[-50:],
)
def test_a_healthy_log_has_no_findings(text):
    assert found("-", stdin=text) == []


@pytest.mark.parametrize(
    ("before", "error", "after", "rule"),
    [
        (BUILDING, "[TRT] [E] Error Code 2: OutOfMemory (none)\n", BUILT, "log-out-of-memory"),
        (BUILDING, "[TRT] [E] Error Code 9: Skipping tactic\n", BUILT, "log-unexplained-error"),
        (LOADING, CAUGHT, STARTED, "log-traceback"),
        (LOADING, "curl: (7) Failed to connect\n", STARTED, "log-server-unreachable"),
    ],
)
def test_an_error_that_a_success_follows_is_a_warning(before, error, after, rule):
    assert found("-", stdin=before + error + after) == [f"{rule}?"]
    assert found("-", stdin=before + error) == [rule]
    assert found("-", stdin=before + error + after + before + error) == [rule]


@pytest.mark.parametrize(
    "failure",
    [
        "Killed",
        traceback("build.py", "f()", "KeyError: 3"),
        "error: creating server: no",
        "convert_checkpoint.py: error: argument --dtype: invalid choice: 'fp16'",
        "torch.OutOfMemoryError: CUDA out of memory.",
        "KeyError: 3",
        "FATAL: something that nobody has seen",
    ],
)
def test_a_second_attempt_does_not_undo_a_failure(failure):
    assert run("-", stdin=f"{failure}\n{BUILDING}{BUILT}{LOADING}{STARTED}").exit_code == 1


@pytest.mark.parametrize(
    "line",
    [
        f"[TensorRT-LLM][ERROR] Encountered an error for requestId 7: {TOO_LONG}",
        logged("I", f"[request id: 7] Infer failed: {TOO_LONG}"),
        logged("E", CAUGHT.replace("KeyError: 3", f"TritonModelException: {TOO_LONG}"), "model.py"),
    ],
)
def test_a_refused_request_is_no_failure_of_a_running_server(line):
    assert found("-", stdin=STARTED + line) == ["log-prompt-too-long?"]
    assert found("-", stdin=line) == ["log-prompt-too-long"]


@pytest.mark.parametrize(
    "text",
    [
        "hello",
        LOADING,
        BUILT + BUILDING,
        STARTED + logged("I", "Pinned memory pool is created at '0x1'"),
        f"llama-1 | {STARTED}whisper-1 | {LOADING}",
        logged("I", "prompt: Started HTTPService at 0.0.0.0:8000"),
    ],
)
def test_a_log_without_an_outcome_exits_2_and_is_never_a_pass(text):
    (result,) = json.loads(run("-", "--format", "json", stdin=text).stdout)["results"]
    assert (result["status"], result["message"][:20]) == ("warn", "The log does not say")
    assert [run("-", *flags, stdin=text).exit_code for flags in ((), ["--strict"])] == [2, 2]


@pytest.mark.parametrize(
    ("text", "stage", "command"),
    [
        (traceback("convert_checkpoint.py", "f()", "OddError: 3"), "convert", "check MODEL_DIR"),
        (BUILDING + "OddError: 3", "build", "check CHECKPOINT"),
        (traceback("/lib/builder.py", "f()", "OddError: 3"), "build", "check CHECKPOINT"),
        (
            traceback("proxy.py", "_start_executor_workers()", "OddError: 3"),
            "load",
            "check REPOSITORY",
        ),
        (traceback("launch_triton_server.py", "f()", "OddError: 3"), "launch", "serve"),
        (LOADING + "[TensorRT-LLM][ERROR] OddError: 3", "load", "check REPOSITORY"),
        (STARTED + "[TensorRT-LLM][ERROR] OddError: 3", "request", "smoke"),
    ],
)
def test_an_unknown_failure_gets_its_line_its_stage_and_what_to_run_next(text, stage, command):
    for part in (
        f"at the {stage} stage",
        '"OddError: 3"',
        "cause is unknown",
        f"`tritongen {command}",
    ):
        assert part in advice(text)


@pytest.mark.parametrize(
    ("text", "says", "does_not_say"),
    [
        (LOADING + "Signal (11) received.", "segmentation fault", "memory"),
        (LOADING + "Signal (11) received.", "native code", "Content-Type"),
        (STARTED + "Signal (11) received.", "Content-Type: application/json", "memory"),
        (
            STARTED + "Signal (11) received.\n 0# 0x01 in /opt/libtensorrt_llm.so",
            "native code",
            "Content-Type",
        ),
        (
            "Signal (11) received.\n[a:7] *** Process received signal ***\n[a:7] Signal code: 1\n"
            "[a:7] [ 1] /opt/libtriton_tensorrtllm.so(+0x1)",
            "in libtriton_tensorrtllm",
            "Content-Type",
        ),
        ("Caught signal 11 (x)\n 1 0x06c4e4 PMPI_Comm_rank()", "mpi4py", "Content-Type"),
        ("ValueError: Num beams (4) exceeds the engine or specified limit (1)", "beam", "prompt"),
        (STARTED + "Caught signal 11\n 1 0x04 inflight_batcher_llm::f()", "native", "Content-Type"),
        ("Caught signal 11\n 1 0x04 /a/TensorRT-9.1/libnvinfer.so", "unknown", "LD_LIBRARY_PATH"),
        ("free(): invalid pointer", "heap", "exception"),
        (traceback("/site-packages/peft/a.py", "f()", BAD_CALL), "version of peft", "main branch"),
        (traceback("convert.py", "f()", BAD_CALL), "main branch", "inside the package"),
        (STARTED + "Killed", "out of memory", "--workers"),
        (
            traceback("quantize.py", "f()", "RuntimeError: misaligned address"),
            "CUDA_LAUNCH_BLOCKING",
            "restart the server",
        ),
        (STARTED + "RuntimeError: misaligned address", "restart the server", "converted"),
        (BUILDING + "Killed", "--workers 1", "segmentation"),
        (STARTED + STOPPING + "triton-1 exited with code 137", "grace", "memory"),
        (STARTED + "Bus error (core dumped)", "--shm-size", "RAM"),
        ("srun: error: gpu-1: task 0: Out Of Memory", "RAM", "kv_cache_free_gpu_mem_fraction"),
        ("Out of memory: Killed process 71 (python)", "RAM", "kv_cache_free_gpu_mem_fraction"),
        (BUILDING + "CUDA error: out of memory", "--max_num_tokens", "kv_cache"),
        (LOADING + "CUDA error: out of memory", "kv_cache_free_gpu_mem_fraction", "RAM"),
        (LOADING + logged("E", "Socket '0.0.0.0:8001' already in use"), "--http-port", "sibling"),
        (
            STARTED + LOADING.replace(" 7 ", " 99 ") + "E0314 09:30:00.1 99 main.cc:1] "
            "Socket '0.0.0.0:8000' already in use",
            "--http-port",
            "sibling",
        ),
    ],
)
def test_the_advice_fits_the_evidence(text, says, does_not_say):
    assert says in advice(text)
    assert does_not_say not in advice(text)


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("This is often caused by using different TensorRT LLM version", "engine-other-release"),
        ("assertion plan->header.magicTag == rt::kPLAN_MAGIC_TAG failed.", "engine-damaged"),
        ("Provided tensor names are different from those expected", "checkpoint-mismatch"),
        ("Shape does not match true shape of 'data' field", "malformed-request"),
        ("Assertion failed: size % width == 0", "executor-error"),
        ("Assertion failed: mMaxNewTokens > 0", "sampling-value"),
        ("Assertion failed: penalty.value() > 0.f", "sampling-value"),
        ("EndId (-7) is not within acceptable range [-1, 900).", "sampling-value"),
        ("The file's size (7) is not within acceptable range", "executor-error"),
        ("Assertion failed: removeToken does not support beamWidth > 1", "unsupported-feature"),
        ("missing 2 required keyword-only arguments: 'architecture' and", "checkpoint-mismatch"),
        (
            "in ensemble e, multiple outputs in model m are mapped to the same ensemble tensor t",
            "ensemble-wiring",
        ),
        ("Only SM100 is supported by FP4 block scale MOE", "backend-unsupported"),
        ("Failed to preprocess kernel a: NVRTC_ERROR_COMPILATION", "kernel-compiler-failed"),
        ("FP8 FMHA cannot be enabled because Context FMHA is not supported.", "attention-kernel"),
        ("ibv_reg_mr(length=9) failed: Cannot allocate memory", "system-limit"),
        ("shmget(size=9) for a failed: Cannot allocate memory", "shared-memory"),
        ("Unsupported architecture: NewForCausalLM", "model-unsupported"),
        ("Scale dtype must be Int32.", "executor-error"),
        ("Assertion failed: config.beamWidth <= maxBeamWidth", "beam-width"),
        ("Assertion failed: mFreePrimaryBlocks list has no GPU blocks", "kv-cache-fault"),
        ("all_gather() expected at most 3 argument(s) but received 5", "scripts-other-release"),
        ("Expected kv.dtype() == torch::kBFloat16", "dtype"),
        ("pynvml.NVMLError_LibraryNotFound: NVML Shared Library Not Found", "gpu-missing"),
        ("pynvml.NVMLError_InvalidArgument: Invalid Argument", "executor-error"),
        ("CUDA initialization failure with error 2.", "out-of-memory"),
        ("CUDA initialization failure with error: 35.", "driver-too-old"),
        ("CUDA initialization failure with error: 100.", "gpu-missing"),
        ("CUDA initialization failure with error: 999.", "executor-error"),
        ("CUDA ERROR: 2, error code reference", "out-of-memory"),
        ("CUDA ERROR: 222, error code reference", "driver-too-old"),
        ("CUDA ERROR: 101, error code reference", "too-few-gpus"),
        ("CUDA ERROR: 209, error code reference", "gpu-without-kernels"),
        ("CUDA ERROR: 217, error code reference", "no-peer-access"),
        ("CUDA ERROR: 700, error code reference", "illegal-memory-access"),
        (
            "Indexing.cu:9: select: block: [4,0,0], thread: [31,0,0] Assertion",
            "illegal-memory-access",
        ),
        ("QServe W4A8 is unsupported on pre-Ampere (sm<80) architectures!", "gpu-unsupported"),
        (
            "Assertion failed: position_ids: expected 1 dims, provided 2 dims",
            "engine-input-mismatch",
        ),
        ("Static dimension mismatch while setting input shape.", "engine-input-mismatch"),
        ("IBuilder::buildSerializedNetwork: Error Code 3: API Usage Error (x)", "network-invalid"),
        ("Assertion failed: Lookahead requires beam width = 1", "speculative-mismatch"),
        ("Assertion failed: 9 != 25 (layers/otherLayer.cpp:9)", "executor-error"),
    ],
)
def test_a_message_gets_its_own_cause_and_one_that_only_resembles_it_gets_none(line, rule):
    assert found("-", stdin=f"[TensorRT-LLM][ERROR] {line}") == [f"log-{rule}"]


def test_an_export_with_its_newest_line_first_does_not_hide_a_crash():
    lines = (BUILDING + BUILT + traceback("run.py", "f()", "KeyError: 3")).splitlines()
    export = json.dumps([{"textPayload": line} for line in reversed(lines)], indent=2)
    assert run("-", stdin=export).exit_code == 1
