"""The guides that need no validation, because xgrammar allows only replies that fit them.

The ensemble's last step never sees the guide, so a three-step ensemble takes no others.
"""

import json
import re
from typing import Any

from .guide import Guide

_PLAIN_PATTERN = re.compile(r"(?!.*\[\^?\])(?:[ -\[\]-~]|\\[dwsnt!-/:-@\[-^{-~])*")
_PLAIN_TEXT = re.compile(r'[^"\\\x00-\x1f]*')
_ANNOTATIONS = {"title", "description", "default", "examples", "$schema", "$defs", "definitions"}
_KEYWORDS = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items"},
}


def is_simple(guide: Guide) -> bool:
    if guide.kind == "regex":
        return bool(_PLAIN_PATTERN.fullmatch(guide.text))
    try:
        return guide.kind != "json_schema" or _is_simple_schema(json.loads(guide.text))
    except (ValueError, RecursionError, AttributeError, TypeError):
        return False


def _is_simple_schema(schema: Any) -> bool:
    if schema is True:
        return True
    keys, kind = schema.keys() - _ANNOTATIONS, schema.get("type")
    inner = [*schema.get("$defs", {}).values(), *schema.get("definitions", {}).values()]
    if keys == {"anyOf"}:
        fits, inner = bool(schema["anyOf"]), inner + schema["anyOf"]
    elif keys == {"$ref"}:
        fits = bool(re.fullmatch(r"#(/(\$defs|definitions)/\w+)?", schema["$ref"]))
    elif keys - {"type"} in ({"enum"}, {"const"}):
        values = schema.get("enum", [schema.get("const")])
        fits = all(not isinstance(v, str) or _PLAIN_TEXT.fullmatch(v) for v in values)
    else:
        fits = kind != [] and keys - {"type"} <= _KEYWORDS.get(str(kind), set())
        properties, others = schema.get("properties", {}), schema.get("additionalProperties")
        # A further property could repeat a declared one's name, with another type.
        fits &= not (properties and others) and {*schema.get("required", ())} <= properties.keys()
        fits &= all(map(_PLAIN_TEXT.fullmatch, properties))
        inner += [*properties.values(), schema.get("items", True), others or True]
    return fits and all(map(_is_simple_schema, inner))
