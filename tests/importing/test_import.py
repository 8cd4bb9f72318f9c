import json

import pytest

from tests.importing.old import OUTPUTS, Move, write_config
from tests.support.cli import tritongen
from tests.support.engines import write_engine, write_whisper
from tests.support.tokenizers import SMALL_VOCABULARY
from tests.support.triton import WHISPER
from tritongen.check.against.defaults import defaults_of
from tritongen.check.against.pipelines import read_repository
from tritongen.formats.spec import read_spec
from tritongen.importing import edits
from tritongen.runtime.settings import read_section
from tritongen.triton.engine_models import read_configs
from tritongen.triton.pbtxt import parameters


@pytest.fixture
def move(tmp_path):
    return Move(tmp_path).write_all()


def statuses(report, model="tensorrt_llm"):
    return {each["key"]: each["status"] for each in report["settings"] if each["model"] == model}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_spec_renders_a_repository_that_behaves_as_the_old_one(move):
    move.write_engine_model(
        "tensorrt_llm",
        "dynamic_batching { max_queue_delay_microseconds: 70 "
        "default_queue_policy { max_queue_size: 12 } }",
        decoupled="false",
        exclude_input_in_output="${exclude_input_in_output}",
        max_tokens_in_paged_kv_cache="4096 tokens",
    )
    move.write_steps(add="False", skip="no")
    move.write_bls("tensorrt_llm_bls", "instance_group { count: 3 }", decoupled="false", batch=4)
    further = ["output_ids INT32 -1,-1", "kv_cache_reused_blocks INT32 1"]
    move.write_ensemble(outputs=[*OUTPUTS, *further], batch=2)
    before = snapshot(move.old)
    assert "could break a client: 0" in move.run()
    assert snapshot(move.old) == before

    tritongen("render", move.spec)
    configs = read_configs(move.new)
    engine, values = configs["tensorrt_llm"], parameters(configs["tensorrt_llm"])
    assert not engine.model_transaction_policy.decoupled
    assert engine.dynamic_batching.max_queue_delay_microseconds == 70
    assert engine.dynamic_batching.default_queue_policy.max_queue_size == 12
    assert (engine.max_batch_size, configs["tensorrt_llm_bls"].instance_group[0].count) == (4, 3)
    assert values["gpt_model_path"] == str(move.engine)
    assert values["exclude_input_in_output"] == "false"
    assert values["max_tokens_in_paged_kv_cache"] == "4096"
    # So nothing depends on the folder in which the old launcher starts Triton.
    assert values["xgrammar_tokenizer_info_path"] == values["guided_decoding_backend"] == ""
    text = read_section(move.new / "preprocessing" / "1", "TextSettings")
    assert text["prefix_ids"] == []
    assert not (text["skips_special_tokens"] or text["samples_on_temperature"])
    tritongen("check", move.new, "--against", move.old)


def test_every_setting_has_a_status(move):
    move.write_engine_model(
        "tensorrt_llm",
        "response_cache { enable: true }",
        "instance_group { count: ${count} }",
        batch_scheduler_policy="fastest",
        enable_trt_overlap="true",
        max_kv_cache_length="512",
        my_own="1",
        sink_token_length="${sink_token_length}",
    )
    move.write_bls(accumulate_tokens="True")
    report = move.report()
    assert statuses(report) == {
        "name": "kept",
        "backend": "not needed",
        "max_batch_size": "translated",
        "model_transaction_policy.decoupled": "kept",
        "response_cache.enable": "dropped",
        "instance_group": "not needed",
        "count": "not needed",
        "batch_scheduler_policy": "dropped",
        "enable_trt_overlap": "not needed",
        "gpt_model_path": "translated",
        "gpt_model_type": "kept",
        "max_kv_cache_length": "translated",
        "my_own": "dropped",
        "sink_token_length": "not needed",
        "exclude_input_in_output": "kept",
        "normalize_log_probs": "kept",
        "sample_on_temperature": "kept",
        "max_beam_width": "kept",
        "guided_decoding_backend": "kept",
    }
    assert statuses(report, "tensorrt_llm_bls")["accumulate_tokens"] == "dropped"
    assert all(each["reason"] for each in report["settings"] if each["status"] != "kept")
    assert move.entry.set["max_attention_window_size"] == "512"


