"""The body of `/v1/responses`, and the chat that it stands for."""

# ruff: noqa: RUF012 (it cannot see that these are pydantic's models, which copy defaults)

from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from .errors import ApiError, unsupported
from .replies import Json
from .schemas import ChatBody, Content, TokenLimit, function_tool
from .validation import BoundedList, StrictObject, few_keys, validated

_NEEDS_STORAGE = ("previous_response_id", "conversation", "background", "store", "prompt")
_STATELESS = "the gateway stores nothing, so send the whole conversation as input"


class _Item(StrictObject):
    unused = ("type", "id", "status", "phase", "parsed_arguments")


class _Message(_Item):
    role: Literal["system", "developer", "user", "assistant"]
    content: Content


class _FunctionCall(_Item):
    call_id: str
    name: str
    arguments: str


class _FunctionOutput(_Item):
    call_id: str
    output: Content
    name: str | None = None


class _Thoughts(_Item):
    content: Content = ""
    summary: Content = ""


_ITEMS: dict[str, type[_Item]] = {
    "message": _Message,
    "function_call": _FunctionCall,
    "function_call_output": _FunctionOutput,
    "reasoning": _Thoughts,
}


class _Tool(StrictObject):
    type: Literal["function"]
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class _Format(StrictObject):
    type: Literal["text", "json_object", "json_schema"]
    name: str | None = None
    description: str | None = None
    strict: bool | None = None
    definition: dict[str, Any] | None = Field(None, alias="schema")

    @model_validator(mode="after")
    def _has_a_schema_if_it_says_so(self) -> "_Format":
        if (self.type == "json_schema") != (self.definition is not None):
            raise ValueError("the field schema goes with the type json_schema, and no other")
        return self


class _Text(StrictObject):
    neutral = {"verbosity": ("medium",)}
    format: _Format = _Format(type="text", schema=None)


class _Reasoning(StrictObject):
    # The thoughts come whole, and there is no summary of them.
    neutral = {"summary": ("auto",), "generate_summary": ("auto",)}
    effort: str | None = None


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _tool_choice(choice: Any) -> Any:
    is_named = isinstance(function_tool(choice), dict) and isinstance(choice.get("name"), str)
    if not is_named and choice not in ("auto", "none", "required"):
        raise ValueError(f"{choice!r:.40} is not auto, none, required or a named function")
    return choice


class ResponsesBody(StrictObject):
    neutral = {
        "background": (False,),
        "store": (False,),
        # Reasoning items hold their text in the clear, and can be sent back as they are.
        "include": ([], ["reasoning.encrypted_content"]),
        "service_tier": ("auto", "default"),
        "stream_options": ({}, {"include_obfuscation": False}),
        "top_logprobs": (0,),
        "truncation": ("disabled",),
    }
    model: str
    input: Annotated[BoundedList[dict[str, Any]], BeforeValidator(_as_items), Field(min_length=1)]
    instructions: str | None = None
    max_output_tokens: TokenLimit | None = None
    stream: bool = False
    temperature: float | None = None
    top_p: float | None = None
    tools: BoundedList[Annotated[_Tool, BeforeValidator(function_tool)]] = []
    tool_choice: Annotated[str | dict[str, Any], PlainValidator(_tool_choice)] = "auto"
    parallel_tool_calls: bool = True
    text: _Text = _Text()
    reasoning: _Reasoning = _Reasoning()
    metadata: Annotated[dict[str, str], BeforeValidator(few_keys)] = {}
    # Not OpenAI's, as in a chat.
    chat_template_kwargs: dict[str, Any] = {}
    seed: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _needs_no_storage(cls, given: Any) -> Any:
        for name in _NEEDS_STORAGE if isinstance(given, dict) else ():
            if given.get(name):
                raise unsupported(name, _STATELESS)
        return given


def as_chat(body: ResponsesBody) -> ChatBody:
    same = {"model", "stream", "temperature", "top_p", "seed"}
    fields = body.model_dump(include=same | {"parallel_tool_calls", "chat_template_kwargs"})
    functions = [tool.model_dump(exclude={"type"}, exclude_none=True) for tool in body.tools]
    choice, wanted = body.tool_choice, body.text.format
    if isinstance(choice, dict):
        choice = {"type": "function", "function": {"name": choice["name"]}}
    schema = None if wanted.definition is None else {"schema": wanted.definition}
    fields |= {
        "messages": _messages(body),
        "max_tokens": body.max_output_tokens,
        "tools": [{"type": "function", "function": function} for function in functions],
        "tool_choice": choice,
        "response_format": {"type": wanted.type, "json_schema": schema},
        "reasoning_effort": body.reasoning.effort,
    }
    return validated(ChatBody, fields)


def _messages(body: ResponsesBody) -> list[Json]:
    """The items of one of the assistant's turns make one message."""
    items = [_item(given, f"input[{index}]") for index, given in enumerate(body.input)]
    messages = [{"role": "system", "content": body.instructions}] if body.instructions else []
    for is_turn, group in groupby(items, _is_the_assistants):
        run = list(group)
        messages += [_turn(run)] if is_turn else map(_message, run)
    return messages


def _is_the_assistants(item: _Item) -> bool:
    if isinstance(item, _Message):
        return item.role == "assistant"
    return not isinstance(item, _FunctionOutput)


def _turn(items: list[_Item]) -> Json:
    thoughts = (item.content or item.summary for item in items if isinstance(item, _Thoughts))
    return {
        "role": "assistant",
        "reasoning_content": "".join(thoughts) or None,
        "content": "".join(item.content for item in items if isinstance(item, _Message)),
        "tool_calls": [
            {"id": item.call_id, "function": {"name": item.name, "arguments": item.arguments}}
            for item in items
            if isinstance(item, _FunctionCall)
        ],
    }


def _message(item: _Item) -> Json:
    if not isinstance(item, _FunctionOutput):
        return item.model_dump()
    return {"role": "tool", "tool_call_id": item.call_id, "content": item.output, "name": item.name}


def _item(given: Json, place: str) -> _Item:
    kind = given.get("type") or ("item_reference" if given.keys() == {"id"} else "message")
    if kind == "item_reference":
        raise unsupported(place, f"it is an item_reference, and {_STATELESS}")
    if not isinstance(kind, str) or kind not in _ITEMS:
        message = f"{place}: items of type {kind!r:.40} are not supported, only {', '.join(_ITEMS)}"
        raise ApiError(400, message, place, "unsupported_value")
    return validated(_ITEMS[kind], given, place)
