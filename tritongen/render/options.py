"""What the user asked for, from flags or from a spec."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import Runtime

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


@dataclass(frozen=True)
class Options:
    hf_model: str
    output: Path
    name: str = ""
    engine: Path | None = None
    engine_path: str | None = None
    trtllm: str | None = None
    streaming: bool | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    templates: Path | None = None
    runtime: Runtime = "engine"
    allow: tuple[str, ...] = ()


def from_flags(
    hf_model: str = "", output: Path | None = None, settings: tuple[str, ...] = (), **others: Any
) -> Options:
    if not hf_model:
        raise InputError("--hf-model is missing", "give the model that the engine was built from.")
    stem = others.get("name") or Path(hf_model.partition("@")[0]).resolve().name
    output = output or Path("model_repos", stem)
    return Options(hf_model, output, settings=parse_assignments(settings), **others)


def check_name(name: str, what: str) -> str:
    """A name becomes a folder and a URL segment."""
    if not _NAME.fullmatch(name) or ".." in name:
        raise InputError(
            f"{what} {name!r:.120} cannot name a folder and a URL",
            "use up to 100 letters, digits, '_', '-' and single dots, starting with a letter or "
            "digit.",
        )
    return name


def parse_assignments(assignments: tuple[str, ...]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        key = key.strip()
        if not (key and equals):
            raise InputError(f"--set {assignment!r:.120} is not KEY=VALUE")
        if settings.setdefault(key, value) != value:
            raise InputError(f"--set {key} is given twice, as {settings[key]!r} and {value!r}")
    return settings
