"""A line of each kind, as TensorRT-LLM or Triton words it, with other values than the reports."""

import gzip
import json

from tests.check.support import Case


def traceback(file, code, exception):
    frames = f'  File "run.py", line 1, in <module>\n  File "{file}", line 9, in main\n    {code}'
    return f"Traceback (most recent call last):\n{frames}\n{exception}"


PYTORCH = "[03/14/2026-09:00:01] [TRT-LLM] [I] Using LLM with PyTorch backend\n"


def worker_error(error, frame):
    """As LLM() logs it: the message, the worker's traceback, and the caller's."""
    file, _, function = frame.partition(":")
    tag = "[03/14/2026-09:00:09] [TRT-LLM] [RANK 0] [E]"
    return f"""\
{tag} Failed to initialize executor on rank 0: {error.partition(": ")[2]}
{tag} Traceback (most recent call last):
  File "/lib/dist-packages/tensorrt_llm/executor/worker.py", line 3, in worker_main
    worker = worker_cls(
             ^^^^^^^^^^^
  File "/lib/dist-packages/tensorrt_llm/{file}", line 9, in {function or "f"}
    g()
{error}

{error}

The above exception was the direct cause of the following exception:

{traceback("proxy.py", "raise", "RuntimeError: Executor worker returned error")}
"""


