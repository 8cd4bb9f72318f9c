"""The user's own requests and expectations, from --cases."""

import json
import math
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tritongen.errors import did_you_mean
from tritongen.formats.cases import Case, Expectations, read_cases
from tritongen.smoke import clips
from tritongen.smoke.analysis import blanks, causes, transcripts
from tritongen.smoke.clips import Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.models import ServedModel
from tritongen.smoke.prompts import OWN_PROMPT_TOKENS, ProbePrompt, Question
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped

_MOST_LISTED = 10
_MATCH_SECONDS = 3
_SEARCH = "import json, re, sys; sys.exit(not re.search(*json.load(sys.stdin)))"
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class LoadedCase:
    name: str
    question: Question
    """Its fields are as they were typed, since only the model's config gives their types."""
    case: Case

    def is_for(self, model: ServedModel) -> bool:
        kind = "speech" if isinstance(self.question, Clip) else "text"
        named = model.name in self.case.model if self.case.model else not model.same_as
        return kind == model.kind and named

    def question_for(self, model: ServedModel) -> Question:
        """Raises ValueError for a field that `model` lacks, or whose value it cannot take."""
        fields = {name: _typed(model, name, v) for name, v in self.question.fields.items()}
        return replace(self.question, fields=fields)


def load(path: Path) -> list[LoadedCase]:
    loaded = []
    for number, case in enumerate(read_cases(path), 1):
        fields = {name: list(texts) for name, texts in case.request.items() if texts}
        question: Question
        if case.audio:
            samples = clips.read(path.parent / case.audio.replace("\\", "/"))
            question = Clip(case.audio, samples, case.expect.transcript, fields)
        else:
            fields.pop("max_tokens", None)
            limit, is_exact = case.max_tokens or OWN_PROMPT_TOKENS, bool(case.max_tokens)
            question = ProbePrompt(
                case.prompt, limit, fields=fields, as_typed=True, is_exact=is_exact
            )
        loaded.append(LoadedCase(case.name or f"case {number}", question, case))
    return loaded


def cases(every: Sequence[LoadedCase], session: Session) -> ProbeVerdict:
    """Fails on a case of `--cases` whose reply is an error, is blank, or misses an expectation.
    Warns of a case that no model takes."""
    mine = [case for case in every if case.is_for(session.model)]
    # Requests of different beam widths end each other on older executors.
    width = 1 if any("beam_width" in case.question.fields for case in mine) else 0
    outcomes = session.overlap(lambda case: _try_case(session, case), mine, width)
    ran = [(case, verdict) for case, verdict in zip(mine, outcomes, strict=True) if verdict]
    if not ran:
        return skipped("no case is for this model")
    bad = [(case, verdict) for case, verdict in ran if verdict.status == "fail"]
    if not bad:
        return passed(f"all {len(ran)} cases meet their expectations")
    lines = [f"{len(bad)} of {len(ran)} cases fail", *(f"{c.name}: {v.message}" for c, v in bad)]
    shown = [exchange for _, verdict in bad[:_MOST_LISTED] for exchange in verdict.evidence]
    cause = "\n".join(dict.fromkeys(verdict.cause for _, verdict in bad))
    return failed("\n".join(lines), cause, *shown)


def _try_case(session: Session, case: LoadedCase) -> ProbeVerdict | None:
    try:
        question = case.question_for(session.model)
    except ValueError as error:
        cause = "Triton would ignore an unknown field without a word, so the case was not sent."
        return failed(str(error), f"{cause} Correct it, or give the case a `model`.")
    answer = session.try_ask(question)
    if answer.is_overlong_clip and not case.case.model:
        return None
    if answer.exchange.failure:
        return causes.request_failed(answer.exchange)
    if answer.is_blank and "" not in case.case.expect.equals:
        message = f"the reply is {blanks.shape(answer)}"
        return failed(message, blanks.diagnose(session, answer), answer.exchange)
    if misses := list(_misses(case.case.expect, answer.text)):
        cause = "The model, or its quantisation, answers otherwise than the case expects."
        return failed(f"{quoted(answer.text)} {' and '.join(misses)}", cause, answer.exchange)
    return passed("")


def _misses(expect: Expectations, reply: str) -> Iterator[str]:
    yield from (f"lacks {quoted(text)}" for text in expect.contains if text not in reply)
    yield from (f"holds {quoted(text)}" for text in expect.not_contains if text in reply)
    if expect.equals and reply.strip() not in map(str.strip, expect.equals):
        yield f"is not {' or '.join(map(quoted, expect.equals))}"
    yield from filter(None, (_mismatch(pattern, reply) for pattern in expect.matches))
    allowed = transcripts.MAX_ERROR_RATE if expect.max_wer is None else expect.max_wer
    if expect.transcript and (rate := transcripts.error_rate(expect.transcript, reply)) > allowed:
        yield f"has a word error rate of {rate:.0%}, over {allowed:.0%}"


def _mismatch(pattern: str, reply: str) -> str | None:
    """In a process of its own, since nothing else can stop a pattern that backtracks."""
    command, given = [sys.executable, "-IS", "-c", _SEARCH], json.dumps([pattern, reply]).encode()
    try:
        search = subprocess.run(command, input=given, capture_output=True, timeout=_MATCH_SECONDS)
    except subprocess.TimeoutExpired:
        return f"cannot be judged: {quoted(pattern)} backtracks for over {_MATCH_SECONDS} s"
    return f"does not match {quoted(pattern)}" if search.returncode else None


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
