"""People's text, JSON and YAML files: read however an editor saved them, and written whole."""

import io
import json
import os
import re
from pathlib import Path
from typing import Any

from tritongen.errors import InputError

MAX_BYTES = 4 * 2**20
LFS_POINTER = b"version https://git-lfs"

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*(?:.*?\*/|.*)', re.DOTALL)


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 2**20:g} MiB for this file")
    if data.startswith(LFS_POINTER):
        raise InputError(f"{path} is a Git LFS pointer, not the file", "run `git lfs pull`.")
    return data


def write_bytes(path: Path, content: bytes) -> None:
    """Whole or not at all, so that a full disk does not cost the previous file."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # Such as /dev/stdout.
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def encoding_of(start: bytes) -> str:
    """UTF-8, unless the first bytes are those of UTF-16 or of a byte order mark."""
    return json.detect_encoding(start)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """With any line ending."""
    data = read_bytes(path, limit)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding_of(data)).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text", "save the file as UTF-8.") from error


def read_json(path: Path, limit: int = MAX_BYTES) -> dict[str, Any]:
    """A JSON object. Comments are allowed, since TensorRT-LLM's own parser allows them."""
    text = read_text(path, limit)
    try:
        try:
            document = json.loads(text)
        except json.JSONDecodeError:
            document = json.loads(_STRING_OR_COMMENT.sub(_blank_comment, text))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold a JSON object, not {type(document).__name__}")
    return document


def _blank_comment(match: re.Match[str]) -> str:
    return match[1] or "\n" * match[0].count("\n")


def read_yaml(path: Path) -> Any:
    """One YAML document, whose scalars stay as they were typed: `0.20`, `no` and `null` are text.

    A repeated key is an error, where PyYAML would keep the last value.
    """
    import yaml

    class Loader(yaml.BaseLoader):
        flatten_mapping = yaml.SafeLoader.flatten_mapping

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            self.flatten_mapping(node)  # type: ignore[misc]
            return super().construct_mapping(node, deep)

    Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), "<")
    text = read_text(path)
    try:
        loader = Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        if _expanded_size(path, root, {}) > MAX_BYTES:
            raise InputError(f"{path}: its aliases expand past the limit of {MAX_BYTES >> 20} MiB")
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "replace its no-break spaces (U+00A0) with plain ones." if "\xa0" in text else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}", fix) from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from error
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


def _expanded_size(path: Path, node: Any, sizes: dict[int, int]) -> int:
    """In characters, were each alias written out. Refuses repeated keys on the way."""
    if node.id == "scalar":
        return len(node.value) + 1
    if id(node) not in sizes:
        children = node.value
        if node.id == "mapping":
            children = [child for pair in node.value for child in pair]
            seen = set()
            for key in (key for key, _ in node.value if key.id == "scalar"):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise InputError(f"{path}:{line}: {key.value!r} is given twice")
                seen.add(key.value)
        sizes[id(node)] = 1 + sum(_expanded_size(path, child, sizes) for child in children)
    return sizes[id(node)]
