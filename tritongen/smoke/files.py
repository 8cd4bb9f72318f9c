"""Checks on the files that the user names: cases, baselines and JUnit reports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tritongen.errors import InputError, did_you_mean

VERSION = 1


def check_version(path: Path, document: Mapping[str, Any]) -> None:
    version = document.get("version")
    if version is None:
        raise InputError(f"{path} has no version", f"add `version: {VERSION}` at the top.")
    if isinstance(version, dict | list) or str(version).strip() not in (
        f"{VERSION}",
        f"{VERSION}.0",
    ):
        shown = "?" if isinstance(version, dict | list) else f"{version!s:.20}"
        fix = "a later version needs a later tritongen."
        raise InputError(f"{path} has version {shown}, and tritongen reads {VERSION}", fix)


def check_keys(place: str, mapping: Any, known: Sequence[str] | None) -> None:
    if not isinstance(mapping, dict):
        keys = f", with {', '.join(known)}" if known else ""
        raise InputError(f"{place} must be a mapping of keys to values{keys}")
    for key in mapping:
        if known and key not in known:
            raise InputError(f"{place} has the unknown key {key!r:.60}", did_you_mean(key, known))


def refuse_unwritable(path: Path | None) -> None:
    """Before the run, so that its results are not lost after it."""
    if path is None:
        return
    place = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not os.access(place, os.W_OK) or (place != path and not place.is_dir()):
        raise InputError(f"{path} cannot be written")
