"""The bodies of chat and completion requests."""

# ruff: noqa: RUF012 (it cannot see that these are pydantic's models, which copy defaults)

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from .validation import BoundedList, StrictObject, few_keys

MOST_CHOICES = 128
LARGEST_INT32 = 2**31 - 1
# The field that holds the text of each kind of part.
_TEXT_PARTS = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "reasoning_text": "text",
    "summary_text": "text",
    "refusal": "refusal",
}

_Texts = Annotated[BoundedList[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
_Count = Annotated[int, Field(ge=0, le=LARGEST_INT32)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Bias = Annotated[float, Field(ge=-100, le=100)]
_TokenId = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]
TokenLimit = Annotated[int, Field(ge=1)]


def _joined(content: Any) -> Any:
    return "".join(map(_text_of, content)) if isinstance(content, list) else content


def _text_of(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if isinstance(kind, str) and kind not in _TEXT_PARTS:
        raise ValueError(f"content of type {kind!r:.40} is not supported, only text")
    if not isinstance(kind, str) or not isinstance(text := part.get(_TEXT_PARTS[kind]), str):
        raise ValueError("each part needs a type and a text")
    return text


Content = Annotated[str, BeforeValidator(_joined)]
"""A string, or parts that are joined with nothing between them."""


def function_tool(tool: Any) -> Any:
    if isinstance(tool, dict) and tool.get("type", "function") != "function":
        raise ValueError(f"tools of type {tool['type']!r:.40} are not supported, only functions")
    return tool


def _tool(tool: Any) -> Any:
    """Kept as it was written, since templates print it. The BLS model checks its contents."""
    function = tool.get("function") if isinstance(function_tool(tool), dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError('a tool is {"type": "function", "function": {"name": ...}}')
    return tool


def _tool_choice(choice: Any) -> Any:
    if isinstance(choice, dict):
        return _tool(choice)
    if choice not in ("auto", "none", "required"):
        raise ValueError(f"{choice!r:.40} is not auto, none, required or a named function")
    return choice


ToolChoice = Annotated[str | dict[str, Any], PlainValidator(_tool_choice)]


class _Function(StrictObject):
    unused = ("parsed_arguments",)
    name: str
    arguments: str


class _ToolCall(StrictObject):
    unused = ("index",)
    id: str
    type: Literal["function"] = "function"
    function: _Function


class _Message(StrictObject):
    # A client sends an earlier reply back as its SDK parsed it.
    neutral = {"tool_calls": ([],), "annotations": ([],), "refusal": ("",)}
    unused = ("parsed", "provider_specific_fields")
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content | None = None
    name: str | None = None
    tool_calls: BoundedList[_ToolCall] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None

    @model_validator(mode="after")
    def _has_content_or_calls(self) -> "_Message":
        if self.content is None and not (
            self.tool_calls or self.reasoning_content or self.reasoning
        ):
            raise ValueError("content is required, unless the message has tool_calls")
        return self


class _JsonSchema(StrictObject):
    name: str = ""
    description: str = ""
    strict: bool = True
    definition: dict[str, Any] | None = Field(None, alias="schema")


class ResponseFormat(StrictObject):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema | None = None

    @model_validator(mode="after")
    def _has_a_schema_if_it_says_so(self) -> "ResponseFormat":
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError("the field json_schema goes with the type json_schema, and no other")
        return self


class _StreamOptions(StrictObject):
    neutral = {"include_obfuscation": (False,), "continuous_usage_stats": (False,)}
    include_usage: bool = False


class TextBody(StrictObject):
    model: str
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    n: int = Field(1, ge=1, le=MOST_CHOICES)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    stop: _Texts = []
    seed: int | None = None
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    presence_penalty: _Penalty = 0
    frequency_penalty: _Penalty = 0
    logit_bias: Annotated[dict[_TokenId, _Bias], BeforeValidator(few_keys)] = {}
    response_format: ResponseFormat = ResponseFormat(type="text")
    # Not OpenAI's, but sent under these names by load generators and clients of other servers.
    top_k: int = Field(0, ge=-1, le=LARGEST_INT32)
    repetition_penalty: float = Field(1, ge=0.01, le=100)
    min_tokens: _Count = 0
    ignore_eos: bool = False


class ChatBody(TextBody):
    neutral = {
        "functions": ([],),
        "function_call": ("none", "auto"),
        "modalities": (["text"],),
        "service_tier": ("auto", "default"),
        "store": (False,),
        "verbosity": ("medium",),
    }
    messages: BoundedList[_Message] = Field(min_length=1)
    logprobs: bool = False
    top_logprobs: _Count = 0
    tools: BoundedList[Annotated[dict[str, Any], PlainValidator(_tool)]] = []
    tool_choice: ToolChoice = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: str | None = None
    # Not OpenAI's, but vLLM's and SGLang's.
    chat_template_kwargs: dict[str, Any] = {}


def _without_token_ids(prompt: Any) -> Any:
    if isinstance(prompt, list) and any(isinstance(item, int | list) for item in prompt):
        raise ValueError("token ids are not supported, only text")
    return prompt


class CompletionBody(TextBody):
    neutral = {"suffix": ("",), "best_of": (1,)}
    prompt: Annotated[_Texts, BeforeValidator(_without_token_ids), Field(min_length=1)]
    logprobs: _Count | None = None
    echo: bool = False
