"""What a model wrote as a call, held against the tools that it was offered."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from .json_values import DECODER
from .tools import Schema

_KEYS = {"name", "arguments", "parameters", "type", "id"}
_TYPES: dict[type, set[str]] = {
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
# A schema can refer to itself, so the search for the types of an argument is bounded.
_DEEPEST_OPTION, _MOST_OPTIONS = 4, 16


class Call(NamedTuple):
    name: str
    arguments: str
    """A JSON object."""


def call_of(written: Any, schemas: Mapping[str, Schema], marked: bool) -> Call | None:
    """None if it is no call. Without a marker, it could be an ordinary JSON answer."""
    if not isinstance(written, dict) or not isinstance(name := written.get("name"), str):
        return None
    arguments = written.get("arguments", written.get("parameters", {} if marked else None))
    if name not in schemas or not (marked or written.keys() <= _KEYS):
        return None
    try:
        if isinstance(arguments, str):
            arguments = DECODER.decode(arguments)
        if not isinstance(arguments, dict) or None in arguments:
            return None
        schema = schemas[name]
        typed = {
            key: _typed(value, _types(_at(schema, ["properties", key]), schema))
            for key, value in arguments.items()
        }
        return Call(name, json.dumps(typed, ensure_ascii=False, allow_nan=False))
    except (ValueError, TypeError, RecursionError):
        return None


def _typed(value: Any, allowed: set[str]) -> Any:
    """XML holds only text, and in JSON models often quote a number, or fail to quote a code."""
    if not isinstance(value, str):
        is_code = type(value) in (int, float) and allowed - {"null"} == {"string"}
        return json.dumps(value) if is_code else value
    try:
        parsed = DECODER.decode(_PYTHON_WORDS.get(value.strip(), value))
    except ValueError:
        return value
    if "string" in allowed:
        return None if value == "null" and "null" in allowed else value
    return parsed if allowed & _TYPES.get(type(parsed), set()) else value


def _types(schema: Any, root: Schema, depth: int = 0) -> set[str]:
    if not isinstance(schema, dict) or depth > _DEEPEST_OPTION:
        return set()
    named = schema.get("type", [])
    types = {named} if isinstance(named, str) else set(named)
    for value in schema.get("enum", ()):
        types |= _TYPES.get(type(value), {"string"})
    options = [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
    del options[_MOST_OPTIONS:]
    if "$ref" in schema:
        options.append(_at(root, str(schema["$ref"]).split("/")[1:]))
    return types.union(*(_types(option, root, depth + 1) for option in options))


def _at(value: Any, path: list[str]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
