import argparse
import ast
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.check.support import found
from tests.support.cli import tritongen
from tests.support.engines import SHARED, needs_shared, write_engine
from tests.support.models import (
    BART,
    DEEPSEEK_V3,
    GPT_OSS_120B,
    HYBRID,
    LLAMA_8B,
    LLAMA_70B,
    LLAMA_405B,
    MIXTRAL,
    QWEN,
    SMOL,
    T5,
    WHISPER_LARGE,
    write_config,
    write_index,
)
from tests.support.tokenizers import write_model
from tests.support.triton import WHISPER
from tritongen.cli import main
from tritongen.cli.recipe import _QUANTIZATIONS
from tritongen.hub import find_model
from tritongen.recipe.setup import QUANTIZATIONS
from tritongen.triton.deployments import read_deployments
from tritongen.trtllm.hf_config import stated_by

FP8 = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
ENGINE = ("--runtime", "engine")
AWQ = {"quantization_config": {"quant_method": "awq", "bits": 4}}


@pytest.fixture
def ask(tmp_path):
    def ask(config, *flags, status=0):
        model = write_config(tmp_path / "model", config)
        printed = tritongen(
            "recipe", "--hf-model", model, *flags, "--format", "json", status=status
        )
        document = json.loads(printed)
        assert document["ok"] == (status == 0)
        return document["recipe"] | {"ids": [each["id"] for each in document["results"]]}

    return ask


def command(recipe, word):
    return next(each for each in recipe["commands"] if any(w.endswith(word) for w in each[:2]))


def value(words, flag, default=None):
    return words[words.index(flag) + 1] if flag in words else default


def ways_out(recipe):
    return [" ".join(each["flags"]) for each in recipe["alternatives"]]


@pytest.mark.parametrize(
    ("flags", "split"),
    [
        ("", (2, 1)),
        ("--max-seq-len 131072", (4, 1)),
        ("--quantization fp8", (2, 1)),
        ("--gpus 16", (8, 2)),
        ("--gpus 5", (1, 5)),
    ],
)
def test_it_takes_the_fewest_gpus_or_splits_the_given_ones(ask, flags, split):
    recipe = ask(LLAMA_70B, "--gpu", "H100", *ENGINE, *flags.split())
    assert (recipe["tensor_parallel"], recipe["pipeline_parallel"]) == split
    convert = recipe["commands"][0]
    assert (value(convert, "--tp_size"), value(convert, "--pp_size")) == tuple(map(str, split))


def test_the_figures_add_up(ask):
    recipe = ask(LLAMA_8B, "--gpu", "L4")
    free = recipe["usable_mib_per_gpu"] - 15317 - recipe["reserve_mib_per_gpu"]
    assert (recipe["weights_mib_per_gpu"], recipe["kv_bytes_per_token_per_gpu"]) == (15316, 131072)
    assert recipe["kv_tokens"] == pytest.approx(0.9 * free * 8, abs=48)
    assert recipe["full_length_requests"] == recipe["kv_tokens"] // 8192


