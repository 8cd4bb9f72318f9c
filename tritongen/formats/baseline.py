"""The `--save-baseline` file: a trusted server's answers, for a candidate to be compared with."""

import json
from pathlib import Path

from pydantic import BaseModel, Field, StrictInt, model_validator

from tritongen.documents import read_json, write_bytes
from tritongen.errors import InputError
from tritongen.formats.validation import FirstVersion, Invalid, validated

MAX_BYTES = 32 * 2**20


class Recorded(BaseModel, frozen=True):
    """The answer to a prompt, or to the clip of this name."""

    prompt: str | None = None
    clip: str | None = None
    max_tokens: StrictInt = Field(default=0, ge=0, lt=2**31)
    text: str
    tokens: list[StrictInt] | None = None
    """Absent or empty where the server did not let them be seen."""
    log_probs: list[float | None] | None = None

    @model_validator(mode="after")
    def _check(self) -> "Recorded":
        if self.clip is None and (self.prompt is None or not self.max_tokens):
            raise Invalid("needs either a clip, or a prompt and max_tokens")
        if self.log_probs and len(self.log_probs) != len(self.tokens or ()):
            raise Invalid("tokens and log_probs do not fit together")
        return self


class Baseline(BaseModel, frozen=True):
    version: FirstVersion
    models: dict[str, list[Recorded]] = Field(min_length=1)
    """By the name of the entry model."""


def write_baseline(path: Path, models: dict[str, list[Recorded]]) -> None:
    answers = {
        name: [entry.model_dump(exclude_unset=True) for entry in entries]
        for name, entries in models.items()
    }
    text = json.dumps({"version": 1, "models": answers}, indent=1, ensure_ascii=False)
    write_bytes(path, f"{text}\n".encode(errors="backslashreplace"))


def read_baseline(path: Path) -> Baseline:
    document = read_json(path, MAX_BYTES)
    try:
        return validated(Baseline, document, f"{path} cannot be read as a baseline")
    except InputError as error:
        fix = error.fix or "record it again with --save-baseline."
        raise InputError(error.message, fix) from None
