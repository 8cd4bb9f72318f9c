"""The `--save-baseline` file: a trusted server's answers, for a candidate to be compared with."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.documents import read_json, write_bytes
from tritongen.errors import InputError
from tritongen.smoke import files
from tritongen.smoke.analysis.tokens import Token
from tritongen.smoke.prompts import TextPrompt

MAX_BYTES = 32 * 2**20
_AGAIN = "record it again with --save-baseline."


@dataclass(frozen=True)
class Recorded:
    question: TextPrompt | str
    """A prompt, or the name of a clip."""
    text: str
    tokens: Sequence[Token] = ()
    """Empty where the server did not let them be seen."""


Baseline = Mapping[str, Sequence[Recorded]]
"""By the name of the entry model."""


def write_baseline(path: Path, baseline: Baseline) -> None:
    models = {name: [_as_json(entry) for entry in entries] for name, entries in baseline.items()}
    text = json.dumps({"version": files.VERSION, "models": models}, indent=1, ensure_ascii=False)
    write_bytes(path, f"{text}\n".encode(errors="backslashreplace"))


def _as_json(entry: Recorded) -> dict[str, Any]:
    if isinstance(entry.question, str):
        return {"clip": entry.question, "text": entry.text}
    return {
        "prompt": entry.question.text,
        "max_tokens": entry.question.max_tokens,
        "text": entry.text,
        "tokens": [token.id for token in entry.tokens],
        "log_probs": [token.log_prob for token in entry.tokens],
    }


def read_baseline(path: Path) -> Baseline:
    document = read_json(path, MAX_BYTES)
    files.check_version(path, document)
    models = document.get("models")
    if not isinstance(models, dict) or not models:
        raise InputError(f"{path} is no baseline: it has no models", _AGAIN)
    baseline = {}
    for name, entries in models.items():
        try:
            baseline[name] = [_entry(entry) for entry in _only(list, entries)]
        except (KeyError, TypeError, ValueError) as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(
                f"{path}: the answers of {name} are damaged: {reason}", _AGAIN
            ) from None
    return baseline


def _entry(entry: Any) -> Recorded:
    text = _only(str, _only(dict, entry)["text"])
    if "clip" in entry:
        return Recorded(_only(str, entry["clip"]), text)
    prompt = TextPrompt(_only(str, entry["prompt"]), _only(int, entry["max_tokens"]))
    ids = _only(list, entry.get("tokens") or [])
    log_probs = _only(list, entry.get("log_probs") or [None] * len(ids))
    if len(log_probs) != len(ids) or not 0 < prompt.max_tokens < 2**31:
        raise ValueError("max_tokens, tokens and log_probs do not fit together")
    tokens = [
        Token(
            _only(int, token),
            p if p is not None and -math.inf < _only(int | float, p) < 0 else None,
        )
        for token, p in zip(ids, log_probs, strict=True)
    ]
    return Recorded(prompt, text, tokens)


def _only(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind) or isinstance(value, bool):
        raise TypeError(f"{json.dumps(value):.60} is of the wrong type")
    return value