def test_what_does_not_fit_gets_alternatives_that_do_and_no_script(ask, tmp_path):
    flags = ["--gpu", "A10", "--gpus", "1", "--max-seq-len", "65536"]
    recipe = ask(LLAMA_8B, *flags, status=1)
    assert (recipe["ids"], recipe["commands"]) == (["gpu-memory"], [])
    quantised = ["--quantization int8", "--quantization int4-awq"]
    assert ways_out(recipe) == ["--gpus 2", *quantised, "--max-seq-len 32768"]
    for each in recipe["alternatives"]:
        ask(LLAMA_8B, *flags, *each["flags"])
    tritongen("recipe", "--hf-model", tmp_path / "model", *flags, "-o", tmp_path / "x", status=1)
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("config", "flags", "rule", "way_out"),
    [
        (
            WHISPER_LARGE,
            "--gpu H100 --quantization fp8",
            "whisper-quantized-kv-cache",
            "--quantization int8",
        ),
        (WHISPER_LARGE, "--gpu L4 --trtllm 0.14.0", "whisper-release-too-old", "--trtllm 1.2.1"),
        (WHISPER_LARGE, "--gpu L4 --gpus 2", "parallelism-mismatch", "--gpus 1"),
        (WHISPER_LARGE, "--gpu L4 --max-seq-len 500", "no-recipe", "--max-seq-len 448"),
        (BART, "--gpu L4 --max-seq-len 2", "decoder-prompt-length", "--max-seq-len 1024"),
        (LLAMA_8B, "--gpu 86-24GB --quantization fp8", "gpu-unsupported", "--quantization int8"),
        (LLAMA_8B, "--gpu A100 --quantization fp8", "gpu-unsupported", "--quantization int8"),
        (
            LLAMA_8B,
            "--gpu B200 --quantization int4-awq --trtllm 1.0.0",
            "gpu-unsupported",
            "--quantization nvfp4",
        ),
        (SMOL, "--gpu T4", "gpu-unsupported", "--trtllm 0.14.0"),
        (LLAMA_8B, "--gpu T4 --gpus 1", "gpu-memory", "--trtllm 0.14.0 --gpus 2"),
        (LLAMA_8B, "--gpu L4 --gpus 3 --runtime engine", "parallelism-mismatch", "--gpus 2"),
        (
            LLAMA_8B,
            "--gpu L4 --trtllm 1.3.0rc29 --runtime engine",
            "release-without-engines",
            "--runtime pytorch",
        ),
        (QWEN, "--gpu L4 --runtime engine", "no-recipe", "--runtime pytorch"),
        (QWEN, "--gpu L4 --quantization int8", "no-recipe", "--quantization fp8"),
        (QWEN | FP8, "--gpu H100 --quantization int4-awq", "no-recipe", "--quantization none"),
        (QWEN, "--gpu A100 --quantization fp8", "gpu-unsupported", "--quantization int4-awq"),
        (T5, "--gpu L4 --runtime pytorch", "architecture-unsupported", "--runtime engine"),
        (LLAMA_70B, "--gpu H100 --gpus 1 --quantization fp8", "quantization-memory", "--gpus 2"),
        (LLAMA_405B, "--gpu H100", "gpu-memory", "--gpus 16"),
        (DEEPSEEK_V3, "--gpu H100", "gpu-memory", "--gpus 16"),
    ],
)
def test_a_faulty_combination_gets_its_finding_and_a_way_out(ask, config, flags, rule, way_out):
    recipe = ask(config, *flags.split(), status=1)
    assert (rule in recipe["ids"], way_out in ways_out(recipe)) == (True, True), recipe


def checkpoint_of(config, convert, half):
    """What the converter in a recipe would write, judged from its flags alone."""
    algos = {"fp8": "FP8", "int4_awq": "W4A16_AWQ", "w4a8_awq": "W4A8_AWQ", "nvfp4": "NVFP4"}
    algo = "W8A16" if "--use_weight_only" in convert else algos.get(value(convert, "--qformat"))
    cache = value(convert, "--kv_cache_dtype", "").upper() or None
    encoder = "WhisperEncoder" if config is WHISPER_LARGE else "EncoderModel"
    architecture = {"encoder": encoder, "decoder": "DecoderModel"}.get(half)
    group = int(value(convert, "--awq_block_size", 128))
    return stated_by(config, "encoder" if half == "encoder" else "decoder") | {
        "architecture": architecture or config["architectures"][0],
        "model_type": config["model_type"],
        "dtype": value(convert, "--dtype"),
        "mapping": {key: int(value(convert, f"--{key}", 1)) for key in ("tp_size", "pp_size")},
        "quantization": {"quant_algo": algo, "kv_cache_quant_algo": cache, "group_size": group},
    }


def test_no_recipe_makes_a_known_fault(tmp_path):
    rng, built = random.Random(0), 0
    releases = "0.12.0 0.13.0 0.14.0 0.15.0 0.16.0 0.17.0.post1 0.18.2 0.19.0 0.21.0 1.0.0 1.2.1"
    for _ in range(150):
        config = rng.choice([LLAMA_8B, LLAMA_70B, MIXTRAL, SMOL, WHISPER_LARGE, T5, BART])
        gpu = rng.choice(["T4", "A10", "A100-40GB", "L4", "L40S", "H100", "H200", "B200"])
        target = ["--gpu", gpu, "--trtllm", rng.choice(releases.split())]
        flags = ["--quantization", rng.choice([*QUANTIZATIONS, *["none"] * 4]), "--format", "json"]
        flags += ENGINE
        flags += rng.choice([[], [], ["--max-seq-len", rng.choice(["300", "40000"])]])
        flags += rng.choice([[], [], ["--gpus", rng.choice("124")]])
        model = str(write_config(tmp_path / "model", config))
        result = CliRunner().invoke(
            main, ["recipe", "--hf-model", model, *target, *flags], catch_exceptions=False
        )
        document = json.loads(result.stdout)
        recipe = document["recipe"]
        assert result.exit_code == (not recipe["commands"])
        printed = {each["id"] + "?" for each in document["results"]} | {"config-only?"}
        for build in (each for each in recipe["commands"] if each[1] == "build"):
            convert = [each for each in recipe["commands"] if each[0] == "python3"][-1]
            half = value(build, "--checkpoint_dir").rpartition("/")[2]
            checkpoint = write_config(tmp_path / "ckpt", checkpoint_of(config, convert, half))
            assert set(found(checkpoint, *target, "--build", " ".join(build[3:]))) <= printed, build
            built += 1
    assert built > 60


