"""Adapters, speculation, and what the PyTorch runtime needs in order to load."""

import json

import numpy as np
import pytest

from tests.check.cases.options import SIZES, write_adapter
from tests.check.support import quantised
from tests.support.tokenizers import write_model
from tritongen.triton.deployments import read_deployments

PYTORCH = ("--runtime", "pytorch")
LORA = {
    "plugins": {"lora_plugin": "auto"},
    "build": {"lora_config": {"lora_target_modules": ["q"]}},
}


@pytest.fixture
def shop(shop):
    write_model(shop.model, config=SIZES | {"num_nextn_predict_layers": 1})
    return shop


def llm(shop):
    return shop.settings("LLM", "tensorrt_llm")


def contract(shop):
    return shop.settings("Contract", "tensorrt_llm")


def speculating(kind, **fields):
    pairs = {"decoding_type": kind, **fields}.items()
    return [word for key, value in pairs for word in ("--set", f"speculative_config.{key}={value}")]


def test_the_rank_and_modules_cover_every_adapter(shop):
    small = write_adapter(shop.root / "small")
    large = write_adapter(shop.root / "large", 16, {"down_proj": (128, 64)})
    shop.render(*PYTORCH, "--adapter", f"sql={small}", "--adapter", f"law={large}")
    assert llm(shop)["lora_config"] == {
        "lora_target_modules": ["attn_k", "attn_q", "attn_v", "mlp_4h_to_h"],
        "max_lora_rank": 16,
        "max_loras": 2,
        "max_cpu_loras": 2,
    }
    assert llm(shop)["cuda_graph_config"] is None
    (deployed,) = read_deployments(shop.output)
    assert deployed.description.adapters == ("sql", "law")
    folders = {path.label: path.source for path in deployed.host_paths}
    assert folders == {"weights": shop.model, "adapters/sql": small, "adapters/law": large}


@pytest.mark.parametrize(
    ("adapter", "says"),
    [
        ({"modules": {"k_proj": (64, 64)}}, "is 64 wide, and the model needs 16"),
        ({"modules": {"q_proj": (32, 64)}}, "is 32 wide, and the model needs 64"),
        ({"modules": {"c_attn": (64, 64)}}, "c_attn"),
        ({"tensors": {"lm_head.weight": np.zeros((2, 2), np.float16)}}, "lm_head.weight"),
        ({"alpha_pattern": {"q_proj": 2}}, "alpha_pattern"),
        ({"tensors": {"m.0.mlp.up_proj.lora_A.weight": np.zeros((4, 64))}}, "lacks a LoRA matrix"),
        ({"peft_type": "IA3"}, "only LoRA"),
    ],
)
def test_an_adapter_that_would_not_be_applied_as_trained_is_refused(shop, adapter, says):
    folder = write_adapter(shop.root / "adapter", **adapter)
    assert says in shop.render(*PYTORCH, "--adapter", f"a={folder}", status=1)
    assert not shop.output.exists()


def test_an_adapter_needs_whole_weights_a_free_name_and_the_pytorch_runtime(shop):
    folder = write_adapter(shop.root / "adapter")
    assert "add --runtime pytorch" in shop.render("--adapter", f"a={folder}", status=2)
    assert "the base model's name" in shop.render(
        *PYTORCH, "--adapter", f"model={folder}", status=2
    )
    weights = folder / "adapter_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "no whole safetensors" in shop.render(*PYTORCH, "--adapter", f"a={folder}", status=2)


@pytest.mark.parametrize(
    ("kind", "fields", "in_one_model"),
    [
        ("NGram", {"max_draft_len": 3, "max_matching_ngram_size": 2}, False),
        ("DraftTarget", {"max_draft_len": 3, "speculative_model_dir": "/draft"}, False),
        ("Eagle3", {"max_draft_len": 3, "speculative_model_dir": "/draft"}, True),
        ("MTP", {"num_nextn_predict_layers": 1}, True),
    ],
)
def test_speculation_refuses_what_its_sampler_would_ignore(shop, kind, fields, in_one_model):
    shop.render(*PYTORCH, *speculating(kind, **fields))
    spelt_for_1_2 = kind.removesuffix("3")
    assert llm(shop)["speculative_config"] == {"decoding_type": spelt_for_1_2, **fields}
    assert llm(shop).get("disable_overlap_scheduler", False) != in_one_model
    refused = contract(shop)["refused"]
    assert {"seed", "bad_words_list", "repetition_penalty"} <= refused.keys()
    assert ("return_log_probs" in refused) == in_one_model
    (deployed,) = read_deployments(shop.output)
    assert bool(deployed.description.greedy_only) == in_one_model
    assert ("draft" in {path.label for path in deployed.host_paths}) == (
        "/draft" in fields.values()
    )


def test_advanced_sampling_lets_one_model_sample(shop):
    shop.render(*PYTORCH, *speculating("MTP", allow_advanced_sampling=True))
    assert contract(shop)["greedy_only"] == ""


def test_a_pausing_scheduler_needs_the_overlap_scheduler_off_until_its_fix(shop):
    pausing = (*PYTORCH, "--set", "batch_scheduler_policy=max_utilization")
    assert "[llm-pausing-scheduler]" in shop.render(*pausing, status=1)
    shop.render(*pausing, "--trtllm", "1.3.0rc3")
    shop.render(*pausing, "--allow", "llm-pausing-scheduler")
    shop.render(*pausing, "--set", "disable_overlap_scheduler=true")
    assert llm(shop)["scheduler_config"] == {"capacity_scheduler_policy": "MAX_UTILIZATION"}


def test_a_hybrid_model_gets_block_reuse_off(shop):
    write_model(shop.model, config={"hybrid_override_pattern": "M-M*"})
    shop.render(*PYTORCH)
    assert llm(shop)["kv_cache_config"] == {"enable_block_reuse": False}
    reuse = ("--set", "enable_kv_cache_reuse=true")
    assert "[llm-hybrid-model]" in shop.render(*PYTORCH, *reuse, status=1)


def test_only_the_pytorch_runtime_raises_the_images_openai(shop):
    shop.render(*PYTORCH)
    assert "\nopenai>=1.108.1,<2\n" in (shop.output / "requirements.txt").read_text()
    shop.render()
    assert "openai" not in (shop.output / "requirements.txt").read_text()


def test_an_engines_quantisation_and_lora_are_not_dropped_in_silence(shop):
    flags = (*PYTORCH, "--engine", shop.engine(model=quantised("FP8", "FP8"), **LORA))
    printed = shop.render(*flags, status=1)
    for way_out in ("quantised weights as --hf-model", "kv_cache_config.dtype=fp8", "--adapter"):
        assert way_out in printed
    stored = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}
    (shop.model / "hf_quant_config.json").write_text(json.dumps(stored))
    shop.render(*flags, "--adapter", f"a={write_adapter(shop.root / 'adapter')}")
