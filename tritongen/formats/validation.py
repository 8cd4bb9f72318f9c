"""What the stored formats share: pydantic's findings, worded as tritongen's errors."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from tritongen.errors import InputError, did_you_mean

M = TypeVar("M", bound=BaseModel)

NULLS = (None, "", "~", "null", "Null", "NULL")
"""How JSON and YAML say that a key has no value."""

_EXPECTED = {
    "string_type": "takes one value",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
}


class Invalid(ValueError):
    """For a validator to raise. `validated` puts the key's place before the message."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.fix = fix


class Strict(BaseModel):
    """A mapping that people type, in which an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, document: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in document if isinstance(document, dict) else ():
            if key not in known:
                raise Invalid(f"unknown key {key!r:.80}", did_you_mean(str(key), known))
        return document


def _first_version(version: Any) -> int:
    if str(version) not in ("1", "1.0"):
        raise Invalid(f"format version {version!r:.20} is unknown", "upgrade tritongen.")
    return 1


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise Invalid("holds a NUL character", "remove it.")
    return text


def _expanded(text: str) -> str:
    try:
        return str(Path(text).expanduser()) if text.startswith("~") else text
    except RuntimeError:
        user = text.partition("/")[0]
        raise Invalid(f"{user:.80} is no user's home folder", "write ~/ for your own.") from None


FirstVersion = Annotated[int, BeforeValidator(_first_version), WithJsonSchema({"const": 1})]
Scalar = Annotated[
    str, AfterValidator(_without_nul), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
"""Text, which an editor may take for a number."""
PathText = Annotated[str, AfterValidator(_without_nul), AfterValidator(_expanded)]


def validated(model: type[M], document: Any, place: str | Path) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise as_input_error(error, place) from None


def as_input_error(error: ValidationError, place: str | Path) -> InputError:
    """The first mistake. Items of a list are counted from 1."""
    first = error.errors()[0]
    keys = [f"item {key + 1}" if isinstance(key, int) else key[:80] for key in first["loc"]]
    where = ": ".join([str(place), *keys])
    if (cause := first.get("ctx", {}).get("error")) is not None:
        return InputError(f"{where}: {cause}", getattr(cause, "fix", ""))
    if first["type"] == "missing":
        return InputError(f"{where} is missing")
    expected = _EXPECTED.get(first["type"]) or first["msg"].replace("Input should", "must")
    return InputError(f"{where} {expected}, not {first['input']!r:.60}")
