"""`trtllm-build` and `nvidia-smi` are recording executables here: neither runs without a GPU."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.check.support import quantised, write_checkpoint
from tests.support.engines import write_engine
from tritongen.trtllm.releases import installed

pytestmark = pytest.mark.skipif(installed() is not None, reason="the real trtllm-build would run")


@dataclass(frozen=True)
class Machine:
    folder: Path

    def install(self, script="", version="0.14.0", gpu="NVIDIA L4, 8.9, 23034"):
        """The builder records its arguments, and then runs `script`."""
        info = self.folder / f"tensorrt_llm-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: tensorrt_llm\nVersion: {version}\n")
        record = "open('arguments', 'w').write(json.dumps(sys.argv[1:]))"
        programs = {
            "trtllm-build": f"import json, os, shutil, sys, time\n{record}\n{script}",
            "nvidia-smi": f"print({gpu!r})",
        }
        for name, source in programs.items():
            (self.folder / name).write_text(f"#!{sys.executable} -S\n{source}\n")
            (self.folder / name).chmod(0o755)

    def start(self, *words):
        paths = {"PATH": str(self.folder), "PYTHONPATH": str(self.folder)}
        return subprocess.Popen(
            [sys.executable, "-m", "tritongen", "build", *words],
            cwd=self.folder,
            env={**os.environ, **paths},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def build(self, *words):
        process = self.start(*words)
        output, report = process.communicate(timeout=60)
        return process.returncode, output, report

    @property
    def arguments(self):
        path = self.folder / "arguments"
        return json.loads(path.read_text()) if path.exists() else None


@pytest.fixture
def machine(tmp_path):
    write_checkpoint(tmp_path / "my checkpoint", quantised("FP8"))
    write_engine(tmp_path / "made", "0.14.0")
    return Machine(tmp_path)


FLAGS = ["--checkpoint_dir", "my checkpoint", "--output_dir=out", "--max_bat", "8"]
SUCCEED = "print('building'); print('slowly', file=sys.stderr); shutil.copytree('made', 'out')"
FAULT_4 = [*FLAGS, "--use_fp8_context_fmha", "enable"]


def test_flags_go_in_unchanged_output_comes_back_and_the_engine_is_checked(machine):
    machine.install(SUCCEED)
    status, output, report = machine.build("--", *FLAGS)
    assert (status, output, machine.arguments) == (0, "building\n", FLAGS)
    assert report.splitlines() == [
        "my checkpoint: no findings (a checkpoint and its flags, for TensorRT-LLM 0.14.0)",
        "slowly",
        "out: no findings (an engine of LlamaForCausalLM from TensorRT-LLM 0.14.0, for "
        "nvcr.io/nvidia/tritonserver:24.10-trtllm-python-py3)",
    ]


def test_an_error_for_the_installed_release_stops_the_build_until_it_is_allowed(machine):
    machine.install(SUCCEED)
    status, _, report = machine.build("--", *FAULT_4)
    assert (status, machine.arguments, "[fp8-fmha-kv-cache]" in report) == (1, None, True)
    status, _, _ = machine.build("--allow", "fp8-fmha-kv-cache", "--", *FAULT_4)
    assert (status, machine.arguments) == (0, FAULT_4)


def test_the_two_hyphens_before_the_flags_may_be_forgotten(machine):
    machine.install(SUCCEED)
    assert (machine.build(*FLAGS)[0], machine.arguments) == (0, FLAGS)


def test_the_machines_gpu_is_held_against_the_checkpoint(machine):
    machine.install(gpu="NVIDIA A100-SXM4-40GB, 8.0, 40960")
    status, _, report = machine.build("--", *FLAGS)
    assert (status, machine.arguments, "[gpu-unsupported]" in report) == (1, None, True)


def test_a_gpu_that_cannot_be_told_is_said_and_does_not_stop_the_build(machine):
    machine.install(SUCCEED, gpu="No devices were found")
    status, _, report = machine.build("--", *FLAGS)
    assert (status, "names no GPU" in report) == (0, True)


def test_a_failure_is_explained_and_its_status_passed_on(machine):
    machine.install(
        "print('x' * 10**6); print('CUDA: out of memory', file=sys.stderr); sys.exit(7)"
    )
    status, output, report = machine.build("--", *FLAGS)
    assert (status, len(output), "error [log-out-of-memory]" in report) == (7, 10**6 + 1, True)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("", "holds no config.json"),
        (f"{SUCCEED}; open('out/rank0.engine', 'w')", "[rank-file-missing]"),
    ],
)
def test_a_success_that_leaves_no_sound_engine_is_a_fault(script, complaint, machine):
    machine.install(script)
    status, _, report = machine.build("--", *FLAGS)
    assert (status, complaint in report) == (1, True)


@pytest.mark.parametrize("words", [["--help"], [*FLAGS, "--dry_run"]])
def test_a_run_that_builds_nothing_needs_no_engine(words, machine):
    machine.install()
    assert (machine.build("--", *words)[0], machine.arguments) == (0, words)


def test_progress_arrives_live_and_a_stop_signal_ends_the_builder(machine):
    machine.install("print('started'); time.sleep(30)")
    process = machine.start("--", *FLAGS)
    assert process.stdout.readline() == "started\n"
    process.terminate()
    process.communicate(timeout=20)
    assert process.returncode == 128 + 15


def test_without_tensorrt_llm_it_advises_the_serving_image(machine):
    status, _, report = machine.build("--", *FLAGS)
    assert (status, "trtllm-python-py3" in report, "pip install" in report) == (2, True, False)
