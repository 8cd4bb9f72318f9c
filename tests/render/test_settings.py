"""`--set`, and the KV cache shares of engines in one repository."""

from pathlib import Path

import pytest

from tests.support.tokenizers import write_model
from tritongen.render.reference import reference

FRACTION = "kv_cache_free_gpu_mem_fraction"


def flags(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


def test_values_reach_the_config_in_the_backends_own_spelling(shop):
    engine = shop.engine("0.13.0", plugins={"use_paged_context_fmha": True})
    assignments = ["enable_chunked_context=True", "multi_block_mode=0", f"{FRACTION}=.5"]
    assignments += [
        "triton_max_batch_size=3",
        "max_queue_size=7",
        "postprocessing_instance_count=2",
    ]
    shop.render("--engine", engine, *flags(*assignments))
    expected = {"enable_chunked_context": "true", "multiBlockMode": "false", FRACTION: "0.5"}
    assert expected.items() <= shop.parameters().items()
    config = shop.config("tensorrt_llm")
    assert (config.max_batch_size, config.dynamic_batching.default_queue_policy.max_queue_size) == (
        3,
        7,
    )
    assert shop.config("postprocessing").instance_group[0].count == 2


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("kv_cache_free_gpu_memory_fraction=0.5", f"did you mean {FRACTION}?"),
        ("max_batch_size=4", "did you mean triton_max_batch_size?"),
        ("decoupled_mode=true", "use --streaming"),
        ("accumulate_tokens=true", "is not needed: streams keep spaces"),
        ("max_num_images=2", "tritongen serves no images"),
        ("nonsense", "is not KEY=VALUE"),
        ("enable_kv_cache_reuse=yes", "must be true or false"),
        ("kv_cache_host_memory_bytes=8GB", "an integer, with no unit"),
        ("max_tokens_in_paged_kv_cache=1e9", "an integer"),
        (f"{FRACTION}=1", "above 0 and below 1"),
        (f"{FRACTION}=nan", "a number"),
        ("sink_token_length=0", "from 1 to"),
        ("batch_scheduler_policy=fastest", "must be one of"),
        ("executor_worker_path=${path}", "placeholder"),
        ("max_stream_delay_milliseconds=5000", "from 0 to 1000"),
        ("num_nodes=2", "ignores this key; it is read from 0.19"),
        ("max_beam_width=2", "must not exceed engine max beam width (1)"),
        ("enable_chunked_context=true", "--use_paged_context_fmha"),
        ("enable_kv_cache_reuse=true", "--use_paged_context_fmha"),
        ("cross_kv_cache_fraction=0.5", "Do not set crossKvCacheFraction"),
        ("max_tokens_in_paged_kv_cache=100", "one sequence needs 2048"),
        ("decoding_mode=beam_search", "max_beam_width 1"),
        ("decoding_mode=medusa", "--speculative_decoding_mode"),
        ("lora_cache_max_adapter_size=8", "without LoRA"),
        ("gpu_device_ids=0,1", "world size is 1"),
        ("gpu_weights_percent=0.5", "weight streaming"),
    ],
)
def test_a_value_that_the_backend_would_swallow_or_die_on_is_refused(shop, assignment, message):
    assert message in shop.render("--engine", shop.engine("0.17.0"), "--set", assignment, status=2)
    assert not shop.output.exists()


def test_one_error_names_every_bad_key_and_suggests_only_what_is_close(shop):
    printed = shop.render(*flags("tokenizer_type=auto", "colour=red", "max_queue_size=x"), status=2)
    assert "3 settings are wrong" in printed
    assert all(key in printed for key in ("tokenizer_type", "colour", "max_queue_size"))
    assert "you mean" not in printed


def test_the_reference_of_settings_is_current():
    page = Path(__file__).parents[2] / "docs" / "settings.md"
    assert page.read_text().strip() == reference().strip(), "run tritongen.render.reference"


@pytest.mark.parametrize(
    ("arguments", "warns"),
    [(["1.1.0"], True), (["1.1.0", "--no-streaming"], False), (["1.2.0"], False)],
)
def test_render_says_where_triton_leaks_abandoned_streams(shop, arguments, warns):
    assert ("leaks the streams" in shop.render("--trtllm", *arguments)) == warns


def test_every_model_has_a_batcher_since_a_long_queue_without_one_corrupts_triton(shop):
    shop.render("--trtllm", "0.19.0")
    for model in ("preprocessing", "tensorrt_llm", "postprocessing", "tensorrt_llm_bls"):
        assert shop.config(model).HasField("dynamic_batching")


