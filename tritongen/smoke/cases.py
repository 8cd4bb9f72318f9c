"""The user's own requests and expectations, from a `--cases` file."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tritongen.documents import read_json, read_yaml
from tritongen.errors import InputError, did_you_mean
from tritongen.smoke import clips
from tritongen.smoke.analysis import transcripts
from tritongen.smoke.clips import Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.files import check_keys, check_version
from tritongen.smoke.models import ServedModel
from tritongen.smoke.prompts import OWN_PROMPT_TOKENS, TextPrompt
from tritongen.smoke.session import Question

MAX_CASES = 1000
_CASE_KEYS = ("name", "model", "prompt", "audio", "request", "expect")
_EXPECT_KEYS = ("contains", "not_contains", "equals", "matches", "transcript", "max_wer")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Case:
    name: str
    question: Question
    """Its fields are as they were typed, since only the model's config gives their types."""
    models: Sequence[str] = ()
    contains: Sequence[str] = ()
    not_contains: Sequence[str] = ()
    equals: Sequence[str] = ()
    matches: Sequence[re.Pattern[str]] = ()
    max_wer: float = transcripts.MAX_ERROR_RATE

    def is_for(self, model: ServedModel) -> bool:
        kind = "speech" if isinstance(self.question, Clip) else "text"
        return kind == model.kind and (not self.models or model.name in self.models)

    def question_for(self, model: ServedModel) -> Question:
        """Raises ValueError for a field that `model` lacks, or whose value it cannot take."""
        fields = {name: _typed(model, name, v) for name, v in self.question.fields.items()}
        return replace(self.question, fields=fields)

    def misses(self, reply: str) -> Iterator[str]:
        yield from (f"lacks {quoted(text)}" for text in self.contains if text not in reply)
        yield from (f"holds {quoted(text)}" for text in self.not_contains if text in reply)
        if self.equals and reply.strip() not in map(str.strip, self.equals):
            yield f"is not {' or '.join(map(quoted, self.equals))}"
        yield from (
            f"does not match {quoted(p.pattern)}" for p in self.matches if not p.search(reply)
        )
        if isinstance(self.question, Clip) and self.question.transcript:
            rate = transcripts.error_rate(self.question.transcript, reply)
            if rate > self.max_wer:
                yield f"has a word error rate of {rate:.0%}, over {self.max_wer:.0%}"


def read_cases(path: Path) -> list[Case]:
    # YAML's own types would turn `no` into False and `007` into 7.
    is_json = path.suffix.lower() == ".json"
    document = read_json(path) if is_json else read_yaml(path, scalars_as_text=True)
    check_keys(str(path), document, ("version", "cases"))
    check_version(path, document)
    entries = document.get("cases")
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path} has no cases", "add `cases:` with a list of them.")
    if len(entries) > MAX_CASES:
        raise InputError(f"{path} has {len(entries):,} cases, past the limit of {MAX_CASES:,}")
    return [_case(path, number, entry) for number, entry in enumerate(entries, 1)]


def _case(path: Path, number: int, entry: Any) -> Case:
    place = f"{path}: case {number}"
    check_keys(place, entry, _CASE_KEYS)
    expect, request = entry.get("expect") or {}, entry.get("request") or {}
    check_keys(f"{place}: expect", expect, _EXPECT_KEYS)
    check_keys(f"{place}: request", request, None)

    def texts(owner: Mapping[str, Any], key: str) -> list[str]:
        value = owner.get(key)
        values = value if isinstance(value, list) else [] if value is None else [value]
        if any(isinstance(each, dict | list) or each is None for each in values):
            raise InputError(f"{place}: {key} must be text", "put the value in quotes.")
        return [str(each) for each in values]

    def text(owner: Mapping[str, Any], key: str) -> str:
        if isinstance(owner.get(key), list):
            raise InputError(f"{place}: {key} must be one text", "put the value in quotes.")
        return "".join(texts(owner, key))

    # An empty expectation would hold for any reply.
    for key in (key for key in expect if key != "equals" and not any(texts(expect, key))):
        raise InputError(f"{place}: {key} is empty", "give it a value, or remove it.")
    if taken := request.keys() & {"text_input", "WAV", "WAV_LENS", "audio"}:
        raise InputError(f"{place}: {min(taken)} comes from prompt or audio, not from request")
    fields = {name: texts(request, name) for name in request if texts(request, name)}
    prompt, audio = text(entry, "prompt"), text(entry, "audio")
    question: Question
    if bool(prompt.strip()) == bool(audio):
        raise InputError(f"{place} needs either a prompt or audio")
    if audio:
        samples = clips.read(path.parent / audio.replace("\\", "/"))
        question = Clip(audio, samples, text(expect, "transcript"), fields)
    elif "transcript" in expect or "max_wer" in expect:
        raise InputError(f"{place}: transcript and max_wer go with audio, not with a prompt")
    else:
        limit = _number(place, "max_tokens", text(request, "max_tokens"), OWN_PROMPT_TOKENS)
        if limit < 1 or limit % 1:
            raise InputError(f"{place}: max_tokens must be a whole number, 1 or more")
        fields.pop("max_tokens", None)
        question = TextPrompt(prompt, int(limit), fields=fields)
    if "max_wer" in expect and not text(expect, "transcript"):
        raise InputError(f"{place}: max_wer needs a transcript to compare with")
    try:
        patterns = [re.compile(pattern) for pattern in texts(expect, "matches")]
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"{place}: matches is no regular expression: {error}") from error
    return Case(
        text(entry, "name") or f"case {number}",
        question,
        texts(entry, "model"),
        texts(expect, "contains"),
        texts(expect, "not_contains"),
        texts(expect, "equals"),
        patterns,
        _number(place, "max_wer", text(expect, "max_wer"), transcripts.MAX_ERROR_RATE),
    )


def _number(place: str, key: str, text: str, default: float) -> float:
    try:
        number = float(text or default)
    except ValueError:
        number = math.nan
    if not 0 <= number < 2**31:
        raise InputError(f"{place}: {key} is {quoted(text)}, not a number such as {default}")
    return number


def _typed(model: ServedModel, name: str, texts: list[str]) -> Any:
    tensor = model.tensor(name)
    if tensor is None and not model.assumed:
        raise ValueError(f"the model has no input {name}: {did_you_mean(name, model.inputs)}")
    datatype = tensor.datatype if tensor else _guessed_type(texts)
    try:
        values = [_scalar(datatype, text) for text in texts]
    except (KeyError, ValueError):
        raise ValueError(f"{name} is {datatype}, which {', '.join(texts)} is not") from None
    return values[0] if len(values) == 1 else values


def _scalar(datatype: str, text: str) -> Any:
    if datatype == "BYTES":
        return text
    if datatype == "BOOL":
        return _TRUTHS[text.lower()]
    if "INT" in datatype:
        return int(text)
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _guessed_type(texts: list[str]) -> str:
    """For an input of a model whose config is hidden."""
    patterns = {"BOOL": "(?i)true|false", "INT64": r"-?\d+", "FP32": r"-?\d*\.\d+"}
    matching = (kind for kind, p in patterns.items() if all(re.fullmatch(p, t) for t in texts))
    return next(matching, "BYTES")
