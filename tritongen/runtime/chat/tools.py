"""The tools that a request offers, and the JSON schema that forces a call to one of them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..inputs import RequestError
from .json_values import parse

MAX_TOOLS = 512
Schema = dict[str, Any]
_NAME = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_CHOICES = 'auto, none, required or {"type": "function", "function": {"name": "..."}}'


@dataclass(frozen=True)
class Tools:
    listed: list[Any] = field(default_factory=list)
    """As the client sent them, for the template. Empty with a `tool_choice` of none."""
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    """The parameters of each tool that may be called."""
    strict: frozenset[str] = frozenset()
    """The tools whose arguments are validated."""
    forced: bool = False
    parallel: bool = True
    sent: bool = False
    """Whether the request has tools, even if none may be called."""

    def call_schema(self, answer: Schema | None) -> Schema:
        """What a guided reply may be: one call, a list of calls, or else the answer."""
        parts = {f"tool{at}": {"type": "object", **s} for at, s in enumerate(self.schemas.values())}
        calls = [
            {
                "type": "object",
                "properties": {"name": {"const": name}, "arguments": {"$ref": f"#/$defs/{key}"}},
                "required": ["name", "arguments"],
                "additionalProperties": False,
            }
            for key, name in zip(parts, self.schemas, strict=True)
        ]
        options: list[Schema] = [{"$ref": "#/$defs/call"}]
        if self.parallel:
            options.append({"type": "array", "items": options[0], "minItems": 1})
        if answer is not None:
            parts["answer"] = answer
            options.append({"$ref": "#/$defs/answer"})
        moved = {key: _moved(part, f"#/$defs/{key}") for key, part in parts.items()}
        return {"anyOf": options, "$defs": {**moved, "call": {"anyOf": calls}}}


def _moved(value: Any, place: str) -> Any:
    """A schema whose references still hold when it stands at `place` within another."""
    if isinstance(value, list):
        return [_moved(item, place) for item in value]
    if not isinstance(value, dict):
        return value
    moved = {key: _moved(each, place) for key, each in value.items()}
    if isinstance(target := value.get("$ref"), str) and target.startswith("#"):
        moved["$ref"] = place + target[1:]
    return {k: v for k, v in moved.items() if not (k in ("$id", "$schema") and isinstance(v, str))}


def read_tools(text: str, choice: str, parallel: bool) -> Tools:
    listed = parse(text, "tools") if text else []
    if not isinstance(listed, list) or len(listed) > MAX_TOOLS:
        raise RequestError(f"tools must be a JSON list of at most {MAX_TOOLS} tools")
    functions: dict[str, dict[str, Any]] = {}
    for at, tool in enumerate(listed):
        function = _function(tool, f"tools[{at}]")
        if functions.setdefault(function["name"], function) is not function:
            raise RequestError(f"tools has two named {function['name']}")
    if choice == "none":
        return Tools(sent=bool(listed))
    forced = choice not in ("", "auto")
    if forced and choice != "required":
        if (name := _chosen(choice)) not in functions:
            raise RequestError(f"tool_choice names {name!r:.80}, which is not among the tools")
        functions, parallel = {name: functions[name]}, False
    if forced and not functions:
        raise RequestError("tool_choice is required, and there are no tools")
    return Tools(
        listed,
        {name: function.get("parameters") or {} for name, function in functions.items()},
        frozenset(name for name, function in functions.items() if forced or function.get("strict")),
        forced,
        parallel,
        sent=bool(listed),
    )


def _function(tool: Any, place: str) -> dict[str, Any]:
    function = tool.get("function") if isinstance(tool, dict) else None
    if not isinstance(function, dict) or tool.get("type") != "function":
        raise RequestError(f'{place} must be {{"type": "function", "function": {{...}}}}')
    if not isinstance(name := function.get("name"), str) or not _NAME.fullmatch(name):
        raise RequestError(f"{place}.function.name must be letters, digits, _, -, . or :")
    if not isinstance(function.get("parameters") or {}, dict):
        raise RequestError(f"{place}.function.parameters must be a JSON schema")
    return function


def _chosen(choice: str) -> str:
    try:
        return str(json.loads(choice)["function"]["name"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise RequestError(f"tool_choice must be {_CHOICES}") from None
