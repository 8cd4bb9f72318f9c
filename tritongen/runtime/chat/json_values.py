"""JSON from a client or a model, which may be nested and may not be valid."""

import json
from collections.abc import Callable
from typing import Any, NoReturn

from ..inputs import RequestError

MAX_DEPTH = 100


def _not_json(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


# Models write raw line breaks in strings.
DECODER = json.JSONDecoder(parse_constant=_not_json, strict=False)


def parse(text: str, name: str) -> Any:
    """A client's JSON, with nothing that a template or a tokenizer would fail on."""
    try:
        return map_strings(DECODER.decode(text), lambda each: each.encode().decode(), keys=True)
    except UnicodeEncodeError:
        raise RequestError(f"{name} holds half of a surrogate pair") from None
    except (ValueError, RecursionError) as error:
        raise RequestError(f"{name} is not valid JSON: {error}") from None


def map_strings(value: Any, change: Callable[[str], str], keys: bool = False) -> Any:
    def walk(value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return change(value)
        if depth > MAX_DEPTH:
            raise RequestError(f"a value is nested more than {MAX_DEPTH} deep")
        if isinstance(value, dict):
            return {change(k) if keys else k: walk(v, depth + 1) for k, v in value.items()}
        return [walk(item, depth + 1) for item in value] if isinstance(value, list) else value

    return walk(value, 0)
