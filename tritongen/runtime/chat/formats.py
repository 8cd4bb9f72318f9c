"""The ways in which models write tool calls and thoughts."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .json_values import DECODER


class Parsed(NamedTuple):
    calls: list[Any]
    """Each as `{"name": ..., "arguments": ...}`, if it is well formed."""
    length: int
    opens_thought: bool = False


Reader = Callable[[str, bool], Parsed]
"""Reads the shortest whole call at the start of a text, or raises a `ValueError`. The flag says
that the model has ended its reply there, and so may have left a closing tag out."""


@dataclass(frozen=True)
class ToolFormat:
    read: Reader
    openers: tuple[str, ...] = ()
    closers: tuple[str, ...] = ()
    """Markers that only frame calls."""
    inner: tuple[str, ...] = ()
    """Markers within a call, which `read` deals with."""
    unmarked: tuple[str, ...] = ()
    """How a call with no opener begins, without its whitespace. NAME is any offered tool's."""
    end_tokens: tuple[str, ...] = ()

    @property
    def markers(self) -> tuple[str, ...]:
        return (*self.openers, *self.closers, *self.inner)


def _match(pattern: str, text: str, at: int = 0) -> re.Match[str]:
    if match := re.compile(pattern, re.DOTALL).match(text, at):
        return match
    raise ValueError("no whole call")


def _named_json(name: str, text: str, at: int) -> Parsed:
    arguments, end = DECODER.raw_decode(text, _match(r"\s*(?=\{)", text, at).end())
    return Parsed([{"name": name, "arguments": arguments}], end)


def _read_json(text: str, ended: bool) -> Parsed:
    value, end = DECODER.raw_decode(text, _match(r"[\s;]*(?=[{\[])", text).end())
    return Parsed(value if isinstance(value, list) and value else [value], end)


def _read_mistral(text: str, ended: bool) -> Parsed:
    header = re.match(r"\s*([\w.:-]+)(?:\[CALL_ID\]\w*)?(?:\[ARGS\]|(?=\{))", text)
    return _named_json(header[1], text, header.end()) if header else _read_json(text, ended)


def _read_deepseek(text: str, ended: bool) -> Parsed:
    if not (older := re.match(rf"function{_SEP}([\w.:-]+)\s*```(?:json)?", text)):
        header = _match(rf"\s*([\w.:-]+){_SEP}", text)
        return _named_json(header[1], text, header.end())
    call = _named_json(older[1], text, older.end())
    ends = f"```|(?={_deepseek('tool call end')})" + (r"|\Z" if ended else "")
    fence = _match(rf"\s*(?:{ends})", text, call.length)
    return call._replace(length=fence.end())


def _read_harmony(text: str, ended: bool) -> Parsed:
    """Every message has a header, which names its channel and perhaps a tool."""
    header = _match(r"(.*?)<\|message\|>", text)
    if recipient := re.search(r"to=(?:functions\.)?([\w.:-]+)", header[1]):
        return _named_json(recipient[1], text, header.end())
    return Parsed([], header.end(), opens_thought="analysis" in header[1])


def _read_xml(text: str, ended: bool) -> Parsed:
    """A value is raw text, so a closing tag ends it only if the next tag follows."""
    header = _match(r"\s*(?:<function=)?([\w.:-]+)>", text)
    ends = r"</parameter>\s*</(?:function|tool_call)>|</function>\s*</tool_call>"
    ends += r"|</(?:parameter|function)>\s*\Z" if ended else ""
    body = _match(
        rf"\s*</(?:function|tool_call)>|\s*(<parameter=.*?)(?:{ends})", text, header.end()
    )
    pieces = re.split(r"(?:\A|</parameter>\s*|(?<=\n))<parameter=([^<>\n]+)>", body[1] or "")
    values = (value.removeprefix("\n").removesuffix("\n") for value in pieces[2::2])
    arguments = dict(zip(pieces[1::2], values, strict=True))
    if pieces[0]:
        raise ValueError("a parameter has no name")
    return Parsed([{"name": header[1], "arguments": arguments}], body.end())


