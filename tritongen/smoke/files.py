"""The files that smoke writes: JUnit reports and baselines."""

import os
from pathlib import Path

from tritongen.errors import InputError


def refuse_unwritable(path: Path | None) -> None:
    """Before the run, so that its results are not lost after it."""
    if path is None:
        return
    place = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not os.access(place, os.W_OK) or (place != path and not place.is_dir()):
        raise InputError(f"{path} cannot be written")


def write(path: Path, content: bytes) -> None:
    """Whole or not at all, so that a full disk does not cost the previous file."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # Such as /dev/stdout.
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