def test_whispers_decoder_takes_every_prompt_that_the_executor_admits(ask):
    encoder, decoder = (c for c in ask(WHISPER_LARGE, "--gpu", "L4")["commands"] if c[1] == "build")
    limits = ("--max_input_len", "--max_seq_len", "--max_encoder_input_len")
    assert [value(decoder, flag) for flag in limits] == ["447", "448", "3000"]
    assert [value(encoder, flag) for flag in limits] == ["3000", "3000", None]


@pytest.mark.parametrize(
    ("release", "folder", "verified"),
    [
        ("0.14.0", "TensorRT-LLM-v0.14.0/examples/llama", True),
        ("0.19.0", "/app/examples/llama", False),
        ("1.2.1", "/app/examples/models/core/llama", False),
    ],
)
def test_the_converter_is_that_releases(ask, release, folder, verified):
    recipe = ask(LLAMA_8B, "--gpu", "H100", "--trtllm", release, *ENGINE)
    assert command(recipe, ".py")[1] == f"{folder}/convert_checkpoint.py"
    assert ("unverified" not in recipe["notes"][-1]) == verified


@pytest.mark.parametrize(("config", "group"), [(LLAMA_8B, "128"), (SMOL, "64")])
def test_awqs_groups_divide_the_hidden_size(ask, config, group):
    recipe = ask(config, "--gpu", "L4", "--quantization", "int4-awq")
    assert value(command(recipe, "quantize.py"), "--awq_block_size") == group


@pytest.mark.parametrize("config", [LLAMA_8B, QWEN])
def test_either_runtime_warns_of_a_sequence_beyond_the_models_positions(ask, config):
    assert ask(config, "--gpu", "H100", "--max-seq-len", "131072")["ids"] == ["fits"]
    assert ask(config, "--gpu", "H100", "--max-seq-len", "131073")["ids"] == [
        "build-length",
        "fits",
    ]


@pytest.mark.parametrize(("config", "gpu"), [(LLAMA_405B, "H200"), (DEEPSEEK_V3, "H200")])
def test_tensor_ranks_are_preferred_to_fewer_gpus_in_stages(ask, config, gpu):
    recipe = ask(config, "--gpu", gpu)
    assert (recipe["tensor_parallel"], recipe["pipeline_parallel"]) == (8, 1)


def test_latent_attention_has_deepseeks_published_sizes(ask):
    recipe = ask(DEEPSEEK_V3, "--gpu", "H200")
    assert recipe["kv_bytes_per_token_per_gpu"] == 61 * (512 + 64) * 2
    assert recipe["weights_mib_per_gpu"] * 2**20 * 8 == pytest.approx(671e9, rel=0.02)


def test_gpt_oss_fits_one_h100_with_a_warning_from_upstreams_table(ask):
    recipe = ask(GPT_OSS_120B, "--gpu", "H100")
    assert (recipe["ids"], recipe["tensor_parallel"]) == (["gpu-unsupported", "fits"], 1)
    assert recipe["weights_mib_per_gpu"] / 1024 == pytest.approx(60.8, rel=0.01)


@pytest.mark.parametrize("runtime", ["engine", "pytorch"])
def test_nothing_is_rehearsed_on_the_way_to_a_quantised_server(ask, runtime):
    recipe = ask(LLAMA_70B, "--gpu", "H100", "--quantization", "fp8", "--runtime", runtime)
    assert "--rehearse" not in json.dumps(recipe)
    assert any("--save-baseline" in note for note in recipe["notes"])


