"""What the rehearsal makes of a repository's configs and engines, whoever wrote them."""

import json

import numpy as np
import pytest

from tests.support.engines import write_engine, write_whisper
from tests.support.tokenizers import write_model
from tests.support.triton import LLAMA, WHISPER, rendered
from tritongen.rehearsal.derivation import rehearsed_engines
from tritongen.runtime.engine.producer import Job

CLIP = Job([1] * 4, 100, encoder_input=np.zeros((3000, 80)))


@pytest.fixture
def add(tmp_path):
    """Writes an engine model by hand, and gives what is derived for it in the repository so far."""
    weights = str(write_model(tmp_path / "weights"))

    def add(name, extra="", engine=None, **parameters):
        folder, root = tmp_path / "repository" / name, tmp_path / "engines" / name
        if name == "whisper":
            write_whisper(root, "0.18.0", **engine or {})
            paths = {"gpt_model_path": root / "decoder", "encoder_model_path": root / "encoder"}
            parameters = {"cross_kv_cache_fraction": 0.5, **paths, **parameters}
        else:
            options = {"version": "0.18.0", **(engine or {})}
            parameters["gpt_model_path"] = write_engine(root, **options)
        lines = [f'name: "{name}"', 'backend: "tensorrtllm"', extra]
        for key, value in {"gpt_model_type": "inflight_fused_batching", **parameters}.items():
            lines.append(f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}')
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.pbtxt").write_text("\n".join(lines))
        return rehearsed_engines(folder.parent, weights)[name]

    return add


def refusal(rehearsed, job):
    assert rehearsed.load_errors == []
    try:
        rehearsed.limits.check_request(job)
    except Exception as error:
        return str(error)
    return ""


def test_the_decoders_budget_comes_from_its_build(add):
    rehearsed = add("whisper")
    assert (rehearsed.limits.max_input_len, rehearsed.limits.tokens_per_step) == (14, 8 * 14)
    assert rehearsed.contract.longest_prompt == 113
    assert refusal(rehearsed, CLIP) == ""
    narrow = {"decoder_build": {"max_input_len": 1, "max_beam_width": 4}}
    assert add("whisper", engine=narrow).limits.tokens_per_step == 8 * 4
    assert add("llama").limits.tokens_per_step is None


def test_max_utilization_with_an_encoder_refuses_every_request(add):
    rehearsed = add("whisper", batch_scheduler_policy="max_utilization")
    assert "max utilization" in refusal(rehearsed, CLIP)


def test_max_utilization_refuses_a_stream_that_could_not_start_again(add):
    engine = {"build": {"max_num_tokens": 100}, "plugins": {"use_paged_context_fmha": True}}
    evicting = {"engine": engine, "batch_scheduler_policy": "max_utilization"}
    rehearsed, long = add("llama", **evicting), Job([1] * 50, 52, streaming=True)
    assert "potentially greater than max input length" in refusal(rehearsed, long)
    assert refusal(rehearsed, Job([1] * 50, 51, streaming=True)) == ""
    assert refusal(rehearsed, Job([1] * 50, 52)) == ""
    assert refusal(add("llama", **evicting, enable_chunked_context="true"), long) == ""
    assert refusal(add("llama", engine=engine), long) == ""


def test_a_cache_that_cannot_hold_the_request_is_a_failure_and_no_hang(add):
    assert refusal(add("whisper", max_tokens_in_paged_kv_cache=1500), CLIP) == ""
    small = add("whisper", max_tokens_in_paged_kv_cache=1499)
    assert "1500 tokens of the cross-attention cache" in refusal(small, CLIP)
    text = add("llama", max_tokens_in_paged_kv_cache=64)
    assert refusal(text, Job([1] * 4, 60)) == ""
    assert "65 tokens of the KV cache" in refusal(text, Job([1] * 4, 61))
    window = add("llama", max_tokens_in_paged_kv_cache=64, max_attention_window_size=64)
    assert refusal(window, Job([1] * 4, 61)) == ""