LINES = {
    "log-main-guard-missing": "Only rank 0 can submit requests.",
    "log-command-line": "Error: No such option: --tp",
    "log-fabric-unavailable": "CUDA error in cuMulticastCreate: operation not permitted",
    "log-cache-transfer-failed": "kv_cache_transceiver is disabled, please set it",
    "log-backend-unsupported": "TRTLLMGenFusedMoE doesn't support fp16/bf16/fp32 MoE.",
    "log-kernel-failed": "GPUassert: invalid argument kernels/a.cu 9",
    "log-kernel-compiler-failed": "RuntimeError: Ninja build failed. Ninja output:",
    "log-engine-given-to-pytorch": traceback(
        "/_torch/a.py", "f()", "ValueError: Unrecognized model in /m."
    ),
    "log-engine-argument-on-pytorch": "The following arguments are specific to TensorRT backend",
    "log-pytorch-argument-on-engine": "KvCacheConfig.dtype is not supported by the "
    "TensorRT backend.",
    "log-engine-without-kv-cache": "Assertion failed: KV-cache-less is only supported for context",
    "log-block-reuse-unsupported": "RocketKV cache requires block reuse to be disabled",
    "log-options-file-unread": "yaml.scanner.ScannerError: mapping values are not allowed here",
    "log-saved-by-transformers-5": "Tokenizer class TokenizersBackend does not exist",
    "log-vocabulary-download": "HarmonyError: failed to download or load vocab file",
    "log-model-path-missing": "HFValidationError: Repo id must be in the form 'repo_name'",
    "log-download-failed": "URLError: <urlopen error [Errno -3] Temporary failure>",
    "log-weights-unexpected": 'Traceback (most recent call last):\n  File "/_torch/a.py", line 9, '
    "in load_weights\nKeyError: 'bias'",
    "log-openai-too-old": "ImportError: cannot import name 'X' from 'openai.types.responses'",
    "log-sequence-beyond-kv-cache": "The max KV cache length of input sequences (99) exceeds it",
    "log-paused-request-crash": "Error in event loop: vector::_M_default_append",
    "log-several-sequences-failed": "Traceback (most recent call last):\n"
    '  File "executor/proxy.py", line 9, in process_res\nKeyError: 7',
    "log-chat-template-missing": "No chat template found for the given tokenizer and tools.",
    "log-settings-conflict": "KV Cache Connector is not supported with pipeline parallelism.",
    "log-graph-capture-failed": "CUDA error: operation not permitted when stream is capturing",
    "log-release-fault": traceback("/site-packages/tensorrt_llm/a.py", "f()", "NameError: 'f'"),
    "log-guide-failed": "RuntimeError: [09:00:00] /cpp/grammar_parser.cc:9: EBNF parser error",
    "log-setting-named": "tensorrt_llm.RequestError: Too slow. Please increase stream_interval.",
    "log-executor-hung": "Hang detected after 300 seconds.",
    "log-worker-failed": "RuntimeError: Executor worker returned error",
    "log-build-option-overridden?": "Overriding reduce_fusion to False",
    "log-sequence-beyond-positions?": "max_seq_len 9000 is larger than max_position_embeddings "
    "4096 * rotary scaling 1, the model accuracy might be affected",
    "log-paged-fmha-int8-kv-cache": "Paged Context FMHA doesn't work with fp8/int8 kv cache",
    "log-fp8-fmha-without-fp8-kv-cache": "Assertion failed: getIdx() should not be used "
    "with entry 9",
    "log-fp8-fmha-unavailable": "FP8 FMHA cannot be enabled except on Ada or Hopper Arch.",
    "log-qserve-range": "AssertionError: Stage 1: Quantized weight out of range",
    "log-build-flag": "trtllm-build: error: unrecognized arguments: --max_output_len 9",
    "log-build-conflict": "RuntimeError: GemmSwiGLU plugin requires --use_fused_mlp flag",
    "log-gpu-unsupported": "RuntimeError: SmoothQuant is not supported on SM>=100.",
    "log-checkpoint-mismatch": "RuntimeError: Required but not provided tensors:{'lm_head.weight'}",
    "log-placeholder": "Error parsing text-format inference.ModelConfig: 3:17: Expected "
    "integer, got: $",
    "log-config-syntax": 'Error parsing text-format inference.ModelConfig: 4:1: Expected "]"',
    "log-backend-missing": "unable to find backend library for backend 'trtllm'",
    "log-library-mismatch": "libtriton_tensorrtllm.so: undefined symbol: _ZN12tensorrt_llm",
    "log-engine-other-gpu": "plan file is generated on an incompatible device, expecting "
    "compute 8.0",
    "log-engine-other-release": "The engine plan file is not compatible with this version "
    "of TensorRT",
    "log-not-an-engine": "[json.exception.out_of_range.403] key 'builder_config' not found",
    "log-engine-config-skew": "[json.exception.out_of_range.403] key 'lora_config' not found",
    "log-engine-path": "Assertion failed: Both encoder and decoder model paths are empty",
    "log-engine-without-inflight-batching": "TrtGptModelInflightBatching requires GPT attention/"
    "Mamba Conv 1d plugin with packed input and paged KV cache.",
    "log-kv-cache-reuse-disabled?": "KV cache reuse disabled because model was not built "
    "with paged "
    "context FMHA support",
    "log-paged-fmha-needed": "Chunked context requires context FMHA, paged kv_cache and "
    "paged context",
    "log-cross-kv-cache-fraction": "Do not set crossKvCacheFraction for decoder-only model",
    "log-parameter-refused": "Runtime configured max beam width (4) must not exceed "
    "engine max beam",
    "log-world-size": "With communicationMode kLEADER, MPI worldSize is expected to be "
    "equal to tp*pp",
    "log-kv-cache-too-small": "maxTokensInPagedKvCache (640) must be large enough to process at "
    "least 1 sequence to completion",
    "log-shared-memory": "Failed to increase the shared memory pool size for key 'x' to 9 bytes",
    "log-tokenizer": "ValueError: Couldn't instantiate the backend tokenizer from one of:",
    "log-python-module-missing": "ModuleNotFoundError: No module named 'tokenizers'",
    "log-numpy-version": "error: unpack_from requires a buffer of at least 50529031 bytes",
    "log-ensemble-wiring": "step of model 'x' receives inputs originated from different "
    "decoupled models",
    "log-config-invalid": "Invalid argument: model input 'a' must specify 'dims' for x",
    "log-repository-layout": "at least one version must be available under the version policy",
    "log-port-in-use": "failed to start HTTP service: Socket '0.0.0.0:8000' already in use",
    "log-illegal-memory-access": "Encountered an error in forwardSync function: an illegal memory "
    "access was encountered",
    "log-out-of-memory": "CUDA runtime error in ::cudaMallocAsync(ptr, n): out of memory",
    "log-fmha-kernels-missing": "Assertion failed: FMHA kernels not found",
    "log-whisper-encoder-length": "Encoder length (3000) exceeds maximum encoder input "
    "length (1500).",
    "log-prompt-too-long": "Executor failed process requestId 7 due to the following error: Prompt "
    "length (9000) exceeds maximum input length (8192).",
    "log-needs-decoupled": "Batch size > 1 requires the tensorrt_llm backend to be using decoupled "
    "transaction policy",
    "log-needs-stream": "generate expects model to produce exactly 1 response, use generate stream",
    "log-beam-width": "Request with beam width 2 differs from the max beam width 5",
    "log-unknown-input": "unexpected inference input 'seed' for model 'ensemble'",
    "log-malformed-request": "Invalid size for tensor temperature",
    "log-queue-full": "Exceeds maximum queue size",
    "log-local-model-missing": "Local file path 'local:/m' provided by --source does not exist",
    "log-engine-not-deserialized": "Assertion failed: Failed to deserialize cuda engine.",
    "log-config-unread": "Poll failed for model directory 'x': failed to read text proto from x",
    "log-load-failed": "failed to load 'x' version 1: Internal: KeyError: 'y'",
    "log-process-died": "Stub process 'tensorrt_llm_0_0' is not healthy.",
    "log-executor-error": "Executor failed process requestId 3 due to the following error: ?",
    "log-unrecognized-error?": "something new went wrong",
    "log-mpi-as-root": "mpirun has detected an attempt to run as root.",
    "log-mpi-slots": "There are not enough slots available in the system to satisfy the 8",
    "log-mpi-spawn": "MPI_ERR_SPAWN: could not spawn processes",
    "log-mpi-init": "*** An error occurred in MPI_Init_thread",
    "log-program-missing": "/entry.sh: line 3: tritonserver: command not found",
    "log-server-flag": "tritonserver: unrecognized option '--world-size=2'",
    "log-repository-missing": "error: creating server: Internal - failed to stat file /models",
    "log-shared-memory-clash": "Unable to initialize shared memory key 'region_4' to requested "
    "size (1048576 bytes). Error: File exists",
    "log-disk-full": "OSError: [Errno 28] No space left on device",
    "log-host-out-of-memory": "Memory cgroup out of memory: Killed process 9 (tritonserver)",
    "log-gpu-missing": "CUDA runtime error in cudaGetDevice: no CUDA-capable device is detected",
    "log-driver-too-old": "CUDA driver version is insufficient for CUDA runtime version",
    "log-gpu-without-kernels": "Assertion failed: Unsupported architecture (fmhaRunner.cpp:9)",
    "log-user-buffers": "Assertion failed: 0 (/src/kernels/userbuffers/userbuffers.cu:9)",
    "log-no-peer-access": "peer access is not supported between these two devices",
    "log-peer-access-unavailable?": "Device 0 peer access Device 3 is not available.",
    "log-ranks-share-gpu": "Duplicate GPU detected : rank 2 and rank 3 both on CUDA device 1a000",
    "log-too-few-gpus": "CUDA runtime error in cudaSetDevice(device): invalid device ordinal",
    "log-gpu-unavailable": "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "log-tensor-too-large": "Error Code 4: Internal Error (Tensor volume exceeds (2^31)-1)",
    "log-no-tactic": "Could not find any implementation for node {ForeignNode[x]}",
    "log-network-invalid": "AssertionError: tensor Llama/layers/0/output_0 has an invalid shape",
    "log-engine-damaged": "Serialization assertion failed.Magic tag does not match",
    "log-guided-decoding-files": "Xgrammar's tokenizer info path at x.json does not exist.",
    "log-window-with-beams": "Assertion failed: Can't support cyclic kv cache with beam search.",
    "log-llm-arguments": "ValidationError: 1 validation error for TorchLlmArgs",
    "log-weights-unreadable": "SafetensorError: Error while deserializing header: HeaderTooLarge",
    "log-hub-unreachable": "OSError: You are trying to access a gated repo.",
    "log-transformers-version": "ValueError: `rope_scaling` must be a dictionary with two fields",
    "log-remote-code": "ValueError: Please pass the argument `trust_remote_code=True`",
    "log-model-files-missing": "Could not find any .safetensors or .bin files in /m",
    "log-rope-scaling-unread": traceback("build.py", "rotary_scaling[key]", "KeyError: 'type'"),
    "log-model-unsupported": "RuntimeError: Unsupported model architecture: NewForCausalLM",
    "log-weight-not-in-model": traceback("convert_checkpoint.py", "f()", "KeyError: 'head.weight'"),
    "log-quantization-unsupported": "ValueError: Unsupported quantization format: fp6",
    "log-package-shadowed": "ModuleNotFoundError: No module named 'tensorrt_llm.bindings'",
    "log-scripts-other-release": "ImportError: cannot import name 'X' from 'tensorrt_llm.models'",
    "log-library-missing": "ImportError: libmpi.so.40: cannot open shared object file",
    "log-plugin-missing": "getPluginCreator could not find plugin: Gemmtensorrt_llm version: 1",
    "log-permission-denied": "PermissionError: [Errno 13] Permission denied: '/models/x'",
    "log-model-not-decoupled": "Expected a list in the execute return, found type 'NoneType'.",
    "log-step-overflow": "Tensor 'input_ids' has invalid shape (49), expected in range min (1), "
    "max (32)",
    "log-engine-input-mismatch": "Input tensor 'host_x' not found; expected shape: (1)",
    "log-scheduler-policy": "Encoder or Encoder-Decoder model don't support max utilization "
    "scheduler yet.",
    "log-exit-timeout?": "failed to stop server: Internal - Exit timeout expired.",
    "log-sampling-value": "Assertion failed: topP.value() <= 1.f (executor/samplingConfig.cpp:9)",
    "log-lora-request": "Expected lora weights to be the same data type as base model",
    "log-feature-not-enabled": "Input token extra ids must be provided when enabling kv cache "
    "reuse with prompt table",
    "log-unknown-model": "Request for unknown model: 'llama' is not found",
    "log-request-too-large": "Received message larger than max (9000000 vs. 4194304)",
    "log-encoder-input-missing": "Assertion failed: Encoder tokens are not given",
    "log-step-without-output": "unexpected deadlock, at least one output is not set",
    "log-kv-cache-fault": "Assertion failed: mNextBlocks.empty()",
    "log-sampling-mixed": "Assertion failed: hasValues == configValue.has_value() "
    "(samplingConfig.h:9)",
    "log-speculative-mismatch": "Assertion failed: 9 != 25 (layers/lookaheadDecodingLayer.cpp:9)",
    "log-system-limit": "OSError: [Errno 24] Too many open files",
    "log-gpu-virtual": "error in cudaDeviceGetDefaultMemPool(&pool, 0): operation not supported",
    "log-model-offloaded": "NotImplementedError: Cannot copy out of meta tensor; no data!",
    "log-weight-shape": traceback("convert.py", "f()", "RuntimeError: size mismatch for wte"),
    "log-gemm-unsupported": "Assertion failed: No valid weight only groupwise GEMM tactic",
    "log-file-missing": "FileNotFoundError: [Errno 2] No such file or directory: 'mel.npz'",
    "log-server-unreachable": "curl: (52) Empty reply from server",
    "log-model-raised": "Failed to process the request(s) for model 'x_0', message: TypeError: y",
    "log-nccl-failed": "Failed, NCCL error opUtils.cpp:9 'unhandled system error'",
    "log-job-aborted": "MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD",
    "log-mpi-other-nodes": "ORTE was unable to reliably start one or more daemons.",
    "log-dependency-version": "AttributeError: module 'tensorrt' has no attribute 'int4'",
    "log-model-config-mismatch": "AttributeError: 'NoneType' object has no attribute 'as_numpy'",
    "log-dtype": "TypeError: Got unsupported ScalarType Float8_e4m3fn",
    "log-uneven-split": traceback(
        "convert.py", "f()", "ValueError: 9 heads are not divisible by tp_size"
    ),
    "log-attention-kernel": "Assertion failed: Head size 72 is not supported by MMHA.",
    "log-cublas-failed": "CUDA runtime error in cublasLtMatmul(): CUBLAS_STATUS_EXECUTION_FAILED",
    "log-unsupported-feature": "AssertionError: MoE does not support sharded load",
    "log-limit-exceeded": "Input batch size (9) exceeds the engine or specified limit (8)",
    "log-traceback": traceback("model.py", "names[3]", "IndexError: list index out of range"),
}
STARTED = 'I0314 09:27:00.000001 7 http_server.cc:1] "Started HTTPService at 0.0.0.0:8000"\n'


def log(content):
    def make(folder):
        (folder / "server.log").write_bytes(content.encode() if type(content) is str else content)
        return [folder / "server.log"]

    return make


def logged(level, message, file="model.cc"):
    return f"{level}0314 09:26:53.589793 7 {file}:1] {json.dumps(message)}\n"


CASES = [
    *(
        Case(
            f"{expected.rstrip('?')}, unless a routine line only quotes it",
            expected,
            log(logged("E", line) + (STARTED if expected.endswith("?") else "")),
            log(logged("I", f"prompt: {line}") + STARTED),
        )
        for expected, line in LINES.items()
    ),
    Case(
        "a model's own error",
        "log-unexplained-error",
        log(STARTED + logged("E", "no luck", "model.py")),
        log(STARTED + logged("W", "no luck", "model.py")),
    ),
    Case("a log with no outcome", "log-inconclusive?", log(logged("I", "hello")), log(STARTED)),
    Case(
        "a gzip file that is cut off after a failure",
        "log-process-died log-truncated?",
        log(gzip.compress(b"Aborted\n" + STARTED.encode())[:-12]),
        log(gzip.compress(STARTED.encode())),
    ),
]
