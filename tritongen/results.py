"""What `check` and `smoke` share when they report: statuses, the verdict and the JSON form."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

Status = Literal["pass", "warn", "fail", "skip"]

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def is_ok(statuses: Iterable[Status], strict: bool) -> bool:
    return not any(status == "fail" or (strict and status == "warn") for status in statuses)


def as_json(results: Sequence[Mapping[str, Any]], strict: bool, **beside: Any) -> str:
    """The `--format json` object. Each result has at least `id`, `status` and `message`."""
    ok = is_ok((result["status"] for result in results), strict)
    return json.dumps({"version": 1, "ok": ok, **beside, "results": results}, indent=2)


def printable(text: str) -> str:
    """Someone else's text with control characters spelt out: safe for a terminal and for XML."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
