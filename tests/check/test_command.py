import json
import os
from pathlib import Path

import pytest

from tests.check.repository import LLM, POST, add, clone, setting, swap, write_repository
from tests.check.support import found, quantised, results, run, write_checkpoint
from tests.support.engines import write_engine, write_whisper


@pytest.fixture
def faulty(tmp_path):
    return write_whisper(tmp_path / "whisper", decoder=quantised("FP8", "FP8"))


def test_a_finding_names_the_place_the_value_the_reason_and_the_fix(faulty):
    result = run(faulty)
    assert result.exit_code == 1
    assert result.stdout == (
        f"{faulty}/decoder/config.json: error [whisper-quantized-kv-cache]\n"
        "  kv_cache_quant_algo is FP8. Whisper engines built this way load, then crash on the "
        "first request.\n"
        "  fix: quantise again without KV cache quantisation; FP8 weights can stay.\n\n"
        f"{faulty}: 1 error (an engine of Whisper from TensorRT-LLM 0.19.0, for "
        "nvcr.io/nvidia/tritonserver:25.05-trtllm-python-py3)\n"
    )


def test_json_has_the_same_keys_for_findings_and_for_sound_paths(faulty, tmp_path):
    document = json.loads(run(faulty, write_engine(tmp_path / "llama"), "--format=json").stdout)
    assert (document["version"], document["ok"]) == (1, False)
    assert [(each["id"], each["status"], each["key"]) for each in document["results"]] == [
        ("whisper-quantized-kv-cache", "fail", "kv_cache_quant_algo"),
        ("checked", "pass", None),
    ]
    keys = {"id", "status", "message", "fix", "path", "line", "key"}
    assert all(each.keys() == keys for each in document["results"])


def test_a_warning_fails_only_with_strict(tmp_path):
    engine = write_engine(tmp_path, "1.2.0rc6")
    assert (run(engine).exit_code, run(engine, "--strict").exit_code) == (0, 1)
    assert run(engine, "--strict", "--allow", "engine-without-image").exit_code == 0


def test_an_allowed_error_is_counted_but_does_not_fail(faulty):
    allow = ("--allow", "whisper-quantized-kv-cache")
    result = run(faulty, *allow)
    assert (result.exit_code, "1 allowed finding" in result.stdout) == (0, True)
    assert [each["status"] for each in results(faulty, *allow)] == ["skip"]


def test_an_unreadable_path_hides_no_other_finding_and_cannot_be_allowed(faulty, tmp_path):
    arguments = (tmp_path / "absent", faulty, "--allow", "unreadable-input")
    assert found(*arguments) == ["unreadable-input", "whisper-quantized-kv-cache"]
    assert run(*arguments).exit_code == 2


def test_an_unreadable_encoder_hides_nothing_in_the_decoder(tmp_path):
    folder = write_whisper(tmp_path, decoder=quantised(None, "INT8"))
    (folder / "encoder" / "config.json").write_text("[]")
    assert found(folder) == ["unreadable-input", "whisper-quantized-kv-cache"]


def test_a_rank_file_that_may_not_be_read_hides_nothing_in_its_config(faulty, monkeypatch):
    def guarded_open(path, *arguments, plain=Path.open):
        if path == faulty / "decoder" / "rank0.engine":
            raise PermissionError(13, "Permission denied", str(path))
        return plain(path, *arguments)

    # Permission bits would not stop root, which containers run tests as.
    monkeypatch.setattr(Path, "open", guarded_open)
    assert found(faulty) == ["unreadable-input", "whisper-quantized-kv-cache"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--allow", "whisper-quantised-kv-cache"], "did you mean whisper-quantized-kv-cache?"),
        (["--gpu", "H1000"], "did you mean H100?"),
        (["--trtllm", "latest"], "is not a TensorRT-LLM version"),
        (["--build", "--max_seq_len 9"], "--build is for a checkpoint"),
        (["--build", "--output_dir 'open"], "check its quotes"),
        (["--build", "x" * 70000], "longer than the limit"),
        (["--engine", "."], "--engine is for a model repository"),
        (["--engine", "absent"], "is not a folder"),
    ],
)
def test_wrong_usage_exits_2_and_names_the_cause(options, complaint, faulty):
    result = run(faulty, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("config.json", b"[" * 100000, "nested too deeply"),
        ("config.json", b" " * 5 * 2**20, "larger than the limit"),
        ("config.json", b'{"architecture": 7, "dtype": "float16"}', "must be of type str"),
        ("config.pbtxt", b"#" * (2**20 + 1), "larger than the limit"),
        ("other.json", b'{"architecture": ', "not valid JSON"),
        ("rank0.engine", b"ftrt\0\0\1", "give its folder"),
        ("server.log", b"", "add 2>&1"),
        ("server.log.gz", b"\x1f\x8b\x08\0\0", "damaged gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_exits_2_and_names_the_cause(name, content, complaint, tmp_path):
    (tmp_path / name).write_bytes(content)
    result = run(tmp_path / name)
    assert result.exit_code == 2
    assert complaint in result.stdout


def test_a_config_file_stands_for_its_folder(faulty):
    assert found(faulty / "decoder" / "config.json") == ["whisper-quantized-kv-cache"]


def test_a_pair_of_checkpoints_is_not_taken_for_engines(tmp_path):
    write_checkpoint(tmp_path / "encoder", {"architecture": "WhisperEncoder"})
    whisper = {"architecture": "DecoderModel", "model_type": "whisper"}
    write_checkpoint(tmp_path / "decoder", whisper | quantised(None, "FP8"))
    assert found(tmp_path) == ["whisper-quantized-kv-cache"]


def test_a_folder_of_repositories_gets_a_pointer_to_one(tmp_path):
    write_repository(tmp_path / "llama")
    assert f"did you mean {tmp_path / 'llama'}?" in run(tmp_path).stdout


def test_a_log_is_read_from_a_pipe_that_has_a_name():
    reader, writer = os.pipe()
    os.write(writer, b"CUDA error: out of memory\n")
    os.close(writer)
    assert found(f"/dev/fd/{reader}") == ["log-out-of-memory"]
    os.close(reader)


def test_others_text_cannot_drive_the_terminal_or_forge_a_line(tmp_path):
    write_repository(tmp_path, setting(r"\033[2J\nx: no findings", "1"))
    lines = run(tmp_path).stdout.splitlines()
    assert r'"\x1b[2J\nx: no findings" is set' in lines[1]
    assert len(lines) == 5


def test_one_model_is_checked_without_its_neighbours(tmp_path, monkeypatch):
    write_repository(tmp_path, setting("max_beam_width", "0"), add(POST, "}"))
    assert found(tmp_path / "ensemble") == []
    assert found(tmp_path / LLM / "config.pbtxt") == ["parameter-refused"]
    monkeypatch.chdir(tmp_path / LLM / "1")
    assert found("..") == ["parameter-refused"]


def test_engine_goes_to_the_model_whose_path_has_its_name(tmp_path):
    edits = (setting("max_beam_width", "2"), setting("max_tokens_in_paged_kv_cache", "99999"))
    second = (clone(LLM, "second"), swap("second", "server/llama", "server/qwen"))
    root = write_repository(tmp_path / "models", *edits, *second)
    (finding,) = results(root, "--engine", write_engine(tmp_path / "qwen"))
    assert finding["path"] == str(root / "second" / "config.pbtxt")
    assert (
        "could be the engine of any" in run(root, "--engine", write_engine(tmp_path / "x")).stdout
    )
