"""What `render` derives from the engine and the model, and what it refuses."""

import json

import pytest

from tests.support.engines import SHARED, needs_shared, write_encoder_decoder
from tests.support.tokenizers import BOS, EOS, EOT, SMALL_VOCABULARY, write_model

RELEASES = [
    "0.12.0",
    "0.13.0",
    "0.14.0",
    "0.15.0.dev2024111200",
    "0.16.0",
    "0.17.0.post1",
    "0.18.2",
]
RELEASES += ["0.19.0", "0.20.0rc3", "0.20.0", "0.21.0", "1.0.0", "1.1.0", "1.2.0rc6", "1.2.1"]


def names(tensors):
    return {tensor.name for tensor in tensors}


def test_limits_and_the_image_come_from_the_engine(shop):
    engine = shop.engine("0.17.0.post1", build={"max_batch_size": 24, "max_beam_width": 4})
    printed = shop.render("--engine", engine)
    assert {shop.config(m.name).max_batch_size for m in shop.output.glob("*/")} == {24}
    assert shop.parameters() == {
        "gpt_model_type": "inflight_fused_batching",
        "gpt_model_path": str(engine),
        "max_beam_width": "4",
        "exclude_input_in_output": "true",
        "normalize_log_probs": "false",
        "kv_cache_free_gpu_mem_fraction": "0.9",
    }
    assert "tritonserver:25.02-trtllm-python-py3" in printed
    assert "next: tritongen smoke --launch" in printed


@pytest.mark.parametrize("release", RELEASES)
def test_each_release_gets_its_own_tensors_and_required_parameters(shop, release):
    shop.render("--engine", shop.engine(release))
    series = tuple(map(int, release.split(".")[:2]))
    inputs = names(shop.config("tensorrt_llm").input)
    assert ("seed" in inputs) == (series >= (0, 19))
    assert ("random_seed" in inputs) == (series <= (0, 19) or release == "0.20.0rc3")
    assert ("exclude_input_in_output" in inputs) == (series >= (0, 14))
    assert ("guided_decoding_guide" in inputs) == (series >= (0, 19))
    assert ("tokenizer_dir" in shop.parameters()) == (series >= (0, 19))
    assert names(shop.config("ensemble").input) == names(shop.config("tensorrt_llm_bls").input)
    assert not any(b"${" in content for content in shop.snapshot().values() if content)


def test_lora_and_logits_reach_the_engine_only_when_it_has_them(shop):
    extras = {"lora_weights", "return_context_logits", "prompt_embedding_table"}
    shop.render("--engine", shop.engine())
    assert not extras & names(shop.config("tensorrt_llm").input)
    build = {
        "gather_context_logits": True,
        "max_prompt_embedding_table_size": 10,
        "lora_config": {"lora_target_modules": ["attn_q"]},
    }
    engine = shop.engine(
        model={"logits_dtype": "float16"}, build=build, plugins={"lora_plugin": "auto"}
    )
    shop.render("--engine", engine)
    assert extras <= names(shop.config("tensorrt_llm").input)
    logits = next(t for t in shop.config("ensemble").output if t.name == "context_logits")
    assert "TYPE_FP16" in str(logits)


def test_end_tokens_and_the_bos_come_from_the_model(shop):
    shop.render()
    assert (shop.settings()["end_ids"], shop.settings()["prefix_ids"]) == ([EOS, EOT], [BOS])


def test_without_an_engine_it_says_that_none_was_read(shop):
    assert (
        "no engine was read, so the limits are planned. This is for rehearsal only" in shop.render()
    )
    assert "load it from /srv/e" in shop.render("--engine-path", "/srv/e")


def test_kv_reuse_is_switched_off_only_for_an_engine_that_was_read(shop):
    shop.render("--engine-path", "/srv/e")
    assert "enable_kv_cache_reuse" not in shop.parameters()
    shop.render("--engine", shop.engine())
    assert shop.parameters()["enable_kv_cache_reuse"] == "false"


def test_a_text_model_ships_neither_speech_nor_the_gateway(shop):
    shop.render()
    shipped = {path.name for path in (shop.output / "postprocessing/1/runtime").iterdir()}
    assert shipped & {"text", "speech", "gateway"} == {"text"}


@pytest.mark.parametrize(("layers", "rehearses"), [(2, True), (80, False)])
def test_only_a_small_model_is_proposed_for_a_rehearsal(shop, layers, rehearses):
    sizes = {"hidden_size": 4096, "intermediate_size": 28672, "num_attention_heads": 64}
    write_model(shop.model, config=sizes | {"num_hidden_layers": layers})
    printed = shop.render("--runtime", "pytorch")
    assert ("--rehearse" in printed, "tritongen stack compose" in printed) == (rehearses, True)


