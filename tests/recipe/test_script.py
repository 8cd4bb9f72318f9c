"""The script, run over programs that only record their arguments."""

import os
import shutil
import subprocess

import pytest

from tests.support.cli import tritongen
from tests.support.models import LLAMA_8B, LLAMA_70B, write_config
from tritongen.hub import HubModel

IMAGE = "nvcr.io/nvidia/tritonserver:26.07-trtllm-python-py3"
ANSWERS = {
    "docker": 'echo "$DOCKER_INFO"',
    "nvidia-smi": "case $1 in *memory*) echo $GPU_MIB;; *) printf '%s\\n' $DRIVERS;; esac",
    "df": "printf 'Filesystem\\n/dev/a 0 0 %s 0%% /\\n' $((FREE_GIB * 1048576))",
    **dict.fromkeys(("git", "hf", "tritongen"), ":"),
}
MACHINE = {"DRIVERS": "590.44.01 590.44.01", "FREE_GIB": "900", "GPU_MIB": "81559", "FAILING": "-"}


@pytest.fixture
def run(tmp_path):
    programs, log = tmp_path / "bin", tmp_path / "calls"
    programs.mkdir()
    for name, answer in ANSWERS.items():
        record = f'printf "%s\\0" {name} "$@" >> {log}'
        fail = f'case "{name} $*" in $FAILING) exit 1;; esac'
        (programs / name).write_text(f"#!/bin/sh\n{record}\n{fail}\n{answer}\n")
        (programs / name).chmod(0o755)

    def run(model, flags="", **machine):
        script = tmp_path / "recipe.sh"
        tritongen("recipe", "--hf-model", model, "--gpu", "H100", *flags.split(), "-o", script)
        log.write_text("")
        environment = {"PATH": f"{programs}:{os.environ['PATH']}"} | MACHINE | machine
        done = subprocess.run(
            [script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, log.read_text().split("\0"), done.stderr

    return run


@pytest.fixture
def on_the_hub(tmp_path, monkeypatch):
    model = HubModel("org/llama", "0" * 40, write_config(tmp_path / "cache", LLAMA_70B))
    monkeypatch.setattr("tritongen.hub.find_model", lambda *_: model)
    return model.source


def test_it_keeps_a_path_as_text_and_stops_at_the_first_failure(run, tmp_path):
    model = write_config(tmp_path / "-a, 'b' \"$(touch ran)\" `x` \u201cc\u201d\n\\", LLAMA_8B)
    status, words, _ = run(model, "--runtime engine")
    assert (status, words.count(str(model)), words[-2]) == (0, 4, "3600")
    assert not (tmp_path / "ran").exists()
    status, words, _ = run(model, "--runtime engine", FAILING="*convert_checkpoint*")
    assert (status, "build" in words, "stack" in words) == (1, False, False)


@pytest.mark.parametrize(
    ("check", "machine"),
    [
        ("docker", {"FAILING": "docker info*"}),
        ("docker", {"FAILING": "docker compose version*"}),
        ("docker", {"DOCKER_INFO": "2.21.0"}),
        ("docker", {"FAILING": "docker run*"}),
        ("driver", {"FAILING": "nvidia-smi*"}),
        ("driver", {"DRIVERS": "550.54.15 550.54.15"}),
        ("gpus", {"DRIVERS": "590.44.01"}),
        ("gpus", {"GPU_MIB": "40960"}),
        ("disk", {"FREE_GIB": "125"}),
        ("disk", {"FREE_GIB": "150", "FAILING": "docker image*"}),
        ("token", {"FAILING": "hf*"}),
        ("model", {"FAILING": "*--dry-run*"}),
    ],
)
def test_what_is_missing_stops_it_before_the_download(run, on_the_hub, check, machine):
    status, words, errors = run(on_the_hub, **machine)
    assert (status, errors.startswith(f"error [{check}]"), "--exclude" in words) == (1, True, False)


@pytest.mark.parametrize(
    "machine", [{"FREE_GIB": "150"}, {"DRIVERS": "570.1 570.1", "TRITONGEN_SKIP": "disk driver"}]
)
def test_a_machine_that_will_do_reaches_the_smoke_test(run, on_the_hub, machine):
    status, words, _ = run(on_the_hub, **machine)
    assert (status, words[-6], IMAGE in words) == (0, "smoke", True)


def test_an_image_that_nvidia_lacks_must_be_there_already(run, on_the_hub):
    status, _, errors = run(on_the_hub, "--trtllm 1.3.0rc29", FAILING="docker image*")
    assert (status, "tag it tritonserver-trtllm:1.3.0rc29" in errors) == (1, True)


@pytest.mark.parametrize(
    ("info", "user"),
    [("[name=seccomp]", f"{os.getuid()}:{os.getgid()}"), ("[name=rootless]", "0:0")],
)
def test_what_the_image_writes_belongs_to_the_user(run, on_the_hub, info, user):
    words = run(on_the_hub, "--runtime engine", DOCKER_INFO=info)[1]
    assert [words[i + 1] for i, word in enumerate(words) if word == "--user"] == [user] * 3


def test_it_runs_again_over_the_converters_that_it_fetched(run, on_the_hub, tmp_path):
    assert "clone" in run(on_the_hub, "--trtllm 0.14.0")[1]
    (tmp_path / "TensorRT-LLM-v0.14.0").mkdir()
    status, words, _ = run(on_the_hub, "--trtllm 0.14.0")
    assert (status, "clone" in words) == (0, False)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_shellcheck_passes_it(run, on_the_hub, tmp_path):
    run(on_the_hub, "--runtime pytorch --quantization fp8")
    assert subprocess.run(["shellcheck", tmp_path / "recipe.sh"]).returncode == 0


def test_another_file_is_not_overwritten(tmp_path):
    model = write_config(tmp_path, LLAMA_8B)
    flags = ("--hf-model", model, "--gpu", "L4", "-o", model / "config.json")
    assert "is no recipe" in tritongen("recipe", *flags, status=2)