def test_an_attention_window_with_beams_fails_the_load(add):
    options = {"engine": {"build": {"max_beam_width": 2}}, "max_attention_window_size": 64}
    assert add("llama", **options).load_errors == []
    assert len(add("llama", **options, max_beam_width=2).load_errors) == 1


def test_an_encoder_in_pipeline_stages_fails_the_load(add):
    stages = {"mapping": {"world_size": 2, "tp_size": 1, "pp_size": 2}}
    [error] = add("whisper", engine={"encoder": stages, "decoder": stages}).load_errors
    assert "ipeline" in error


def test_an_encoder_decoder_answers_nothing_in_orchestrator_mode(add):
    twice = add("whisper", "instance_group [{ count: 2 kind: KIND_CPU }]")
    assert "orchestrator mode" in refusal(twice, CLIP)
    assert refusal(add("llama"), Job([1], 1)) == ""
    assert "orchestrator mode" in refusal(add("whisper"), CLIP)


def test_a_rehearsal_only_repository_may_hold_whisper_beside_llama(tmp_path):
    rendered(tmp_path, LLAMA)
    rendered(tmp_path, WHISPER, name="whisper")
    assert refusal(rehearsed_engines(tmp_path, None)["tensorrt_llm_whisper"], CLIP) == ""


def test_an_engine_does_not_load_beside_a_pytorch_model(tmp_path, add):
    rendered(tmp_path / "repository", write_model(tmp_path / "model"), runtime="pytorch")
    [error] = add("llama").load_errors
    assert "MPI" in error


def test_a_pytorch_model_is_rehearsed_as_its_own_settings_say(tmp_path):
    repository = rendered(tmp_path / "repo", write_model(tmp_path / "model"), runtime="pytorch")
    assert rehearsed_engines(repository, None)["tensorrt_llm"].load_errors == []
    file = repository / "tensorrt_llm/1/settings.json"
    settings = json.loads(file.read_text())
    settings["LLM"]["model"] = "/other/weights"
    settings["Contract"]["adapters"] = {"sql": str(tmp_path / "gone")}
    file.write_text(json.dumps(settings))
    rehearsed = rehearsed_engines(repository, None)["tensorrt_llm"]
    assert rehearsed.weights == "/other/weights"
    assert "the adapter sql" in rehearsed.load_errors[0]


@pytest.mark.parametrize(
    ("dtype", "reason"),
    [("bfloat16", "same data type as base model"), ("float16", "plain weights")],
)
def test_lora_weights_must_be_declared_in_the_models_dtype(add, dtype, reason):
    declared = 'input [{ name: "lora_weights" data_type: TYPE_FP16 dims: [-1, -1] }]'
    rehearsed = add("llama", declared, {"model": {"dtype": dtype}})
    assert reason in rehearsed.contract.refused["lora_weights"]


def test_guides_need_both_parameters_and_the_file(tmp_path, add):
    def guided(backend, path):
        keys = {"guided_decoding_backend": backend, "xgrammar_tokenizer_info_path": path}
        return add("llama", engine={"version": "0.19.0"}, tokenizer_dir="", **keys)

    assert "guided_decoding_guide_type" in guided("xgrammar", "").contract.refused
    assert "not a file" in guided("xgrammar", "llama/info.json").load_errors[0]
    (tmp_path / "repository/llama/info.json").write_text("{}")
    rehearsed = guided("xgrammar", "llama/info.json")
    assert rehearsed.load_errors == []
    assert rehearsed.guide_vocabulary == str(tmp_path / "repository/llama/info.json")
    assert "guided_decoding_guide" not in rehearsed.contract.refused
    elsewhere = guided("xgrammar", "/on/the/server.json")
    assert (elsewhere.load_errors, elsewhere.guide_vocabulary) == ([], None)
