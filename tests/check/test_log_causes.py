"""A cause is named only where the error's words or frames show it."""

import re

import pytest

from tests.check.cases.logs import STARTED, traceback
from tritongen.check.logs import explain, signatures
from tritongen.check.logs.patterns import required_text

FAILED = "[TensorRT-LLM][ERROR] Assertion failed: "


def rules(text):
    return [finding.rule for finding in explain(text.splitlines())]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"out of memory", "out of memory"),
        (r"tasks? [\d|]{1,40}: out", ": out"),
        (r"^(?:a much longer one|b(c|d)) is \(bad\)", " is "),
        (r"killed{0,1} x+", "kille"),
        (r"no kernel|no gpu", ""),
    ],
)
def test_the_text_that_is_looked_for_first_is_in_every_match(pattern, text):
    assert required_text(pattern) == text


def test_every_pattern_compiles():
    patterns = [
        pattern
        for each in signatures().values()
        for condition in (*each.errors, *(variant.when for variant in each.variants))
        for pattern in (condition.words, condition.within, condition.raised_in)
    ]
    assert len([re.compile(each) for each in patterns]) > 100


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("dependency-version", "AttributeError: module 'pynvml' has no attribute 'x'"),
        ("engine-not-deserialized", "Error Code 1: Serialization (new check)"),
        ("gpu-unsupported", "NVFP4 requires SM100 or SM103, got SM89"),
        ("gpu-without-kernels", "Arch unsupported for CUTLASS mixed type GEMM"),
        ("no-peer-access", "Cannot access peer device from 0 to 3"),
        ("uneven-split", "The number of heads (14) is not a multiple of tp_size (4)"),
        ("uneven-split", "numHeads % tpSize == 0"),
        ("world-size", "pipeline parallelism mismatch"),
        ("speculative-mismatch", "max_draft_len has to be larger than 0"),
        ("dtype", "expected scalar type Half but found Float"),
        ("attention-kernel", "too long for the MMHA kernel (not enough shared memory)."),
        ("gemm-unsupported", "[fpA_intB] gemm config undefined."),
        ("tensor-too-large", "Internal Error (shape calculation overflow)"),
        ("step-overflow", "IExecutionContext::setInputShape: Error Code 3"),
        ("engine-input-mismatch", "Dimensions with name batch_size must be equal."),
        ("parameter-refused", "decoding_mode value of 'fast' is not supported."),
        ("quantization-unsupported", "We don't support mixed precision in QuantConfig"),
        ("limit-exceeded", "Actual batch size 9 exceeds max 8"),
        ("unsupported-feature", "CP don't support MoE tp/ep yet"),
        ("unsupported-feature", "Only FP8 KV cache is supported for now"),
        ("kv-cache-too-small", "The manager requires 67 KV cache blocks"),
        ("kv-cache-fault", "No free slots"),
        ("cache-transfer-failed", "Error in kv cache transfer for generation requests."),
        ("settings-conflict", "Guides cannot be used together with beams"),
        ("file-missing", "File does not exist: /m/a.npy"),
    ],
)
def test_words_that_explain_an_error_never_make_one(rule, words):
    assert rules(FAILED + words) == [f"log-{rule}"]
    assert f"log-{rule}" not in rules(f"{STARTED}note: {words}")


@pytest.mark.parametrize(
    ("rule", "error", "file"),
    [
        ("checkpoint-mismatch", "KeyError: 'context_fmha'", "/tensorrt_llm/commands/build.py"),
        ("engine-config-skew", "KeyError: 'max_draft_len'", "read_config.py"),
        ("kernel-compiler-failed", "OddError: 3", "/site-packages/flashinfer/jit/core.py"),
        ("hub-unreachable", "ReadTimeout: timed out", "/site-packages/huggingface_hub/a.py"),
        ("quantization-unsupported", "KeyError: 'a'", "/modelopt/torch/export/layer_utils.py"),
        ("llm-arguments", "ValueError: no", "/tensorrt_llm/llmapi/llm_args.py"),
    ],
)
def test_the_failing_frame_explains_an_error_whose_words_do_not(rule, error, file):
    assert rules(traceback(file, "f()", error)) == [f"log-{rule}"]
    assert rules(traceback("other.py", "f()", error)) == ["log-traceback"]


@pytest.mark.parametrize(
    "text",
    [
        "TypeError: unsupported operand type(s) for +: 'int' and 'str'",
        "TypeError: '<' not supported between instances of 'int' and 'str'",
        "TypeError: 'tuple' object does not support item assignment",
        "RuntimeError: x != 0 (a.cpp:9) 1  0x7f0000000001 tensorrt_llm::unsupported ()",
        "OSError: cannot read /models/nixl/a.bin",
        "KeyError: 'context_fmha'",
        FAILED + "elts_per_rank % elts_per_thread == 0",
        FAILED + "Error occurred when running GEMM!",
        FAILED + "block != nullptr (batch_manager/kvCacheManager.cpp:9)",
        FAILED + "the draft was odd",
        traceback("a.py", "assert total_tokens <= self.max_num_tokens", "AssertionError"),
    ],
)
def test_an_error_that_only_resembles_a_known_one_is_said_to_be_unknown(text):
    (finding,) = explain(text.splitlines())
    assert "the cause is unknown" in finding.message


def test_an_error_before_the_one_that_is_explained_is_not_taken_for_a_second_cause():
    later = traceback("run.py", "assert self.engine is not None", "AssertionError")
    assert rules(f"[TRT] [E] odd\n{later}") == ["log-engine-not-deserialized"]


def test_an_uncaught_exception_of_native_code_is_read_for_its_cause():
    text = f"terminate called after throwing an instance of 'X'\n  what():  {FAILED}No XQA kernels"
    assert rules(text) == ["log-attention-kernel"]


def test_an_import_error_is_read_behind_tritons_own_words():
    error = "Failed to initialize Python stub: ImportError: cannot import name 'cudart' from "
    assert rules(error + "'cuda'") == ["log-dependency-version"]
    assert rules(error + "'1.helpers'") == ["log-load-failed"]


def test_a_message_of_several_lines_is_read_whole():
    text = f"RuntimeError: {FAILED}\n  status == NIXL_SUCCESS\n  (transferAgent.cpp:9)"
    assert rules(text) == ["log-cache-transfer-failed"]


def test_an_export_that_modelopt_only_warns_of_is_a_failure():
    text = "export.py:9: UserWarning: Cannot export model to the model_config."
    assert rules(text) == ["log-quantization-unsupported"]


def test_a_later_crash_is_folded_into_the_first_cause():
    crash = "RuntimeError: CUDA error: an illegal memory access was encountered"
    (finding,) = explain(["CUDA out of memory", crash, "Aborted (core dumped)"])
    assert finding.rule == "log-out-of-memory"
    assert finding.message.endswith(f'Then: "{crash}", "Aborted (core dumped)"')


def test_a_later_crash_does_not_hide_an_unknown_exception():
    text = traceback("a.py", "f()", "OddError: 3")
    assert rules(f"{text}\nSegmentation fault") == ["log-traceback"]
    assert rules(f"{text}\nmisaligned address") == ["log-traceback", "log-illegal-memory-access"]


def test_two_models_that_fail_for_different_reasons_are_both_explained():
    text = "ModuleNotFoundError: No module named 'av'\nVersion tag does not match"
    assert rules(text) == ["log-python-module-missing", "log-engine-other-release"]
