import os
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

from tests.check.cases.qserve import DEEP, FAULT_5, write_qserve
from tests.check.support import (
    KV_SCALE,
    found,
    quantised,
    results,
    run,
    split,
    write_checkpoint,
    write_safetensors,
)
from tritongen.trtllm.build_command import split_command
from tritongen.trtllm.gpus import find_gpu
from tritongen.trtllm.scales import Scale, read_scales


@pytest.mark.parametrize(
    "pasted",
    [
        "--gemm_plugin auto --max_seq_len 9",
        "trtllm-build --gemm_plugin auto \\\n    --max_seq_len 9\n",
        "$ CUDA_VISIBLE_DEVICES=0 /usr/bin/trtllm-build \\ \r\n --gemm_plugin auto --max_seq_len 9",
        "# it's the build\ntrtllm-build --gemm_plugin 'auto' \\ --max_seq_len 9 2>&1 | tee log",
        "trtllm-build \u2014gemm_plugin\xa0\u201cauto\u201d --max_seq_len 9; echo done",
        "cd /work\ntrtllm-build\n  --gemm_plugin auto\n  --max_seq_len 9\npython run.py --top_k 1",
    ],
)
def test_a_pasted_command_gives_the_same_flags(pasted):
    assert split_command(pasted) == ["--gemm_plugin", "auto", "--max_seq_len", "9"]


def test_a_blank_to_fill_in_does_not_hide_the_flags_after_it(tmp_path):
    command = "--output_dir <engine dir> --workers $(nproc) --max_output_len 9"
    assert found(write_checkpoint(tmp_path), "--build", command) == ["build-flag-removed"]


def test_the_flags_can_name_the_checkpoint(tmp_path):
    write_checkpoint(tmp_path, quantised("FP8"))
    command = f"trtllm-build --checkpoint_dir {tmp_path} --use_fp8_context_fmha enable"
    assert found("--build", command, "--trtllm", "0.13.0") == ["fp8-fmha-kv-cache"]


def test_a_model_config_needs_no_weights(tmp_path):
    (write_checkpoint(tmp_path) / "rank0.safetensors").unlink()
    assert found("--build", f"--model_config {tmp_path / 'config.json'}") == []


def test_flags_and_scales_are_checked_although_one_rank_is_unreadable(tmp_path):
    write_checkpoint(tmp_path, split(tp=3), {KV_SCALE: np.float32([np.inf])})
    (tmp_path / "rank0.safetensors").write_bytes(b"\2" + bytes(7) + b"[]")
    assert found(tmp_path, "--build", "--tp_size 3") == [
        "build-flag-removed",
        "scale-not-finite",
        "scale-not-finite",
        "unreadable-input",
    ]


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        ("F64", "float64"),
        ("F32", "float32"),
        ("F16", "float16"),
        ("BF16", "bfloat16"),
        ("F8_E4M3", "float8_e4m3fn"),
        ("F8_E5M2", "float8_e5m2"),
    ],
)
def test_scales_of_every_float_type_are_counted_as_torch_counts_them(dtype, name, tmp_path):
    torch = pytest.importorskip("torch", reason="torch is the reference")
    data = np.random.default_rng(0).bytes(2**17) + bytes(8)
    values = torch.frombuffer(bytearray(data), dtype=getattr(torch, name)).double()
    write_safetensors(tmp_path / "file", {KV_SCALE: (dtype, len(values), data)})
    finite = values.isfinite()
    counts = int((~finite).sum()), int((values[finite] <= 0).sum())
    assert read_scales(tmp_path / "file") == [Scale(KV_SCALE, len(values), *counts)]
    assert all(counts)


def test_neither_the_weights_nor_a_whole_scale_tensor_are_loaded(tmp_path):
    tensors = {"fc.weight": ("F16", 2**31, 2**32), "fc.per_channel_scale": ("F16", 2**25, 2**26)}
    write_safetensors(tmp_path / "file", tensors)
    tracemalloc.start()
    (scale,) = read_scales(tmp_path / "file")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (scale.not_positive, peak < 2**25) == (2**25, True)


@pytest.mark.parametrize(
    ("name", "sm", "gigabytes"),
    [
        ("NVIDIA H100 80GB HBM3", 90, 80),
        ("NVIDIA H100 NVL", 90, 94),
        ("A100-SXM4-40GB", 80, 40),
        *((name, 80, 40) for name in ("A100 (40GB)", "A100-40", "A100:40GiB", "40 GB A100")),
        ("NVIDIA A10-4Q", 86, 4),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", 89, 16),
        ("H100:8", 90, 80),
        ("NVIDIA GH200 480GB", 90, 96),
        ("B200-180GB", 100, 192),
        ("NVIDIA H100 80GB HBM3 MIG 3g.40gb", 90, 40),
        ("8.6 24GB", 86, 24),
        ("GH200 144G HBM3e", 90, 144),
        ("a10g", 86, 24),
        ("L40S", 89, 48),
        ("NVIDIA GeForce RTX 4090", 89, 24),
        ("sm_90a", 90, None),
        ("8.9", 89, None),
        ("120", 120, None),
    ],
)
def test_a_gpu_is_known_by_the_names_that_people_and_nvidia_smi_use(name, sm, gigabytes):
    gpu = find_gpu(name)
    assert (gpu.sm, gpu.memory) == (sm, gigabytes and gigabytes * 2**30)


def test_qserve_reports_the_convention_and_the_first_layer_in_the_models_order(tmp_path):
    write_qserve(tmp_path, DEEP)
    assert "with DeepCompressor's zero points" in run(tmp_path).stdout
    assert results(tmp_path, "--trtllm", FAULT_5)[1]["key"] == "model.layers.0.self_attn.q_proj"
    write_qserve(tmp_path, "lmquant", spoiled=2)
    (finding,) = results(tmp_path, "--trtllm", "0.15.0")
    assert finding["message"].startswith("model.layers.2.self_attn.q_proj is the first layer")
    assert "stage 2 gives 0 to 18" in finding["message"]


def test_a_qserve_pickle_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_qserve(tmp_path, DEEP)
    sys.modules["torch"].save({"x": Payload()}, tmp_path / "scale.pt", pickle_module=pickle)
    assert "does not load as plain tensors" in run(tmp_path).stdout
    assert not (tmp_path / "ran").exists()


def test_qserve_without_torch_says_how_to_get_it(tmp_path, monkeypatch):
    for name in ("model.pt", "scale.pt"):
        (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, "torch", None)
    result = run(tmp_path)
    assert (result.exit_code, "pip install torch" in result.stdout) == (2, True)
