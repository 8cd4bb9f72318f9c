"""What the user asked for, from flags or from a spec."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import Runtime
from tritongen.formats.spec import parse_assignments, read_spec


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
    chat_template: Path | None = None


def from_flags(
    hf_model: str = "", output: Path | None = None, settings: tuple[str, ...] = (), **others: Any
) -> Options:
    if not hf_model:
        raise InputError("--hf-model is missing", "give the model that the engine was built from.")
    stem = others.get("name") or Path(hf_model.partition("@")[0]).resolve().name
    output = output or Path("model_repos", stem)
    return Options(hf_model, output, settings=parse_assignments(settings), **others)


def from_spec(path: Path) -> list[Options]:
    options = []
    for key, entry in read_spec(path).deployments.items():
        values = entry.model_dump(exclude_none=True)
        for name in values.keys() & {"engine", "output", "templates", "chat_template"}:
            values[name] = path.parent / values[name]
        if (model := path.parent / entry.hf_model).exists() or entry.hf_model.startswith("."):
            values["hf_model"] = str(model.absolute())
        values.setdefault("output", path.parent / "model_repos" / key)
        values |= {"settings": values.pop("set"), "allow": tuple(entry.allow)}
        options.append(Options(**values))
    return options
