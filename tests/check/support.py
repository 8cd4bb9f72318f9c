"""Running `tritongen check`, and the synthetic checkpoints that it is run on."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from click.testing import CliRunner
from safetensors.numpy import save_file

from tests.support.engines import engine_config
from tritongen.cli import main

KV_SCALE = "transformer.layers.0.attention.kv_cache_scaling_factor"


def run(*arguments, stdin=None):
    words = ["check", *map(str, arguments)]
    return CliRunner().invoke(main, words, input=stdin, catch_exceptions=False)


def results(*arguments, stdin=None):
    document = json.loads(run(*arguments, "--format", "json", stdin=stdin).stdout)
    return [result for result in document["results"] if result["status"] != "pass"]


def found(*arguments, stdin=None):
    """The ids of all findings, sorted. That of a warning ends in a question mark."""
    each = results(*arguments, stdin=stdin)
    return sorted(result["id"] + "?" * (result["status"] == "warn") for result in each)


@dataclass(frozen=True)
class Case:
    """A fault, and its nearest sound neighbour. Each writes a folder and returns the arguments."""

    name: str
    expected: str
    """As `found` gives them, between spaces."""
    faulty: Callable
    corrected: Callable


def quantised(weights=None, cache=None, **others):
    return {"quantization": {"quant_algo": weights, "kv_cache_quant_algo": cache, **others}}


def split(tp=1, pp=1):
    return {"mapping": {"world_size": tp * pp, "tp_size": tp, "pp_size": pp}}


def write_checkpoint(folder, model=None, tensors=None):
    config = engine_config(model=model)["pretrained_config"]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    weights = {"lm_head.weight": np.zeros((4, 4), np.float16), KV_SCALE: np.float32([0.5])}
    for rank in range(config["mapping"]["tp_size"] * config["mapping"]["pp_size"]):
        save_file(weights | (tensors or {}), folder / f"rank{rank}.safetensors")
    return folder


def write_safetensors(path, tensors):
    """From a dtype, a count of elements and bytes, or a count of bytes, for each name."""
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, count, data) in tensors.items():
        size = data if isinstance(data, int) else len(data)
        header[name] = {"dtype": dtype, "shape": [count], "data_offsets": [end, end := end + size]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for _, _, data in tensors.values():
            file.seek(data, os.SEEK_CUR) if isinstance(data, int) else file.write(data)
        file.truncate()