@pytest.mark.parametrize(
    ("config", "flags", "chosen"),
    [
        (LLAMA_8B, "", "pytorch 1.2.1"),
        (QWEN, "", "pytorch 1.2.1"),
        (LLAMA_8B | FP8, "", "pytorch 1.2.1"),
        (LLAMA_8B | FP8, "--quantization fp8", "pytorch 1.2.1"),
        (QWEN, "--quantization fp8", "pytorch 1.2.1"),
        (QWEN, "--trtllm 0.19.0", "pytorch 1.2.1"),
        (LLAMA_8B, "--trtllm 1.3.0rc29 --quantization fp8", "pytorch 1.3.0rc29"),
        (LLAMA_8B, "--quantization fp8", "engine 1.2.1"),
        (LLAMA_8B, "--trtllm 1.1.0", "engine 1.1.0"),
        (LLAMA_8B, "--runtime engine", "engine 1.2.1"),
        *((config, "", "engine 1.2.1") for config in (WHISPER_LARGE, T5, BART)),
    ],
)
def test_text_is_on_pytorch_unless_the_release_or_a_quantisation_wants_an_engine(
    ask, config, flags, chosen
):
    recipe = ask(config, "--gpu", "H100", *flags.split())
    assert f"{recipe['runtime']} {recipe['trtllm']}" == chosen
    builds = any(each[1] == "build" for each in recipe["commands"])
    assert builds == chosen.startswith("engine")


@pytest.mark.parametrize(
    ("config", "rule"),
    [
        (LLAMA_8B | AWQ, "quantization-unsupported"),
        (LLAMA_8B | {"architectures": ["LlamaForTokenClassification"]}, "architecture-unsupported"),
        (LLAMA_8B | {"architectures": ["Gemma2ForCausalLM"], "model_type": "gemma2"}, "no-recipe"),
    ],
)
def test_what_the_runtime_cannot_load_does_not_fit(ask, config, rule):
    recipe = ask(config, "--gpu", "H100", status=1)
    assert (recipe["ids"], recipe["commands"]) == ([rule], [])


@pytest.mark.parametrize(
    ("quantization", "flags"),
    [
        ("fp8", "--qformat fp8 --calib_size 512 --kv_cache_qformat fp8"),
        ("nvfp4", "--qformat nvfp4 --calib_size 512 --kv_cache_qformat fp8"),
        (
            "int4-awq",
            "--qformat int4_awq --awq_block_size 128 --calib_size 32 --kv_cache_qformat none",
        ),
    ],
)
def test_on_pytorch_modelopt_exports_what_is_then_served(ask, quantization, flags):
    recipe = ask(QWEN, "--gpu", "B200", "--quantization", quantization)
    export = command(recipe, "hf_ptq.py")
    assert " ".join(export).endswith(flags)
    assert value(command(recipe, "render"), "--hf-model") == value(export, "--export_path")


@pytest.mark.skipif("MODELOPT_TREE" not in os.environ, reason="MODELOPT_TREE names no checkout")
@pytest.mark.parametrize("quantization", ["fp8", "int4-awq", "w4a8-awq", "nvfp4"])
def test_modelopts_own_parser_takes_the_export(ask, quantization):
    recipe = ask(LLAMA_8B, "--gpu", "B200", "--runtime", "pytorch", "--quantization", quantization)
    _, script, *flags = command(recipe, "hf_ptq.py")
    source = Path(os.environ["MODELOPT_TREE"], script.partition("/")[2]).read_text()
    *top, main = ast.parse(source).body
    names = {"argparse": argparse, "get_supported_datasets": list}
    for node in top:
        if table := re.match(r"\w+_CHOICES", ast.unparse(node)):
            names[table[0]] = dict.fromkeys(key.value for key in node.value.keys)
    making = [node for node in main.body if ast.unparse(node).startswith("parser")]
    exec(ast.unparse(making), names)
    assert names["parser"].parse_args(flags).qformat in names["QUANT_CFG_CHOICES"]


@pytest.mark.parametrize("flags", [ENGINE, ("--runtime", "pytorch", "--quantization", "fp8")])
def test_a_converter_gets_a_copy_of_what_transformers_5_saved(ask, flags):
    assert "transformers4" not in json.dumps(ask(LLAMA_8B, "--gpu", "H100", *flags))
    saved = {key: value for key, value in LLAMA_8B.items() if not key.startswith("rope")}
    recipe = ask(saved | {"rope_parameters": {"rope_theta": 5e5}}, "--gpu", "H100", *flags)
    assert recipe["commands"][0][2] == "tritongen.runtime.transformers4"
    assert recipe["commands"][0][-1] in command(recipe, ".py")


def test_a_release_that_never_came_is_named_as_such(ask):
    recipe = ask(LLAMA_8B, "--gpu", "H100", "--trtllm", "1.3.0")
    assert recipe["ids"] == ["release-never-published", "fits"]
    assert any("NVIDIA has no Triton image" in note for note in recipe["notes"])


