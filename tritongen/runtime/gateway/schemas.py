"""The request bodies. A field that would change the reply is honoured or refused, never ignored."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import from_json

from .errors import ApiError, unsupported

MOST_CHOICES = 128
LARGEST_INT32 = 2**31 - 1

_Item = TypeVar("_Item")
# Bounded, because no other request is served while one is validated.
_List = Annotated[list[_Item], Field(max_length=8192, fail_fast=True)]
_Texts = Annotated[_List[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
_Count = Annotated[int, Field(ge=0, le=LARGEST_INT32)]
_Limit = Annotated[int, Field(ge=1)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_TokenId = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]
# These label a request for billing or caching, and have no bearing on the reply.
_LABELS = ("user", "metadata", "safety_identifier", "prompt_cache_key")


class _Object(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)
    neutral: ClassVar[dict[str, tuple[Any, ...]]] = {}
    """For a field that is not supported, the values that ask for nothing."""

    @model_validator(mode="before")
    @classmethod
    def _without_what_asks_for_nothing(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            key: value
            for key, value in given.items()
            if value is not None and key not in _LABELS and value not in cls.neutral.get(key, ())
        }


class _TextPart(_Object):
    type: Literal["text"]
    text: str


def _as_parts(content: Any) -> Any:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and part.get("type", "text") != "text":
            raise ValueError(f"content of type {part['type']!r:.40} is not supported, only text")
    return content


class _Message(_Object):
    # A client sends an earlier reply back as its SDK parsed it.
    neutral = {"tool_calls": ([],), "annotations": ([],)}
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[_List[_TextPart], BeforeValidator(_as_parts)]
    name: str | None = None


class _JsonSchema(_Object):
    name: str = ""
    description: str = ""
    strict: bool = True
    definition: dict[str, Any] | None = Field(None, alias="schema")


class ResponseFormat(_Object):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema | None = None

    @model_validator(mode="after")
    def _has_a_schema_if_it_says_so(self) -> "ResponseFormat":
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError("the field json_schema goes with the type json_schema, and no other")
        return self


class _StreamOptions(_Object):
    neutral = {"include_obfuscation": (False,), "continuous_usage_stats": (False,)}
    include_usage: bool = False


class TextBody(_Object):
    model: str
    max_tokens: _Limit | None = None
    max_completion_tokens: _Limit | None = None
    n: int = Field(1, ge=1, le=MOST_CHOICES)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    stop: _Texts = []
    seed: int | None = None
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    presence_penalty: _Penalty = 0
    frequency_penalty: _Penalty = 0
    logit_bias: dict[_TokenId, Annotated[float, Field(ge=-100, le=100)]] = {}
    response_format: ResponseFormat = ResponseFormat(type="text")
    # Not OpenAI's, but sent under these names by load generators and clients of other servers.
    top_k: int = Field(0, ge=-1, le=LARGEST_INT32)
    repetition_penalty: float = Field(1, ge=0.01, le=100)
    min_tokens: _Count = 0
    ignore_eos: bool = False


class ChatBody(TextBody):
    neutral = {
        "tools": ([],),
        "functions": ([],),
        "tool_choice": ("none", "auto"),
        "function_call": ("none", "auto"),
        "parallel_tool_calls": (True, False),
        "modalities": (["text"],),
        "service_tier": ("auto", "default"),
        "store": (False,),
    }
    messages: _List[_Message] = Field(min_length=1)
    logprobs: bool = False
    top_logprobs: _Count = 0


def _without_token_ids(prompt: Any) -> Any:
    if isinstance(prompt, list) and any(isinstance(item, int | list) for item in prompt):
        raise ValueError("token ids are not supported, only text")
    return prompt


class CompletionBody(TextBody):
    neutral = {"suffix": ("",), "best_of": (1,)}
    prompt: Annotated[_Texts, BeforeValidator(_without_token_ids), Field(min_length=1)]
    logprobs: _Count | None = None
    echo: bool = False


class AudioBody(_Object):
    """The fields of a form, which are all text."""

    model_config = ConfigDict(strict=False)
    neutral = {"stream": ("false", "False"), "chunking_strategy": ("auto",)}
    model: str
    language: str = ""
    prompt: str = ""
    temperature: float = Field(0, ge=0, le=1)
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"


Body = TypeVar("Body", bound=_Object)


def parse_json(kind: type[Body], data: bytes) -> Body:
    try:
        fields = from_json(data, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise ApiError(400, f"the body is not valid JSON: {error}") from None
    return validated(kind, fields)


def validated(kind: type[Body], fields: Any) -> Body:
    try:
        return kind.model_validate(fields)
    except ValidationError as failure:
        # A feature that is not supported explains the other errors, such as a missing content.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    steps = (f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in error["loc"])
    param = "".join(steps).removeprefix(".")
    if error["type"] == "extra_forbidden":
        raise unsupported(param)
    if error["type"] == "missing":
        raise ApiError(400, f"{param} is required", param, "missing_required_parameter")
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"])
    else:
        expected = "Input should be an object" if error["type"] == "model_type" else error["msg"]
        reason = f"{expected} (got {error['input']!r:.60})"
    raise ApiError(400, f"{param or 'the body'}: {reason}", param or None, "invalid_value")
