"""The logs of LLM(), trtllm-serve and trtllm-bench."""

import re

import pytest

from tests.check.cases.logs import PYTORCH, STARTED, logged, worker_error
from tests.check.support import found, results, run
from tritongen.check.logs import signatures

WEIGHTS = "Model init total -- 3.10s\n"
SERVING = "INFO:     Application startup complete.\n"
BENCHMARK = (
    "[TRT-LLM] [I] Preparing to run latency benchmark...\n[TRT-LLM] [I] Set nccl_plugin to None.\n"
)
DONE = "[TRT-LLM] [I] Benchmark done. Reporting results...\n"
ASSERTED = "RuntimeError: [TensorRT-LLM][ERROR] Assertion failed: "
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"


def only(text):
    (result,) = results("-", stdin=text)
    return result["id"].removeprefix("log-"), f"{result['message']} {result['fix']}"


@pytest.mark.parametrize(
    ("error", "frame", "rule", "says"),
    [
        (
            "ImportError: cannot import name 'PartReasoningText' from 'openai.types.responses'",
            "serve/responses_utils.py",
            "openai-too-old",
            "openai>=1.108.1,<2",
        ),
        (
            "ValueError: Unrecognized model in /engines/a. Should have a `model_type` key",
            "_torch/model_config.py",
            "engine-given-to-pytorch",
            "--backend tensorrt",
        ),
        (
            "ValueError: Unknown architecture for AutoModelForCausalLM: FalconForCausalLM",
            "_torch/models/modeling_auto.py",
            "model-unsupported",
            "need an engine",
        ),
        (
            "NotImplementedError: Unsupported quantization_config: {'quant_method': 'awq'}.",
            "llmapi/llm_utils.py",
            "quantization-unsupported",
            "ModelOpt",
        ),
        (
            "TypeError: 'NoneType' object is not subscriptable",
            "llmapi/llm_utils.py:_update_from_hf_quant_config",
            "quantization-unsupported",
            "compressed-tensors INT4",
        ),
        (
            "ValueError: Tokenizer class TokenizersBackend does not exist or is not imported.",
            "llmapi/tokenizer.py",
            "saved-by-transformers-5",
            "tokenizer_config.json",
        ),
        (
            "AssertionError: mamba hybrid cache requires block reuse to be disabled in KV cache",
            "_torch/pyexecutor/mamba_cache_manager.py",
            "block-reuse-unsupported",
            "enable_block_reuse",
        ),
        ("KeyError: 7", "executor/proxy.py:process_res", "several-sequences-failed", "`n` above 1"),
        (
            "ValueError: trtllm_sampler and mtp enabled together is not supported yet.",
            "_torch/pyexecutor/_util.py",
            "settings-conflict",
            "speculative decoding (speculative_config), the sampler (sampler_type)",
        ),
        (
            ASSERTED + "mMaxNumTokens.value() % tokensPerBlock == 0 (../cacheTransBuffer.cpp:9)",
            "_torch/pyexecutor/kv_cache_transceiver.py",
            "settings-conflict",
            "max_num_tokens must be a multiple of kv_cache_config.tokens_per_block",
        ),
        (
            ASSERTED + "maxBatchSize <= maxNumTokens (../a.cpp:9)",
            "_torch/pyexecutor/_util.py",
            "settings-conflict",
            "max_batch_size must be at most max_num_tokens",
        ),
        (
            "NotImplementedError: d2t does not yet support non-greedy sampling",
            "_torch/speculative/drafter.py",
            "unsupported-feature",
            "the code for speculative decoding (speculative_config)",
        ),
        (
            "AssertionError: out_features 30 must be divisible by tp_size 4",
            "_torch/modules/linear.py",
            "uneven-split",
            "tensor_parallel_size",
        ),
        (
            "NotImplementedError: TritonFusedMoE is only supported on Hopper with EP size > 1.",
            "_torch/modules/fused_moe/fused_moe_triton.py",
            "backend-unsupported",
            "moe_config.backend",
        ),
        (
            "NotImplementedError: WFP4A16 MoE is unsupported on SM86.",
            "_torch/modules/fused_moe/quantization.py",
            "gpu-unsupported",
            "The GPU is SM 86",
        ),
        (
            "torch.OutOfMemoryError: CUDA out of memory.",
            "_torch/pyexecutor/model_loader.py",
            "out-of-memory",
            "the model itself does not fit",
        ),
        (
            "torch.OutOfMemoryError: CUDA out of memory.",
            "_torch/pyexecutor/cuda_graph_runner.py",
            "out-of-memory",
            "kv_cache_config.free_gpu_memory_fraction",
        ),
        (
            "KeyError: 'weight_scale'",
            "_torch/modules/linear.py:load_weights_vanilla",
            "weights-unexpected",
            "names or shapes",
        ),
        (
            ASSERTED + "status == NIXL_SUCCESS (../transferAgent.cpp:9)",
            "_torch/pyexecutor/kv_cache_transceiver.py",
            "cache-transfer-failed",
            "UCX_TLS",
        ),
    ],
)
def test_a_workers_error_is_one_finding_however_often_it_is_passed_on(error, frame, rule, says):
    found_rule, words = only(PYTORCH + worker_error(error, frame))
    assert (found_rule, says in words) == (rule, True), words
    assert words.startswith("The PyTorch runtime failed at the ")