def test_an_engine_folder_with_only_its_config_renders_with_a_warning(shop):
    (shop.engine() / "rank0.engine").unlink()
    assert "warning" in shop.render("--engine", shop.root / "engine")


def test_an_engine_error_stops_the_render_unless_its_rule_is_allowed(shop):
    engine = shop.engine(plugins={"remove_input_padding": False})
    printed = shop.render("--engine", engine, status=1)
    assert not shop.output.exists()
    rule = printed.partition("--allow ")[2].split()[0].rstrip(".")
    shop.render("--engine", engine, "--allow", rule)
    assert f"did you mean {rule}?" in shop.render("--allow", rule[:-1], status=2)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"builder_config": {}}, "is a legacy engine"),
        ({"architecture": "LlamaForCausalLM", "dtype": "float16"}, "is a TensorRT-LLM checkpoint"),
        ({"architectures": ["LlamaForCausalLM"]}, "give it as --hf-model"),
        ({}, "is not an engine"),
        (
            {"version": "0.19.0", "build_config": {"max_input_len": "9"}},
            "pretrained_config.architecture is missing",
        ),
    ],
)
def test_what_is_not_an_engine_is_named_for_what_it_is(shop, config, message):
    (shop.root / "config.json").write_text(json.dumps(config))
    assert message in shop.render("--engine", shop.root, status=2)


def test_releases_outside_the_range_are_refused_with_the_way_out(shop):
    assert "release-too-old" in shop.render("--engine", shop.engine("0.11.0"))
    assert "--runtime pytorch" in shop.render(
        "--engine", shop.engine(), "--trtllm", "1.3", status=1
    )
    assert "not a TensorRT-LLM version" in shop.render("--trtllm", "latest", status=2)


def test_a_tokenizer_that_does_not_fit_the_engine_is_caught(shop):
    assert "tokenizer-mismatch" in shop.render(
        "--engine", shop.engine(model={"vocab_size": 100}), status=1
    )


@pytest.mark.parametrize(("release", "fraction"), [("0.12.0", None), ("0.19.0", "0.72")])
def test_an_encoder_decoder_gets_both_paths_and_its_start_token(shop, release, fraction):
    engine = write_encoder_decoder(shop.root / "bart", release, SMALL_VOCABULARY)
    assert "does not go with" in shop.render("--engine", engine, status=1)
    generation = {"decoder_start_token_id": EOS, "forced_bos_token_id": BOS}
    write_model(shop.model, config={"is_encoder_decoder": True}, generation=generation)
    shop.render("--engine", engine, "--engine-path", "/e/")
    parameters = shop.parameters()
    assert (parameters["gpt_model_path"], parameters["encoder_model_path"]) == (
        "/e/decoder",
        "/e/encoder",
    )
    assert parameters.get("cross_kv_cache_fraction") == fraction
    assert shop.settings()["decoder_start_ids"] == [EOS, BOS]
    assert "one half" in shop.render("--engine", engine / "decoder", status=2)


@needs_shared
def test_real_engine_configs_render_and_the_others_are_refused_cleanly(shop):
    supported = {"llama-135m-fp16-1.2.0rc6", "llama2-7b-fp16-0.13.0", "qwen2-0.5b-bf16-0.17.0"}
    supported |= {"gpt-lora-0.11.0.dev", "mistral-fp16-0.8.0.dev"}
    for folder in sorted((SHARED / "samples/engines").glob("*/")):
        flags = ["--engine", folder, "--allow", "engine-model-mismatch"]
        printed = shop.render(*flags, status=0 if folder.name in supported else 2)
        assert ("fix:" in printed) or folder.name in supported


def test_a_replaced_model_and_mixed_releases_draw_warnings(shop):
    shop.render("--engine", shop.engine())
    assert "mixes TensorRT-LLM 0.19.0 and 1.2.1" in shop.render("--name", "b")
    first, shop.model = shop.model, write_model(shop.root / "another")
    assert f"ensemble served {first} until now" in shop.render()


def test_things_that_are_easily_confused_are_told_apart(shop):
    assert "that image has 0.19.0" in shop.render("--trtllm", "25.05", status=2)
    assert "a part of the engine" in shop.render("--engine-path", "/e/rank0.engine", status=2)
    assert "absolute path" in shop.render("--engine-path", "engines/llama", status=2)
    shop.output = shop.engine()
    assert "is an engine" in shop.render(status=2)