def test_weights_that_are_already_quantised_count_as_they_are(ask, tmp_path):
    ask(LLAMA_8B, "--gpu", "L4")
    quantization = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}
    (tmp_path / "model/hf_quant_config.json").write_text(json.dumps(quantization))
    recipe = ask(LLAMA_8B, "--gpu", "L4")
    assert (recipe["weights_mib_per_gpu"], recipe["kv_bytes_per_token_per_gpu"]) == (8660, 65536)


@pytest.mark.parametrize(
    "unusual", [{"kv_lora_rank": 512}, {"layer_types": ["linear_attention"]}, HYBRID]
)
def test_it_gives_no_figures_that_the_formulas_do_not_cover(ask, unusual):
    recipe = ask(QWEN | unusual, "--gpu", "H100")
    assert recipe["ids"] == ["memory-unknown"]
    assert recipe["kv_tokens"] is recipe["weights_mib_per_gpu"] is recipe["tensor_parallel"] is None


def test_such_a_model_is_bounded_by_the_size_of_its_weights(ask, tmp_path):
    write_index(write_config(tmp_path / "model", HYBRID), 160)
    assert ask(HYBRID, "--gpu", "H100")["tensor_parallel"] == 4
    recipe = ask(HYBRID, "--gpu", "H100", "--gpus", "1", status=1)
    assert (recipe["ids"], ways_out(recipe)) == (["gpu-memory"], ["--gpus 4"])


@pytest.mark.parametrize(
    ("config", "gpu", "words"),
    [
        (LLAMA_8B, "90", "does not tell the memory"),
        ({}, "L4", "has no model's config.json"),
        ({"architecture": "X", "dtype": "float16"}, "L4", "is a TensorRT-LLM checkpoint"),
        (LLAMA_8B | {"num_attention_heads": 0}, "L4", "num_attention_heads must be a positive"),
        (LLAMA_8B | {"hidden_size": "big"}, "L4", "hidden_size must be of type int"),
        (LLAMA_8B | {"max_position_embeddings": -1}, "L4", "must be a positive"),
        (MIXTRAL | {"num_local_experts": 10**400}, "L4", "is too large"),
        (LLAMA_8B | {"hidden_size": 4}, "L4", "head_size"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(config, gpu, words, tmp_path):
    model = write_config(tmp_path, config)
    assert words in tritongen("recipe", "--hf-model", model, "--gpu", gpu, status=2)


@pytest.mark.parametrize("runtime", ["engine", "pytorch"])
def test_its_render_and_stack_commands_run(ask, runtime, tmp_path, monkeypatch):
    config = SMOL | {"vocab_size": 512, "max_position_embeddings": 32768}
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "model")
    recipe = ask(
        config, "--gpu", "L4", "--gpus", "3", "--max-seq-len", "20000", "--runtime", runtime
    )
    built = {"vocab_size": 512, "mapping": {"world_size": 3, "tp_size": 3}}
    paged = {"use_paged_context_fmha": True}
    write_engine(tmp_path / "engines/model", "1.2.1", built, {"max_seq_len": 20000}, paged)
    tritongen(*command(recipe, "render")[1:])
    [deployed] = read_deployments(tmp_path / "model_repos/model")
    served = deployed.description
    assert (served.max_prompt_len, served.max_seq_len, served.world_size) == (19999, 20000, 3)
    tritongen(*command(recipe, "stack")[1:])


def test_whisper_without_engines_renders_for_the_pytorch_runtime(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ("--gpu", "L4", "--trtllm", "1.3.0rc25", "--format", "json")
    document = json.loads(tritongen("recipe", "--hf-model", find_model(WHISPER).folder, *flags))
    for name in ("render", "stack"):
        tritongen(*command(document["recipe"], name)[1:])


def test_it_imports_nothing_heavy_and_offers_every_quantisation(tmp_path):
    arguments = ["recipe", "--hf-model", write_config(tmp_path, LLAMA_8B), "--gpu", "L4"]
    python = [sys.executable, "-X", "importtime", "-m", "tritongen"]
    log = subprocess.run([*python, *arguments], capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert not imported & {"torch", "transformers", "huggingface_hub", "grpc"}
    assert tuple(QUANTIZATIONS) == _QUANTIZATIONS


@needs_shared
@pytest.mark.parametrize("model", sorted(SHARED.glob("samples/models/*/")), ids=lambda p: p.name)
def test_every_public_config_gets_an_answer(model):
    too_new = model.name.startswith("Qwen3.5")
    printed = tritongen("recipe", "--hf-model", model, "--gpu", "H200", status=int(too_new))
    assert ("[architecture-unsupported]" in printed) == too_new
    assert "pipeline parallel 1" in printed or too_new
    assert ("[quantization-unstated]" in printed) == model.name.endswith("FP8")
