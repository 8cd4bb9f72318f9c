"""Parsing `config.pbtxt` with Triton's own protobuf schema."""

import functools
import importlib.util
import re
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

# The message class is generated when the schema is imported, so it has no static type.
ModelConfig = Any

MAX_BYTES = 2**20


class ConfigSyntaxError(ValueError):
    def __init__(self, reason: str, line: int | None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line


@functools.cache
def schema() -> ModuleType:
    """`tritonclient.grpc.model_config_pb2`, without its package's slow import of gRPC and NumPy."""
    package = importlib.util.find_spec("tritonclient")
    assert package and package.submodule_search_locations
    source = Path(package.submodule_search_locations[0], "grpc", "model_config_pb2.py")
    spec = importlib.util.spec_from_file_location("model_config_pb2", source)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parse(text: str) -> ModelConfig:
    from google.protobuf import text_format

    try:
        return text_format.Parse(text, schema().ModelConfig())
    except text_format.ParseError as error:
        reason = re.sub(r"^\d+:\d+ : ", "", str(error))
        raise ConfigSyntaxError(reason, error.GetLine()) from error


def parameters(config: ModelConfig) -> dict[str, str]:
    return {key: value.string_value for key, value in config.parameters.items()}


def instance_count(config: ModelConfig) -> int:
    return sum(max(group.count, 1) for group in config.instance_group) or 1


def with_parameter(data: bytes, key: str, value: str) -> bytes | None:
    """The config with this one value changed, whatever its layout. None where that cannot be."""
    with suppress(ValueError):
        wanted = parse(data.decode())
        old = parameters(wanted).get(key, "").encode()
        wanted.parameters[key].string_value = value
        for found in re.finditer(re.escape(old), data) if old else ():
            edited = data[: found.start()] + value.encode() + data[found.end() :]
            with suppress(ConfigSyntaxError):
                if parse(edited.decode()) == wanted:
                    return edited
    return None