def test_an_unknown_error_is_quoted_with_its_frame_and_its_feature():
    _, words = only(PYTORCH + worker_error("IndexError: odd index 3", "_torch/peft/lora/layer.py"))
    for part in ("unknown", '"IndexError: odd index 3", raised in', "layer.py:9", "(lora_config)"):
        assert part in words


def test_the_frames_alone_show_the_runtime_and_an_import_does_not():
    error = "torch.OutOfMemoryError: CUDA out of memory."
    assert "--max_batch_size" not in only(worker_error(error, "_torch/modules/mlp.py"))[1]
    _, words = only(worker_error(error, "_torch/__init__.py:<module>"))
    assert "--max_batch_size" in words and "On PyTorch, " in words


@pytest.mark.parametrize(("release", "is_pytorch"), [("0.20.0", False), ("1.2.1", True)])
def test_a_quiet_log_of_llm_is_taken_for_its_releases_default_runtime(release, is_pytorch):
    banner = f"[TensorRT-LLM] TensorRT LLM version: {release}\n"
    _, words = only(banner + "[TRT-LLM] [E] Failed to initialize executor on rank 0: out of memory")
    assert ("--max_batch_size" not in words) == is_pytorch


def test_a_segmentation_fault_names_the_library_in_its_native_frames():
    frame = '  File "<unknown>", line 0, in tensorrt_llm::allreduce()'
    assert "here in tensorrt_llm" in only(f"!!!!!!! Segfault encountered !!!!!!!\n{frame}")[1]


@pytest.mark.parametrize("signature", signatures().values(), ids=lambda each: each.id)
def test_no_fix_on_pytorch_speaks_of_an_engines_options(signature):
    own = [
        each.fix
        for each in signature.variants
        if each.when.runtime == "pytorch" and not (each.when.words or each.when.within)
    ]
    fix = own[0] if own else signature.fix
    of_engines = (
        r"--(?:max_|tp_size|use_|workers)|\bbuild (?:with|it|again)|ENGINE|gpu_mem_fraction"
    )
    assert signature.runtime == "engine" or not re.search(of_engines, fix)


def test_pydantics_further_lines_are_quoted():
    text = (
        "pydantic_core.ValidationError: 1 validation error for KvCacheConfig\n"
        "enable_reuse\n  Extra inputs are not permitted [type=extra_forbidden, input_value=1]\n"
    )
    rule, words = only(text)
    assert (rule, "enable_reuse Extra inputs" in words) == ("llm-arguments", True)


