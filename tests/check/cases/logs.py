"""A line of each kind, as TensorRT-LLM or Triton words it, with other values than the reports."""

from tests.check.support import Case

LINES = {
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
}


def log(text):
    def make(folder):
        (folder / "server.log").write_text(text + "\n")
        return [folder / "server.log"]

    return make


CASES = [
    Case(
        f"{expected.rstrip('?')}, unless a routine line only quotes it",
        expected,
        log(f'E0314 09:26:53.589793 7 model.cc:1] "{line}"'),
        log(f'I0314 09:26:53.589793 7 http_server.cc:1] "prompt: {line}"'),
    )
    for expected, line in LINES.items()
]
