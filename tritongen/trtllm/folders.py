"""Telling engines, checkpoints and Hugging Face models apart by what their folders hold."""

from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from tritongen.documents import read_json


class Kind(Enum):
    ENGINE = "an engine"
    ENCODER_DECODER = "a pair of encoder and decoder folders"
    LEGACY_ENGINE = "a legacy engine, from a per-model build.py"
    CHECKPOINT = "a TensorRT-LLM checkpoint"
    HUGGING_FACE = "a Hugging Face model"
    UNKNOWN = "not an engine"


def kind_of_config(config: Mapping[str, Any]) -> Kind:
    if "builder_config" in config:
        return Kind.LEGACY_ENGINE
    if "pretrained_config" in config or "build_config" in config:
        return Kind.ENGINE
    if "architecture" in config and "dtype" in config:
        return Kind.CHECKPOINT
    if "architectures" in config or "model_type" in config:
        return Kind.HUGGING_FACE
    return Kind.UNKNOWN


def kind_of(folder: Path) -> Kind:
    if (folder / "config.json").is_file():
        return kind_of_config(read_json(folder / "config.json"))
    if (folder / "encoder").is_dir() or (folder / "decoder").is_dir():
        return Kind.ENCODER_DECODER
    if (folder / "encoder_config.json").is_file():
        return Kind.LEGACY_ENGINE
    return Kind.UNKNOWN
