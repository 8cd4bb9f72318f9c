"""A failure that no rule knows gets the cause of its family, and nothing else does."""

import pytest

from tests.check.cases.logs import STARTED, traceback
from tritongen.check.logs import explain
from tritongen.check.logs.hints import HINTS, LOOKUP_HINTS

FAILED = "[TensorRT-LLM][ERROR] Assertion failed: "
# The rule, the words of the failure, and the file that raised it.
FAILURES = [
    ("dependency-version", "ImportError: cannot import name 'cudart' from 'cuda'", ""),
    ("engine-not-deserialized", "Error Code 1: Serialization (new check)", ""),
    ("gpu-unsupported", "NVFP4 requires SM100 or SM103, got SM89", ""),
    ("gpu-without-kernels", "Arch unsupported for CUTLASS mixed type GEMM", ""),
    ("kv-cache-too-small", "The amount of KV cache memory is insufficient to run", ""),
    ("out-of-memory", "Failed to create an execution context.", ""),
    ("no-peer-access", "Cannot access peer device from 0 to 3", ""),
    ("uneven-split", "The number of heads (14) is not a multiple of tp_size (4)", ""),
    ("world-size", "pipeline parallelism mismatch", ""),
    ("speculative-mismatch", "max_draft_len has to be larger than 0", ""),
    ("lora-request", "pages > 0 (runtime/loraCache.cpp:9)", ""),
    ("kv-cache-fault", "block != nullptr (batch_manager/kvCacheManager.cpp:9)", ""),
    ("cublas-failed", "cublasCreate(handle) != 0", ""),
    ("dtype", "expected scalar type Half but found Float", ""),
    ("attention-kernel", "too long for the MMHA kernel (not enough shared memory).", ""),
    ("gemm-unsupported", "[fpA_intB] gemm config undefined.", ""),
    ("tensor-too-large", "Internal Error (shape calculation overflow)", ""),
    ("step-overflow", "IExecutionContext::setInputShape: Error Code 3", ""),
    ("engine-input-mismatch", "Dimensions with name batch_size must be equal.", ""),
    ("network-invalid", "Error Code 4: Internal Error (layer 3: new check)", ""),
    ("engine-config-skew", "new check (runtime/gptJsonConfig.cpp:9)", ""),
    ("parameter-refused", "decoding_mode value of 'fast' is not supported.", ""),
    ("quantization-unsupported", "We don't support mixed precision in QuantConfig", ""),
    ("limit-exceeded", "Actual batch size 9 exceeds max 8", ""),
    ("unsupported-feature", "CP don't support MoE tp/ep yet", ""),
    ("file-missing", "File does not exist: /m/a.npy", ""),
    ("malformed-request", "Cannot process new request: a new check", ""),
    ("tokenizer", "TypeError: not a string", "/transformers/tokenization_llama.py"),
    ("quantization-unsupported", "IndexError: 3", "/modelopt/torch/export/layer_utils.py"),
    ("dependency-version", "AttributeError: module 'pynvml' has no attribute 'x'", ""),
    ("engine-not-deserialized", "AttributeError: no attribute 'create_execution_context'", ""),
    ("model-config-mismatch", "AttributeError: 'NoneType' has no attribute 'as_numpy'", ""),
    ("tokenizer", "AttributeError: no attribute 'sp_model'", "/tokenization_chatglm.py"),
    ("quantization-unsupported", "KeyError: 'amax'", "/modelopt/torch/quantization/a.py"),
    ("model-config-mismatch", "KeyError: 'tokenizer_type'", "/preprocessing/1/model.py"),
    ("checkpoint-mismatch", "KeyError: 'context_fmha'", "/tensorrt_llm/commands/build.py"),
    ("weight-not-in-model", "AttributeError: 'X' object has no attribute 'y'", "/convert.py"),
    ("engine-config-skew", "KeyError: 'max_draft_len'", "read_config.py"),
    ("scripts-other-release", "AttributeError: 'PluginConfig' object has no attribute 'xqa'", ""),
]


def rules(text):
    return [finding.rule for finding in explain(text.splitlines())]


def test_every_hint_has_a_case():
    assert [f"log-{rule}" for rule, _, _ in FAILURES] == [
        hint.rule for hint in HINTS + LOOKUP_HINTS
    ]


@pytest.mark.parametrize(("rule", "words", "file"), FAILURES)
def test_a_hint_explains_a_failure_and_never_makes_one(rule, words, file):
    (finding,) = explain((traceback(file, "f()", words) if file else FAILED + words).splitlines())
    assert (finding.rule, finding.severity) == (f"log-{rule}", "error")
    assert "Its words point to this cause." in finding.message
    if file:
        assert rules(traceback("other.py", "f()", words)) == ["log-traceback"]
    else:
        assert f"log-{rule}" not in rules(f"{STARTED}note: {words}")


@pytest.mark.parametrize(
    "text",
    [
        "TypeError: unsupported operand type(s) for +: 'int' and 'str'",
        "TypeError: '<' not supported between instances of 'int' and 'str'",
        "TypeError: 'tuple' object does not support item assignment",
        "RuntimeError: x != 0 (a.cpp:9) 1  0x7f0000000001 tensorrt_llm::MedusaModule::f()",
        "OSError: cannot read /models/eagle/a.bin",
        "KeyError: 'context_fmha'",
        traceback("a.py", "load(medusa_heads)", "OddError: 3"),
    ],
)
def test_pythons_own_words_and_the_names_in_frames_are_no_hint(text):
    assert rules(text) == ["log-traceback"]


def test_a_known_cause_needs_no_hint():
    assert rules(f"CUDA out of memory\n{FAILED}CUBLAS_STATUS_INTERNAL_ERROR") == [
        "log-out-of-memory"
    ]


def test_a_hint_in_a_later_line_does_not_hide_the_first_failure():
    later = traceback("run.py", "assert self.engine is not None", "AssertionError")
    assert rules(f"[TRT] [E] odd\n{later}") == [
        "log-unexplained-error",
        "log-engine-not-deserialized",
    ]


def test_an_uncaught_exception_of_native_code_is_read_for_its_cause():
    text = f"terminate called after throwing an instance of 'X'\n  what():  {FAILED}No XQA kernels"
    assert rules(text) == ["log-attention-kernel"]
