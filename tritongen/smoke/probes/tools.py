"""Tool calls on a chat route. A forced call needs no clever model, so any can be judged."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tritongen.smoke.analysis import causes
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import streams
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import LLAMA_CPP, TRITON, VLLM, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, merged, passed, skipped

Call = dict[str, Any]

_CALL_TOKENS = 64
_REFUSALS = (400, 404, 422, 501)
_MARKER = re.compile(
    r"</?(?:think|tool_call)>|<function=|\[/?(?:TOOL_CALLS|THINK|ARGS)\]"
    r"|<\|(?:python_\w+|channel|message|call)\|>|<\uff5ctool"
)
_PARSER = (
    "The server does not parse this model's format for calls and thoughts."
    + on(TRITON, "look at the tool_format that `tritongen render` printed.")
    + on(LLAMA_CPP, "look at --jinja and --reasoning-format.")
    + on(VLLM, "look at --tool-call-parser and --reasoning-parser.")
)
_DROPPED = (
    "The chat template leaves {} out, and the server does not say so. Use a template that has "
    "tools, or have the server refuse them."
)
_NOT_FORCED = (
    "tool_choice is not enforced. An agent relies on a guide that allows only valid calls."
)
_FIRST_ONLY = "The guide for `required` is built from the first tool, and not from all of them."


def _tool(name: str, purpose: str, argument: str, values: list[str]) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {argument: {"type": "string", "enum": values}},
        "required": [argument],
        "additionalProperties": False,
    }
    function = {"name": name, "description": purpose, "parameters": schema}
    return {"type": "function", "function": function}


_WEATHER = _tool("get_weather", "Gives the weather in a city.", "city", ["Oslo", "Lima"])
_MUSIC = _tool("play_music", "Plays music of a style.", "style", ["jazz", "rock"])
_ASKS_WEATHER = ProbePrompt("Use get_weather: what is the weather in Oslo?", _CALL_TOKENS)
_ASKS_MUSIC = ProbePrompt("Use play_music: play some jazz music.", _CALL_TOKENS)
_COUNTED = ProbePrompt(_ASKS_WEATHER.text, 1)
_FORCED = {"type": "function", "function": {"name": "get_weather"}}


def tools(session: Session) -> ProbeVerdict:
    """Fails if tools or results are ignored in silence, a forced call breaks its schema or differs
    when streamed, `required` always takes the first tool, a result is refused, or markers or
    thoughts leak into the content. Skips if the server refuses tools."""
    bare, offered = session.ask(_COUNTED), session.try_ask(_COUNTED, tools=[_WEATHER])
    if _is_refused(offered):
        assert offered.exchange.failure
        return skipped(f"the server refuses tools: {causes.summary(offered.exchange.failure)}")
    if _is_no_longer(offered.required(), bare):
        message = "tools are ignored in silence: the prompt has no more tokens with them"
        return failed(message, _DROPPED.format("tools"), offered.exchange, bare.exchange)

    # Some servers say that they take no named choice. With one tool, `required` is the same.
    fields: dict[str, Any] = {"tools": [_WEATHER], "tool_choice": _FORCED}
    if _is_refused(forced := session.try_ask(_ASKS_WEATHER, **fields)):
        fields["tool_choice"] = "required"
        forced = session.try_ask(_ASKS_WEATHER, **fields)
    free = session.ask(_ASKS_WEATHER, tools=[_WEATHER])
    if _is_refused(forced):
        faults, shown = [*_leaks(free)], "no call can be forced"
    elif problem := _invalid(forced.required()):
        faults, shown = [failed(f"a forced call {problem}", _NOT_FORCED, forced.exchange)], ""
    else:
        faults = [
            *_leaks(forced, free),
            *_streamed(session, forced, fields),
            *_required(session),
            *_result(session, _calls(forced)[0]),
        ]
        shown = "a forced call fits its schema, and its result can be sent back"
    return merged(faults) if faults else passed(f"tools reach the prompt; {shown}")


def _is_refused(answer: Answer) -> bool:
    return bool(answer.exchange.failure and answer.exchange.failure.status in _REFUSALS)


def _is_no_longer(answer: Answer, shorter: Answer) -> bool:
    counts = [each.exchange.value("num_input_tokens") for each in (answer, shorter)]
    return all(isinstance(count, int) for count in counts) and counts[0] <= counts[1]


def _calls(answer: Answer) -> list[Call]:
    """A stream may send each call in pieces, which its index holds together."""
    calls: dict[str, Call] = {}
    for response in answer.exchange.responses:
        for position, piece in enumerate(json.loads(response.get("tool_calls", ["[]"])[0])):
            call = calls.setdefault(
                str(piece.get("index", position)), {"name": "", "arguments": ""}
            )
            call["id"] = call.get("id") or piece.get("id")
            for key in ("name", "arguments"):
                call[key] += str((piece.get("function") or {}).get(key) or "")
    return list(calls.values())


def _invalid(answer: Answer) -> str | None:
    import jsonschema

    if not (calls := _calls(answer)):
        return f"is not made: the reply is {quoted(answer.text)}"
    if calls[0]["name"] != "get_weather" or not calls[0]["id"]:
        return f"has no id, or another name: {quoted(calls[0]['name'])}"
    try:
        jsonschema.validate(json.loads(calls[0]["arguments"]), _WEATHER["function"]["parameters"])
    except (ValueError, RecursionError, jsonschema.ValidationError):
        return f"breaks its schema: {quoted(calls[0]['arguments'])}"
    return None


def _leaks(*answers: Answer) -> Iterator[ProbeVerdict]:
    for answer in answers:
        content = "".join(
            r["text_output"][0] for r in answer.exchange.responses if r.get("text_output")
        )
        if marker := _MARKER.search(content):
            yield failed(f"a marker leaks into the content: {marker[0]}", _PARSER, answer.exchange)


def _streamed(session: Session, plain: Answer, fields: dict[str, Any]) -> Iterator[ProbeVerdict]:
    def arguments(answer: Answer) -> object:
        return None if _invalid(answer) else json.loads(_calls(answer)[0]["arguments"])

    def differs(answer: Answer) -> bool:
        return arguments(answer) != arguments(plain)

    if not streams.is_available(session):
        return
    streamed = session.ask(plain.prompt, stream=True, **fields)
    yield from _leaks(streamed)
    # A near tie would not fall the same way again, in both forms.
    again = (differs(session.ask(plain.prompt, stream=on, **fields)) == on for on in (True, False))
    if differs(streamed) and all(again):
        problem = _invalid(streamed) or f"has {quoted(_calls(streamed)[0]['arguments'])}"
        message = f"a forced call differs when streamed: it {problem}"
        yield failed(message, _PARSER, streamed.exchange, plain.exchange)


def _required(session: Session) -> Iterator[ProbeVerdict]:
    """Each question needs the second tool. A weak model may prefer one tool, but not one place."""
    trials = ((_ASKS_MUSIC, [_WEATHER, _MUSIC]), (_ASKS_WEATHER, [_MUSIC, _WEATHER]))
    for prompt, offered in trials:
        answer = session.try_ask(prompt, tools=offered, tool_choice="required")
        if _is_refused(answer):
            return
        if not (calls := _calls(answer.required())):
            message = f"`required` makes no call: the reply is {quoted(answer.text)}"
            yield failed(message, _NOT_FORCED, answer.exchange)
            return
        if calls[0]["name"] != offered[0]["function"]["name"]:
            return
    yield failed("`required` always takes the first tool", _FIRST_ONLY, answer.exchange)


def _result(session: Session, call: Call) -> Iterator[ProbeVerdict]:
    function = {"name": call["name"], "arguments": call["arguments"]}
    made = {"id": call["id"], "type": "function", "function": function}

    def send_back(prompt: ProbePrompt, result: str) -> Answer:
        messages = [
            {"role": "user", "content": prompt.text},
            {"role": "assistant", "content": None, "tool_calls": [made]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
        return session.try_ask(prompt, messages=messages, tools=[_WEATHER])

    answer = send_back(_ASKS_WEATHER, "It is raining in Oslo, with a cold wind from the sea.")
    if answer.exchange.failure:
        yield causes.request_failed(answer.exchange, "a result cannot be sent back: ")
    elif _is_no_longer(answer, send_back(_COUNTED, "Rain.")):
        message = "a result is ignored in silence: a longer one adds no tokens to the prompt"
        yield failed(message, _DROPPED.format("the role `tool`"), answer.exchange)
    else:
        yield from _leaks(answer)