@pytest.mark.parametrize(
    ("mark", "written", "adds", "skips"),
    [
        ("DECODER_QUERY STRING 1", None, True, True),
        ("DECODER_QUERY STRING 1", "${unfilled}", True, True),
        ("DECODER_QUERY STRING 1", "N", False, False),
        ("REQUEST_OUTPUT_LEN INT32 -1", None, False, True),
        ("REQUEST_OUTPUT_LEN INT32 -1", "${unfilled}", False, False),
        ("REQUEST_OUTPUT_LEN INT32 -1", "Yes", True, True),
        ("REQUEST_OUTPUT_LEN UINT32 -1", None, True, False),
    ],
)
def test_special_tokens_are_read_as_templates_of_that_age_did(move, mark, written, adds, skips):
    move.write_steps(marks=[mark], add=written, skip=written)
    values = defaults_of(read_repository(move.old).pipelines[0])
    assert (values["add_special_tokens"], values["skip_special_tokens"]) == (adds, skips)


def test_on_pytorch_settings_go_to_their_counterparts(move):
    (move.model / "model.safetensors").touch()
    move.write_engine_model(
        "tensorrt_llm",
        "instance_group { count: 2 }",
        gpt_model_path="/elsewhere",
        batch_scheduler_policy="max_utilization",
        enable_chunked_context="true",
        gpu_device_ids="1",
    )
    found = statuses(move.report("--runtime", "pytorch"))
    assert found["batch_scheduler_policy"] == "translated"
    assert found["gpu_device_ids"] == found["instance_group.count"] == "dropped"
    tritongen("render", move.spec)
    arguments = read_section(move.new / "tensorrt_llm" / "1", "LLM")
    assert arguments["scheduler_config"] == {"capacity_scheduler_policy": "MAX_UTILIZATION"}
    assert arguments["enable_chunked_prefill"] and arguments["disable_overlap_scheduler"]


def test_clients_keep_their_names_and_other_models_are_listed(tmp_path):
    move = Move(tmp_path)
    move.write_engine_model("llm")
    move.write_steps(("encode", "decode"))
    move.write_ensemble("chat", ("encode", "llm", "decode", "guard"))
    move.write_bls("chat_bls", tensorrt_llm_model_name="llm")
    write_config(move.old / "guard", 'backend: "python"')
    write_config(move.old / "router", 'backend: "python"', target="llm")
    (move.old / "embedder" / "1").mkdir(parents=True)
    others = move.report()["other_models"]
    assert move.entry.model_names == {
        "ensemble": "chat",
        "preprocessing": "encode",
        "engine": "llm",
        "postprocessing": "decode",
        "bls": "chat_bls",
    }
    assert list(others) == ["embedder", "guard", "router"]
    assert f"cp -r {move.old / 'embedder'} {move.new}" in others["embedder"]
    assert "the new one does not" in others["guard"]
    assert "the tensors of llm change" in others["router"]


def test_each_of_several_engines_gets_its_own_model(tmp_path):
    move = Move(tmp_path)
    move.write_engine_model("small")
    move.write_engine_model("large", gpt_model_type="fast")
    write_config(move.old / "ensemble_small", 'backend: "python"')
    assert "could be for any of large, small" in move.run("--hf-model", move.model, status=2)
    move.run("--hf-model", f"small={move.model}", "--hf-model", f"large={move.model}")
    entries = read_spec(move.spec).deployments
    assert entries["small"].model_names == {"engine": "small", "ensemble": "ensemble_small_new"}
    assert ["gpt_model_type" in entry.set for entry in entries.values()] == [False, True]
    assert entries["small"].output == entries["large"].output


