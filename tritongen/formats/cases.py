"""The `--cases` file of `smoke`: the user's own requests and expectations."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from tritongen.documents import read_json, read_yaml
from tritongen.formats.validation import NULLS, FirstVersion, Invalid, PathText, Strict, validated

MAX_CASES = 1000
_SCALAR = {"type": ["string", "number", "boolean"]}


def _text(value: Any) -> str:
    if isinstance(value, dict | list) or value is None:
        raise Invalid("must be one text", "put the value in quotes.")
    return str(value)


def _texts(value: Any) -> list[str]:
    return [] if value is None else [*map(_text, value if isinstance(value, list) else [value])]


Text = Annotated[str, BeforeValidator(_text), WithJsonSchema(_SCALAR)]
Texts = Annotated[
    tuple[str, ...],
    BeforeValidator(_texts),
    WithJsonSchema({"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}),
]


class Expectations(Strict):
    contains: Texts = ()
    """Texts that must all be in the reply. Case matters."""
    not_contains: Texts = ()
    """Texts of which none may be in the reply."""
    equals: Texts = ()
    """The whole reply, but for outer whitespace. With a list, any one of them."""
    matches: Texts = ()
    """Python regular expressions, searched for in the reply for at most 3 s each."""
    transcript: Text = ""
    """What the clip says."""
    max_wer: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """The word error rate allowed against the transcript. Default: 0.25."""

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_empty(cls, value: Any, info: Any) -> Any:
        """An empty expectation would hold for any reply. Only `equals: ""` says something."""
        texts = _texts(value)
        if not (texts if info.field_name == "equals" else any(texts)):
            raise Invalid("is empty", "give it a value, or remove it.")
        return value

    @field_validator("matches")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        try:
            for pattern in patterns:
                re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise Invalid(f"is no regular expression: {error}") from error
        return patterns


class Case(Strict):
    name: Text = ""
    """What reports call the case. Default: its number."""
    model: Texts = ()
    """The entry models to ask. Default: every one of the right kind."""
    prompt: Text = ""
    """The text to send. A case has either this or `audio`."""
    audio: PathText = ""
    """Any file that FFmpeg reads, relative to the case file."""
    request: dict[str, Texts] = Field(default_factory=dict)
    """Any inputs that the model declares. An unknown one fails the case."""
    expect: Expectations = Expectations()

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, case: Any) -> Any:
        if not isinstance(case, dict):
            return case
        optional = cls.model_fields.keys() - (() if case.get("audio") else ("prompt",))
        return {key: v for key, v in case.items() if key not in optional or v not in NULLS}

    @model_validator(mode="after")
    def _check(self) -> "Case":
        expect = self.expect
        if taken := self.request.keys() & {"text_input", "WAV", "WAV_LENS", "audio"}:
            raise Invalid(f"{min(taken)} comes from prompt or audio, not from request")
        if bool(self.prompt.strip()) == bool(self.audio):
            raise Invalid("needs either a prompt or audio")
        if not self.audio and (expect.transcript or expect.max_wer is not None):
            raise Invalid("transcript and max_wer go with audio, not with a prompt")
        if expect.max_wer is not None and not expect.transcript:
            raise Invalid("max_wer needs a transcript to compare with")
        if self.max_tokens == 0:
            raise Invalid("max_tokens must be a whole number, 1 or more")
        return self

    @property
    def max_tokens(self) -> int | None:
        if not (text := " ".join(self.request.get("max_tokens", ()))):
            return None
        try:
            number = float(text)
        except ValueError:
            return 0
        return int(number) if number.is_integer() and 0 < number < 2**31 else 0


class CaseFile(Strict):
    version: FirstVersion
    cases: list[Case]

    @field_validator("cases", mode="before")
    @classmethod
    def _count(cls, cases: Any) -> Any:
        if not cases:
            raise Invalid("is empty", "add a list of cases.")
        if isinstance(cases, list) and len(cases) > MAX_CASES:
            raise Invalid(f"there are {len(cases):,}, past the limit of {MAX_CASES:,}")
        return cases


def read_cases(path: Path) -> list[Case]:
    document = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)
    return validated(CaseFile, document, path).cases
