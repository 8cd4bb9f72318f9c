"""People's text, JSON and YAML files: read however an editor saved them, and written whole."""

import codecs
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


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, with any line ending."""
    data = read_bytes(path, limit)
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text", "save the file as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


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


def read_yaml(path: Path, *, scalars_as_text: bool = False) -> Any:
    """One YAML document. A repeated key is an error, where PyYAML would keep the last value.

    With `scalars_as_text`, `0.20` and `no` stay as they were typed.
    """
    import yaml

    loader_class = yaml.BaseLoader if scalars_as_text else yaml.SafeLoader
    text = read_text(path)
    try:
        loader = loader_class(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _refuse_repeated_keys(path, root, set())
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "replace its no-break spaces (U+00A0) with plain ones." if "\xa0" in text else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}", fix) from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from error
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


def _refuse_repeated_keys(path: Path, node: Any, visited: set[int]) -> None:
    if node.id == "scalar" or id(node) in visited:
        return
    visited.add(id(node))
    children = node.value
    if node.id == "mapping":
        children = [value for _, value in node.value]
        seen = set()
        for key in (key for key, _ in node.value if key.id == "scalar"):
            if key.value in seen:
                raise InputError(f"{path}:{key.start_mark.line + 1}: {key.value!r} is given twice")
            seen.add(key.value)
    for child in children:
        _refuse_repeated_keys(path, child, visited)
