"""A PEFT folder with a LoRA adapter, read from its config and the header of its weights."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.documents import read_json
from tritongen.errors import InputError

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"

# The modules that the PyTorch runtime can adapt: TensorRT-LLM's names by Hugging Face's.
MODULES = {
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "qkv_proj": "attn_qkv",
    "o_proj": "attn_dense",
    "gate_proj": "mlp_h_to_4h",
    "up_proj": "mlp_gate",
    "gate_up_proj": "mlp_gate_up",
    "down_proj": "mlp_4h_to_h",
}

_MATRIX = re.compile(r".*\.([0-9]{1,6})\.\w+\.(\w+)\.lora_([AB])\.weight")
_MAX_HEADER_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Matrix:
    tensor: str
    layer: int
    module: str
    """Hugging Face's name."""
    reads_input: bool
    """True for A, which takes the module's input, and false for B, which gives its output."""
    rank: int
    width: int


@dataclass(frozen=True)
class Adapter:
    path: Path
    config: Mapping[str, Any]
    matrices: list[Matrix]
    other_tensors: list[str]
    """Those that are no LoRA matrix of one of `MODULES`."""


def read_adapter(folder: Path) -> Adapter:
    if not (folder / CONFIG).is_file():
        raise InputError(
            f"{folder} has no {CONFIG}", "give the folder that PEFT's save_pretrained wrote."
        )
    if not (folder / WEIGHTS).is_file():
        raise InputError(
            f"{folder} has no {WEIGHTS}",
            "save the adapter with save_pretrained(..., safe_serialization=True).",
        )
    matrices, others = [], []
    for tensor, shape in _shapes(folder / WEIGHTS).items():
        match = _MATRIX.fullmatch(tensor)
        if match and match[2] in MODULES and len(shape) == 2:
            rank, width = shape if match[3] == "A" else shape[::-1]
            matrices.append(Matrix(tensor, int(match[1]), match[2], match[3] == "A", rank, width))
        else:
            others.append(tensor)
    return Adapter(folder, read_json(folder / CONFIG), matrices, others)


def _shapes(path: Path) -> dict[str, list[int]]:
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, _MAX_HEADER_BYTES)))
        header.pop("__metadata__", None)
        end = max((entry["data_offsets"][1] for entry in header.values()), default=0)
        if 8 + length + end <= path.stat().st_size:
            return {name: [*map(int, entry["shape"])] for name, entry in header.items()}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise InputError(
        f"{path} is no whole safetensors file", "copy it again, or run `git lfs pull`."
    )
