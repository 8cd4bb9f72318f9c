"""The guides that the entry models refuse before they reach the engine.

The backend ignores a guide of an unknown type. It compiles the others with xgrammar in the middle
of a step, where an exception ends every active request. This catches the common causes of one.
"""

import json
import re
from typing import Any

from ..inputs import RequestError, Tensors, scalar, string
from ..sampling_limits import GUIDE_TYPES

KIND, GUIDE = "guided_decoding_guide_type", "guided_decoding_guide"
MAX_GUIDE_BYTES = 2**17
# Python compiles a pattern some hundred times more slowly than it parses JSON.
_MAX_PATTERN_LENGTH = 2**13

_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_HOLD_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_HOLD_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLD_A_SCHEMA = ("items", "additionalProperties", "propertyNames")
_RANGES = (
    ("minimum", "maximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
    ("minProperties", "maxProperties"),
)
_BEYOND_XGRAMMAR = re.compile(r"(?<!\\)(?:\\\\)*(?:\\[1-9bB]|\(\?<[=!])")


def check_guides(request: Tensors, not_enforced: str) -> None:
    """`not_enforced` is why this deployment enforces no guide, or empty if it does."""
    guides = set()
    for row in range(len(request["max_tokens"])):
        kind, guide = string(request, KIND, row), string(request, GUIDE, row)
        if not (kind or guide):
            continue
        if not_enforced:
            raise RequestError(f"{GUIDE} cannot be enforced: {not_enforced}")
        if scalar(request, "beam_width", row, 1) > 1:
            raise RequestError(f"{GUIDE} cannot be enforced in a beam search")
        if scalar(request, "end_id", row) == -1:
            raise RequestError(f"{GUIDE} ends with an end token, which an end_id of -1 ignores")
        guides.add((kind, guide))
    if (size := sum(len(guide.encode()) for _, guide in guides)) > MAX_GUIDE_BYTES:
        raise RequestError(f"{GUIDE} has {size} bytes, and may have {MAX_GUIDE_BYTES} in a request")
    for kind, guide in guides:
        if kind not in GUIDE_TYPES:
            raise RequestError(f"{KIND} must be one of {', '.join(GUIDE_TYPES)}, not {kind!r:.40}")
        try:
            _check_guide(kind, guide)
        except (ValueError, RecursionError) as error:
            raise RequestError(f"{GUIDE} is not a valid {kind}: {error!s:.300}") from None


def _check_guide(kind: str, guide: str) -> None:
    if kind != "json" and not guide:
        raise ValueError("it is missing or empty")
    if kind == "json_schema":
        if not isinstance(schema := json.loads(guide), dict):
            raise ValueError("it must be a JSON object")
        _check_schema(schema, schema)
    elif kind == "regex":
        _check_pattern(guide)
    elif kind == "ebnf_grammar" and not re.search(r"\broot\s*::=", guide):
        raise ValueError("it has no rule named root")


def _check_schema(schema: Any, root: Any) -> None:
    if isinstance(schema, bool):
        return
    if not isinstance(schema, dict):
        raise ValueError(f"{schema!r:.40} is not a schema")
    kinds = schema.get("type", [])
    for kind in kinds if isinstance(kinds, list) else [kinds]:
        if kind not in _JSON_TYPES:
            raise ValueError(f"{kind!r:.40} is not a JSON type")
    for key in ("required", "enum"):
        _field(schema, key, list)
    if schema.get("enum") == []:
        raise ValueError("nothing can match an empty enum")
    for low, high in _RANGES:
        bounds = [_field(schema, key, int, float) for key in (low, high) if key in schema]
        if bounds != sorted(bounds):
            raise ValueError(f"{low} is above {high}")
    _check_pattern(_field(schema, "pattern", str))
    if "$ref" in schema:
        _check_reference(_field(schema, "$ref", str), root)
    children = [schema[key] for key in _HOLD_A_SCHEMA if key in schema]
    children += [s for key in _HOLD_SCHEMA_LISTS for s in _field(schema, key, list)]
    children += [s for key in _HOLD_SCHEMAS_BY_NAME for s in _field(schema, key, dict).values()]
    for child in children:
        _check_schema(child, root)


def _field(schema: dict[str, Any], key: str, *kinds: type) -> Any:
    """Empty where the schema lacks the key."""
    if not isinstance(value := schema.get(key, kinds[0]()), kinds):
        raise ValueError(f"{key} cannot be {value!r:.40}")
    return value


def _check_reference(reference: str, root: Any) -> None:
    start, *path = reference.split("/")
    for key in path:
        root = root.get(key) if isinstance(root, dict) else None
    if start != "#" or root is None:
        raise ValueError(f"$ref {reference!r:.80} names no part of this schema")


def _check_pattern(pattern: str) -> None:
    if len(pattern) > _MAX_PATTERN_LENGTH:
        raise ValueError(f"a pattern may have {_MAX_PATTERN_LENGTH} characters")
    if found := _BEYOND_XGRAMMAR.search(pattern):
        raise ValueError(
            f"xgrammar has no backreferences, word boundaries or lookbehind: {found[0]}"
        )
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{pattern!r:.80}: {error}") from None