def test_it_asks_only_for_what_it_cannot_reach(move):
    move.write_engine_model(gpt_model_path="/server/models/tensorrt_llm/1")
    asked = move.run(status=2)
    assert "--engine DIR" in asked and "--hf-model" not in asked
    assert "has no weights at" in move.run("--runtime", "pytorch", status=2)
    assert not move.spec.exists()

    inside = write_engine(move.old / "tensorrt_llm" / "1", "0.16.0", SMALL_VOCABULARY)
    (inside / "rank0.engine").unlink()  # Its config.json is enough.
    report = move.report()
    assert report["deployments"]["old"]["old release"] == "0.16.0 (the engine's)"
    assert "The engine stays in the old repository" in report["notes"][0]
    assert move.entry.engine == "./old/tensorrt_llm/1"
    assert move.entry.engine_path == "/server/models/tensorrt_llm/1"


def test_nvidias_whisper_pair_is_one_deployment(tmp_path):
    move, engines = Move(tmp_path), write_whisper(tmp_path / "whisper")
    halves = {"gpt_model_path": engines / "decoder", "encoder_model_path": engines / "encoder"}
    move.write_engine_model(decoupled="false", **{key: str(path) for key, path in halves.items()})
    audio = {"inputs": ["WAV FP32 -1 required"], "outputs": ["TRANSCRIPTS STRING 1"]}
    move.write_bls("asr", decoupled="false", n_mels="80", **audio)
    assert "no config names the tokenizer" in move.run(status=2)
    assert move.report("--hf-model", WHISPER)["findings"] == []
    assert (move.entry.engine_path, move.entry.model_names) == (str(engines), {"bls": "asr"})


def test_edited_code_is_named_and_never_run(move, monkeypatch):
    stock = "import json\n\nclass TritonPythonModel: ...\n"
    monkeypatch.setattr(edits, "stock_digests", lambda: {edits.digest(stock)})
    resaved = "\ufeff# A licence.\r\n" + stock.replace("\n", "  \r\n")
    (move.old / "postprocessing/1/model.py").write_bytes(resaved.encode())
    edited = move.old / "preprocessing/1/model.py"
    edited.write_text(f"{stock}open({str(move.root / 'ran')!r}, 'w')\n")
    assert move.report()["edited_files"] == [str(edited)]
    assert not (move.root / "ran").exists()


def test_the_old_configs_text_stays_text(move):
    odd = '/opt/a: [b] # "c"\nhooks: x.py\x1b[31m'
    move.write_engine_model(executor_worker_path=odd, **{"key\nwrote": "\x1b[2J"})
    printed = move.run()
    assert (move.entry.set["executor_worker_path"], move.entry.hooks) == (odd, None)
    assert "\x1b" not in printed and "\nhooks" not in printed and printed.count("\nwrote") == 1


def test_a_spec_that_cannot_render_is_written_with_the_reason(move):
    config = json.loads((move.engine / "config.json").read_text())
    config["build_config"]["plugin_config"]["remove_input_padding"] = False
    (move.engine / "config.json").write_text(json.dumps(config))
    printed = move.run(status=1)
    assert "does not render yet" in printed and "engine-without-inflight-batching" in printed
    assert move.entry.engine == "./engine"


def test_nothing_of_the_users_is_overwritten(move):
    move.spec.write_text("mine")
    assert "exists" in tritongen("import", move.old, "-o", move.spec, status=2)
    assert move.spec.read_text() == "mine"
    inside = tritongen("import", move.old, "-o", move.old / "spec.yaml", status=2)
    assert "would render into the old repository" in inside


def test_what_cannot_be_imported_is_refused_with_the_cause(move):
    assert f"did you mean {move.old}?" in tritongen("import", move.root, status=2)
    write_config(move.root / "plain" / "model", 'backend: "python"')
    assert "runs a TensorRT-LLM engine" in tritongen("import", move.root / "plain", status=2)
    move.write_bls("tensorrt_llm_bls", "max_batch: 1")
    assert "tensorrt_llm_bls/config.pbtxt:3: This does not parse" in move.run(status=2)
    (move.old / "ensemble/config.pbtxt").write_bytes(b"# A licence.\rmax_batch_size: 1\r")
    assert "lone carriage return" in move.run(status=2)
