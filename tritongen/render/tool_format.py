"""How a model writes calls and thoughts, found by reading a made-up call back from its template."""

import json
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from os.path import commonprefix
from typing import Any

from tritongen.runtime.chat.calls import Call
from tritongen.runtime.chat.formats import FORMATS, THOUGHTS
from tritongen.runtime.chat.messages import Dialect, plain_message
from tritongen.runtime.chat.splitter import Splitter
from tritongen.runtime.chat.template import ChatTemplate
from tritongen.runtime.inputs import RequestError

_CALL = Call("get_tide", json.dumps({"port": "Le Havre", "day": 3}))
_SCHEMA = {
    "type": "object",
    "properties": {
        "port": {"type": "string", "description": "The port."},
        "day": {"type": "integer", "description": "The day of the month."},
    },
    "required": ["port", "day"],
}
_FUNCTION = {"name": _CALL.name, "description": "Gives the tide.", "parameters": _SCHEMA}
_QUESTION = {"role": "user", "content": "When is high tide?"}
_ANSWER = {"role": "assistant", "tool_calls": [{"id": "a1b2c3d4e", "function": _CALL._asdict()}]}


def find_dialect(template: ChatTemplate, tokens: Collection[str], chosen: str | None) -> Dialect:
    """`tokens` are the tokenizer's. `chosen` is the user's tool format, if any."""
    found = next(_dialects(template, [chosen] if chosen in FORMATS else FORMATS), None)
    tool_format = chosen or (found.tool_format if found else "none")
    is_harmony = tool_format == "harmony" or "<|channel|>analysis" in template.source
    marked = (
        name
        for name, (opener, closer) in THOUGHTS.items()
        if opener in template.source or {opener, closer} <= {*tokens}
    )
    return Dialect(
        tool_format,
        "harmony" if is_harmony else next(marked, "none"),
        bool(found and found.arguments_as_text),
        bool(found and found.null_content),
    )


def _dialects(template: ChatTemplate, names: Collection[str]) -> Iterator[Dialect]:
    for as_text, null_content in product((False, True), repeat=2):
        dialect = Dialect(arguments_as_text=as_text, null_content=null_content)
        reply = _reply(template, plain_message(_ANSWER, "the call", dialect))
        # Several formats read a call with no marker, so one whose marker is there goes first.
        for name in sorted(names, key=lambda name: _rank(name, reply)):
            splitter = Splitter(FORMATS[name], {_CALL.name: _SCHEMA}, THOUGHTS["think"])
            if _CALL in splitter.feed(reply) + splitter.finish(cut_off=False):
                yield Dialect(name, "none", as_text, null_content)


def _rank(name: str, reply: str) -> tuple[bool, bool]:
    return not any(opener in reply for opener in FORMATS[name].openers), name != "llama-json"


def _reply(template: ChatTemplate, answer: Mapping[str, Any]) -> str:
    """What the template writes for the answer, after the prompt. Empty if it refuses."""
    asked = {"messages": [_QUESTION], "tools": [{"type": "function", "function": _FUNCTION}]}
    try:
        prompt = template.render(asked)
        whole = template.render(
            {**asked, "messages": [_QUESTION, answer], "add_generation_prompt": False}
        )
    except RequestError:
        return ""
    if whole.startswith(prompt):
        return whole.removeprefix(prompt)
    # They can part within a marker, as at <think> and <tool_call>.
    shared = commonprefix([prompt, whole])  # noqa: RUF071 (These are no paths.)
    return whole[max(shared.rfind("<"), shared.rfind(">") + 1, 0) :]
