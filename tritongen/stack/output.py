"""Writing a stack's file without losing edits. The first line holds a checksum of the rest."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tritongen.documents import write_bytes
from tritongen.errors import InputError

_HEADER = b"# Written by tritongen stack, which will not overwrite your edits. Checksum: "


@dataclass(frozen=True)
class Document:
    text: str
    notes: list[str]
    """What its reader should know, or has yet to do."""
    companions: Mapping[Path, str] = field(default_factory=dict)
    """The files that it refers to, and that are written with it."""


def _with_checksum(body: bytes) -> bytes:
    return _HEADER + hashlib.sha256(body).hexdigest()[:16].encode() + b"\n" + body


def file_content(text: str) -> bytes:
    try:
        return _with_checksum(text.encode())
    except UnicodeEncodeError as error:
        line = text[: error.end].rpartition("\n")[2].strip()
        raise InputError(f"YAML cannot hold a path that is not valid UTF-8: {line}") from None


def save(texts: Mapping[Path, str], force: bool) -> None:
    contents = {path: file_content(text) for path, text in texts.items()}
    for path in contents:
        if path.is_file() and not force:
            _refuse_if_edited(path)
    for path, content in contents.items():
        write_bytes(path, content)


def _refuse_if_edited(path: Path) -> None:
    # Git on Windows changes line endings, which does not count as an edit.
    old = path.read_bytes().replace(b"\r\n", b"\n")
    if old and old != _with_checksum(old.partition(b"\n")[2]):
        fate = "edited by hand" if _HEADER in old else "not written by tritongen"
        raise InputError(
            f"{path} was {fate}, and would be lost",
            "choose another -o, or overwrite it with --force.",
        )