def test_engines_in_one_repository_share_the_kv_cache_whatever_the_order(shop):
    shop.render()
    shop.render("--name", "b")
    assert [shop.parameters(m)[FRACTION] for m in ("tensorrt_llm", "tensorrt_llm_b")] == [
        "0.45"
    ] * 2
    assert "no drift" in shop.render("--check")
    shop.render("--name", "b", *flags(f"{FRACTION}=0.2"))
    assert shop.parameters()[FRACTION] == "0.7"
    shop.render("--name", "b", *flags("gpu_device_ids=1"))
    assert [shop.parameters(m)[FRACTION] for m in ("tensorrt_llm", "tensorrt_llm_b")] == ["0.9"] * 2
    assert "share GPU 0" in shop.render("--name", "b", *flags(f"{FRACTION}=0.9"), status=2)


def test_engines_on_one_gpu_divide_the_kv_cache_by_need(shop):
    shop.render("--engine", shop.engine(build={"max_seq_len": 8000}))
    shop.render("--engine", shop.engine(name="short", build={"max_seq_len": 2000}), "--name", "b")
    shares = [shop.parameters(model)[FRACTION] for model in ("tensorrt_llm", "tensorrt_llm_b")]
    assert shares == ["0.693", "0.207"]


@pytest.mark.parametrize(("release", "warns"), [("1.2.0rc0", True), ("1.2.1", False)])
def test_host_offload_on_the_pytorch_runtime_is_held_against_the_release(shop, release, warns):
    offload = flags("kv_cache_config.host_cache_size=68719476736")
    printed = shop.render("--runtime", "pytorch", "--trtllm", release, *offload)
    assert ("[host-kv-offload]" in printed) == warns


def test_the_pytorch_runtime_takes_an_engines_limits_and_its_settings(shop):
    engine = shop.engine(model={"mapping": {"world_size": 4, "tp_size": 2, "pp_size": 2}})
    assignments = ["enable_kv_cache_reuse=false", "kv_cache_config.dtype=fp8", f"{FRACTION}=0.8"]
    assignments += ["cuda_graph_config.enable_padding=true", "max_seq_len=999"]
    printed = shop.render("--engine", engine, "--runtime", "pytorch", *flags(*assignments))
    assert "not yet been run on TensorRT-LLM" in printed
    assert shop.config("tensorrt_llm").backend == "python"
    assert shop.parameters()[FRACTION] == "0.8"
    assert shop.settings("LLM", "tensorrt_llm") == {
        "model": str(shop.model),
        "guided_decoding_backend": "xgrammar",
        "max_batch_size": 8,
        "max_seq_len": 999,
        "max_num_tokens": 8192,
        "tensor_parallel_size": 2,
        "pipeline_parallel_size": 2,
        "kv_cache_config": {"enable_block_reuse": False, "dtype": "fp8"},
        "cuda_graph_config": {"enable_padding": True},
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (flags("tensor_paralel_size=2"), "did you mean tensor_parallel_size?"),
        (flags("decoding_mode=top_k"), "the PyTorch runtime decides this itself"),
        (flags("enable_padding=true"), "as cuda_graph_config.enable_padding"),
        (flags("moe_backend=CUTLASS"), "give its value as moe_config.backend"),
        (flags("moe_config.backnd=CUTLASS"), "did you mean moe_config.backend?"),
        (flags("lora_config.max_loras=2"), "use --adapter"),
        (flags("trust_remote_code=true"), "is not passed on"),
        (flags("enable_chunked_prefill=true", "enable_chunked_context=false"), "contradicts"),
    ],
)
def test_the_pytorch_runtime_refuses_what_it_cannot_honour(shop, arguments, message):
    write_model(shop.model, config={"num_attention_heads": 8})
    assert message in shop.render("--runtime", "pytorch", *arguments, status=2)


def test_an_upgrade_to_pytorch_keeps_every_input_and_back_leaves_nothing_behind(shop):
    shop.render("--engine", shop.engine())
    before, inputs = shop.snapshot(), {tensor.name for tensor in shop.config("ensemble").input}
    shop.render("--engine", shop.engine(), "--runtime", "pytorch", "--trtllm", "1.3.0rc25")
    assert inputs <= {tensor.name for tensor in shop.config("ensemble").input}
    (shop.output / "tensorrt_llm/1/runtime/__pycache__").mkdir()
    shop.render("--engine", shop.engine())
    assert shop.snapshot() == before
