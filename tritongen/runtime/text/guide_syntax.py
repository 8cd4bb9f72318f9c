"""The common reasons for which xgrammar cannot compile or enforce a guide, each as a `ValueError`.

xgrammar itself imports torch, which would cost an entry model seconds and hundreds of megabytes.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

# Python compiles a pattern far more slowly than it parses JSON.
_MAX_PATTERN_LENGTH = 2**13
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]?", re.DOTALL)
_NAMED_GROUP = re.compile(r"\(\?<\w+>")
_EBNF_LITERAL = re.compile(r'"(?:\\.|[^"\\\n])*("?)|\[(?:\\.|[^\]\\\n])*(\]?)|(#).*')
_EBNF_NAME = r"(?<![\w.-])[A-Za-z_][\w.-]*"

_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
# xgrammar compiles a schema with these, and generates as if they were not there.
_IGNORED = {"not", "if", "dependentRequired", "dependentSchemas", "dependencies", "multipleOf"}
_IGNORED |= {"contains", "minContains", "maxContains"}
_COUNTED = ("Length", "Items", "Properties")
_LOWER, _UPPER = ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_whole(value: Any) -> bool:
    return _is_number(value) and abs(value) < 2**63 and value == int(value)


_KEYWORDS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(_SCHEMAS_BY_NAME, lambda value: isinstance(value, dict)),
    **dict.fromkeys(_SCHEMA_LISTS, lambda value: isinstance(value, list)),
    **dict.fromkeys(("pattern", "format", "$ref"), lambda value: isinstance(value, str)),
    **dict.fromkeys(_LOWER + _UPPER, _is_number),
    **{e + c: lambda n: _is_whole(n) and n >= 0 for e in ("min", "max") for c in _COUNTED},
    "enum": lambda value: isinstance(value, list) and bool(value),
    "required": lambda value: isinstance(value, list) and all(isinstance(n, str) for n in value),
}


def check_regex(pattern: str) -> None:
    if len(pattern) > _MAX_PATTERN_LENGTH:
        raise ValueError(f"a pattern may have {_MAX_PATTERN_LENGTH} characters")
    pattern = _NAMED_GROUP.sub("(", pattern)
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{pattern!r:.80}: {error}") from None
    if any(re.fullmatch(r"\\[1-9bB]", part) for part in _ESCAPE_OR_CLASS.findall(pattern)):
        raise ValueError(f"{pattern!r:.80}: xgrammar has no backreferences or word boundaries")
    bare = _ESCAPE_OR_CLASS.sub("x", pattern)
    if re.search(r"\(\?[^:]", bare):
        raise ValueError(f"{pattern!r:.80}: xgrammar has no lookaround or flags")
    if re.search(r"\{(?!\d+(,\d*)?\})", bare):
        raise ValueError(f"{pattern!r:.80}: escape a {{ that does not begin a count")


def check_grammar(grammar: str) -> None:
    bare = _EBNF_LITERAL.sub(" ", grammar)
    if not all(map(any, _EBNF_LITERAL.findall(grammar))) or bare.count("(") != bare.count(")"):
        raise ValueError("a quote or a bracket is not closed")
    rules = re.findall(rf"({_EBNF_NAME})\s*::=", bare)
    if len(set(rules)) < len(rules):
        raise ValueError("a rule is defined twice")
    if missing := {"root", *re.findall(_EBNF_NAME, bare)} - set(rules):
        raise ValueError(f"it has no rule named {min(missing):.40}")


def check_json_schema(text: str) -> None:
    if not isinstance(schema := json.loads(text, parse_constant=_not_json), dict):
        raise ValueError("it must be a JSON object")
    _check_schema(schema, schema)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _check_schema(schema: Any, root: Any) -> None:
    if schema is True:
        return
    if not isinstance(schema, dict):
        raise ValueError(f"nothing can match the schema {json.dumps(schema):.40}")
    kinds = kinds if isinstance(kinds := schema.get("type", []), list) else [kinds]
    for kind in kinds:
        if kind not in _JSON_TYPES:
            raise ValueError(f"{kind!r:.40} is not a JSON type")
    for key, value in schema.items():
        is_valid = (
            _is_whole if key in _LOWER + _UPPER and "integer" in kinds else _KEYWORDS.get(key)
        )
        if is_valid and not is_valid(value):
            raise ValueError(f"{key} cannot be {value!r:.40}")
    _check_ranges(schema)
    if ignored := next(_ignored(schema), None):
        raise ValueError(f"xgrammar does not enforce {ignored}")
    check_regex(schema.get("pattern", ""))
    _check_reference(schema, root)
    optional = (schema.get(key, False) for key in ("items", "additionalProperties"))
    children = [child for child in optional if child is not False]
    children += [child for key in _SCHEMA_LISTS for child in schema.get(key, [])]
    children += [child for key in _SCHEMAS_BY_NAME for child in schema.get(key, {}).values()]
    for child in children:
        _check_schema(child, root)


def _ignored(schema: dict[str, Any]) -> Iterator[str]:
    yield from sorted(_IGNORED & schema.keys())
    if schema.get("uniqueItems"):
        yield "uniqueItems"
    if len(schema.get("allOf", ())) > 1:
        yield "allOf with several schemas"
    if "pattern" in schema and schema.keys() & {"minLength", "maxLength"}:
        yield "minLength or maxLength beside a pattern"
    for name in schema.get("required", ()):
        if name not in schema.get("properties", ()):
            yield f"required {name!r:.40}, which is not among the properties"


def _check_ranges(schema: dict[str, Any]) -> None:
    pairs = [(low, high) for low in _LOWER for high in _UPPER]
    for low, high in pairs + [(f"min{counted}", f"max{counted}") for counted in _COUNTED]:
        if low in schema and high in schema:
            touching = schema[low] == schema[high] and "exclusive" in low + high
            if schema[low] > schema[high] or touching:
                raise ValueError(f"{low} {schema[low]} with {high} {schema[high]} leaves no value")


def _check_reference(schema: Any, root: Any) -> None:
    # A longer chain of bare references is taken for a loop.
    for _ in range(32):
        if not isinstance(schema, dict) or "$ref" not in schema:
            return
        reference = str(schema["$ref"])
        start, *path = reference.split("/")
        schema = root if start == "#" else None
        for key in path:
            if isinstance(schema, list) and key.isdecimal() and int(key) < len(schema):
                schema = schema[int(key)]
            else:
                key = key.replace("~1", "/").replace("~0", "~")
                schema = schema.get(key) if isinstance(schema, dict) else None
        if not isinstance(schema, dict | bool):
            raise ValueError(f"$ref {reference!r:.80} names no part of this schema")
    raise ValueError(f"$ref {reference!r:.80} refers only to itself")
