"""The `--save-baseline` file: a trusted server's answers, for a candidate to be compared with."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, StrictInt, model_validator

from tritongen.documents import read_json, write_bytes
from tritongen.errors import InputError
from tritongen.formats.validation import Invalid, validated

MAX_BYTES = 32 * 2**20
VERSION = 2
"""Version 1 has neither `chat` nor `judged_by`, and so no agreement."""


def _known_version(version: Any) -> int:
    if (text := str(version).strip().removesuffix(".0")) not in ("1", "2"):
        raise Invalid(f"format version {version!r:.20} is unknown", "upgrade tritongen.")
    return int(text)


class Recorded(BaseModel, frozen=True):
    """The answer to a prompt, or to the clip of this name."""

    prompt: str | None = None
    clip: str | None = None
    max_tokens: StrictInt = Field(default=0, ge=0, lt=2**31)
    text: str
    tokens: list[StrictInt] | None = None
    """Absent or empty where the server did not let them be seen."""
    log_probs: list[float | None] | None = None
    token_texts: list[str] | None = None
    """Where the server shows each token's text, and no ids."""
    chat: bool = False
    """The prompt was put into the model's chat template."""
    ended: bool | None = None
    """Whether the model ended the reply itself, where that was recorded."""
    judged_by: list[Literal["divergence", "agreement", "position"]] = Field(default=["divergence"])

    @model_validator(mode="after")
    def _check(self) -> "Recorded":
        if self.clip is None and (self.prompt is None or not self.max_tokens):
            raise Invalid("needs either a clip, or a prompt and max_tokens")
        if self.log_probs and self.tokens and len(self.log_probs) != len(self.tokens):
            raise Invalid("tokens and log_probs do not fit together")
        return self


Prompt = str | list[dict[str, str]]
"""A plain text, or a conversation."""


class Counted(BaseModel, frozen=True):
    prompt: Prompt
    tokens: StrictInt


class Observed(BaseModel, frozen=True):
    """What the run saw of a model, beside its answers."""

    protocol: str = ""
    passed: list[str] = []
    """The probes that it passed."""
    counts: list[Counted] = []
    endings: list[Recorded] = []
    """Its replies to short questions, which were sent as messages."""
    plain_endings: list[Recorded] = []
    """The same, for questions that were written out in the model's chat format."""
    first_log_probs: dict[str, float] = {}
    """The top token's log-prob after each of some prompts of two words."""


class Baseline(BaseModel, frozen=True):
    version: Annotated[int, BeforeValidator(_known_version)]
    models: dict[str, list[Recorded]] = Field(min_length=1)
    """By the name of the entry model."""
    observed: dict[str, Observed] = {}
    """By the same names. Older baselines have none."""


def write_baseline(
    path: Path, models: dict[str, list[Recorded]], observed: dict[str, Observed]
) -> None:
    baseline = Baseline(version=VERSION, models=models, observed=observed)
    text = json.dumps(baseline.model_dump(exclude_unset=True), indent=1, ensure_ascii=False)
    write_bytes(path, f"{text}\n".encode(errors="backslashreplace"))


def read_baseline(path: Path) -> Baseline:
    document = read_json(path, MAX_BYTES)
    try:
        return validated(Baseline, document, f"{path} cannot be read as a baseline")
    except InputError as error:
        fix = error.fix or "record it again with --save-baseline."
        raise InputError(error.message, fix) from None
