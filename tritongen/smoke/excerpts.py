"""Prompts, replies and tensors, short enough for a report."""

import json
from collections.abc import Mapping
from typing import Any


def shorten(text: str, limit: int) -> str:
    """Both ends of a long text: a prompt's point and a reply's fault tend to come last."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} ... {text[-(limit // 2) :]}"


def quoted(text: str, limit: int = 70) -> str:
    return json.dumps(shorten(text, limit), ensure_ascii=False)


def abridged(tensors: Mapping[str, Any], limit: int) -> str:
    """As JSON, with each long string or list cut to about `limit` characters."""

    def show(value: Any) -> str:
        if isinstance(value, str):
            return quoted(value, limit)
        if isinstance(value, bytes):
            return f'"<{len(value):,} bytes>"'
        if not isinstance(value, list):
            return json.dumps(value)
        if len(value) > limit // 6:
            return f"[{', '.join(map(show, value[:3]))}, ... {len(value):,} values]"
        return f"[{', '.join(map(show, value))}]"

    pairs = (f"{quoted(key)}: {show(value)}" for key, value in tensors.items())
    return shorten("{" + ", ".join(pairs) + "}", 4 * limit)