def _read_python(text: str, ended: bool) -> Parsed:
    for end in re.finditer(r"\)\s*,?\s*\]", text):
        try:
            tree = ast.parse(text[: end.end()].strip(), mode="eval").body
        except (SyntaxError, MemoryError):
            continue
        nodes = tree.elts if isinstance(tree, ast.List) else [tree]
        return Parsed(list(map(_python_call, nodes)), end.end())
    raise ValueError("no whole call")


class _JsonNames(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        names: dict[str, bool | None] = {"true": True, "false": False, "null": None}
        return ast.Constant(names[node.id]) if node.id in names else node


def _python_call(node: ast.expr) -> dict[str, Any] | None:
    # Python reads a hyphen in the tool's name as a subtraction.
    call = node.right if isinstance(node, ast.BinOp) else node
    if not isinstance(call, ast.Call) or call.args:
        return None
    try:
        arguments = {k.arg: ast.literal_eval(_JsonNames().visit(k.value)) for k in call.keywords}
    except (ValueError, TypeError):
        return None
    return {"name": ast.unparse(node).partition("(")[0].replace(" ", ""), "arguments": arguments}


def _deepseek(name: str) -> str:
    return f"<\N{FULLWIDTH VERTICAL LINE}{name.replace(' ', '▁')}\N{FULLWIDTH VERTICAL LINE}>"


_SEP = _deepseek("tool sep")
_JSON_STARTS = ('{"name":"NAME"', '[{"name":"NAME"', ';{"name":"NAME"')
_TYPED_JSON_STARTS = ('{"type":"function","name":"NAME"', ';{"type":"function","name":"NAME"')

FORMATS = {
    "hermes": ToolFormat(_read_json, ("<tool_call>",), ("</tool_call>",), unmarked=_JSON_STARTS),
    "qwen-xml": ToolFormat(
        _read_xml,
        openers=("<tool_call>", "<function="),
        closers=("</tool_call>", "</function>"),
        inner=("<parameter=", "</parameter>"),
    ),
    "llama-json": ToolFormat(
        _read_json,
        openers=("<|python_tag|>",),
        unmarked=_JSON_STARTS + _TYPED_JSON_STARTS,
        end_tokens=("<|eom_id|>", "<|eot_id|>"),
    ),
    "pythonic": ToolFormat(
        _read_python,
        openers=("<|python_start|>", "<|python_tag|>"),
        closers=("<|python_end|>",),
        unmarked=("[NAME(",),
        end_tokens=("<|eom|>", "<|eom_id|>"),
    ),
    "mistral": ToolFormat(
        _read_mistral, ("[TOOL_CALLS]",), inner=("[CALL_ID]", "[ARGS]"), unmarked=_JSON_STARTS
    ),
    "harmony": ToolFormat(
        _read_harmony,
        openers=("<|start|>", "<|channel|>"),
        closers=("<|end|>", "<|call|>", "<|return|>"),
        inner=("<|constrain|>", "<|message|>"),
        unmarked=("to=functions.",),
        end_tokens=("<|return|>", "<|call|>"),
    ),
    "deepseek": ToolFormat(
        _read_deepseek,
        openers=(_deepseek("tool call begin"),),
        closers=tuple(map(_deepseek, ("tool calls begin", "tool call end", "tool calls end"))),
        inner=(_SEP,),
    ),
}
GUIDED = ToolFormat(_read_json, unmarked=_JSON_STARTS)
"""What any model writes under the guide of `Tools.call_schema`."""
NO_CALLS = ToolFormat(_read_json)

THOUGHTS = {
    "think": ("<think>", "</think>"),
    "mistral": ("[THINK]", "[/THINK]"),
    "harmony": ("<|channel|>analysis<|message|>", "<|end|>"),
}
HARMONY_ANSWER = "<|channel|>final<|message|>"