@pytest.mark.parametrize(
    ("error", "says"),
    [
        ("ValueError: LLM got invalid argument: pytorch_backend_config", "has been removed"),
        (
            "ValueError: LLM got invalid argument: enable_padding",
            "cuda_graph_config.enable_padding",
        ),
        (
            "ValidationError: 1 validation error for KvCacheConfig\nenable_blok_reuse\n"
            "  Extra inputs are not permitted [type=extra_forbidden]",
            "did you mean kv_cache_config.enable_block_reuse?",
        ),
    ],
)
def test_a_rejected_key_is_looked_up_in_the_table_of_arguments(error, says):
    assert says in only(PYTORCH + error)[1]


@pytest.mark.parametrize(
    ("before", "says"),
    [
        ("[TRT-LLM] [I] Compute capability: (7, 5)", "The GPU, SM 75, is too old"),
        ("Tesla P4 with CUDA capability sm_61 is not compatible with it", "SM 61, is too old"),
        ("RTX 5090 with CUDA capability sm_120 is not compatible with it", "older than the GPU"),
        ("WARNING: Detected NVIDIA Z9 GPU, which is not yet supported", "older than the GPU"),
        (
            "[TensorRT-LLM] TensorRT-LLM version: 0.16.0\n"
            "[TRT-LLM] [I] Compute capability: (10, 0)",
            "0.16.0, or its PyTorch, is older than the GPU",
        ),
        ("", "Either the GPU is older"),
    ],
)
def test_an_old_gpu_is_told_from_an_old_release(before, says):
    assert says in only(f"{before}\n{NO_KERNEL}")[1]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            BENCHMARK + WEIGHTS + "[TRT-LLM] [I] Starting benchmark...\n" + DONE,
            "benchmark finished",
        ),
        (PYTORCH + "Processed requests:   0%| | 0/4\rProcessed requests: 100%|#| 4/4", "answered"),
        (PYTORCH + WEIGHTS + SERVING, "the server started"),
        ("[TRT-LLM] [I] [llmapi] Using LLM with PyTorch backend\n" + SERVING, "the server started"),
        ("Successful requests:                     64", "a benchmark finished"),
    ],
)
def test_a_finished_run_passes(text, shown):
    result = run("-", "--strict", stdin=text)
    assert (result.exit_code, shown in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("text", "stage"),
    [
        (BENCHMARK + WEIGHTS, "load"),
        (BENCHMARK + DONE + BENCHMARK, "load"),
        (PYTORCH + SERVING + PYTORCH, "load"),
        (PYTORCH + "Processed requests:  50%|#| 2/4", "request"),
        (logged("I", "loading: llama:1") + PYTORCH + "Processed requests: 100%|#| 1/1", "load"),
    ],
)
def test_a_run_that_was_cut_short_does_not_pass(text, stage):
    rule, words = only(text)
    assert (rule, f"ends at the {stage} stage" in words) == ("inconclusive", True)


def test_an_error_line_before_a_start_is_a_warning_unless_a_load_failed():
    error = "[TensorRT-LLM][ERROR] Version tag does not match\n"
    assert found("-", stdin=error + STARTED) == ["log-engine-other-release?"]
    failed = logged("E", "failed to load 'llama' version 1: Internal")
    assert found("-", stdin=error + failed + STARTED) == ["log-engine-other-release"]


@pytest.mark.parametrize(
    "error",
    [
        "[TRT-LLM] [E] [_torch][RANK 2] Encountered an error in forward function: odd\n",
        "GPUassert: odd kernel.cu 9\n",
        'INFO:     10.0.0.1:4000 - "POST /v1/completions HTTP/1.1" 500 Internal Server Error\n',
    ],
)
def test_an_error_during_a_run_fails_it_although_it_finishes(error):
    running = BENCHMARK + "[TRT-LLM] [I] Starting benchmark...\n"
    assert run("-", stdin=running + error + DONE).exit_code == 1
