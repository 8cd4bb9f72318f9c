"""What the user asked for, from flags or from a spec."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import SpecOrigin
from tritongen.formats.spec import parse_assignments, read_spec
from tritongen.hub import public_name
from tritongen.trtllm.llm_arguments import DRAFT_MODEL
from tritongen.trtllm.releases import Runtime

DEFAULT_OUTPUTS = "model_repos"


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
    hooks: Path | None = None
    served_names: tuple[str, ...] = ()
    model_names: Mapping[str, str] = field(default_factory=dict)
    """By role."""
    adapters: Mapping[str, str] = field(default_factory=dict)
    """Folders by name."""
    spec: Path | None = None
    spec_key: str = ""

    def recorded_flags(self) -> dict[str, str]:
        files = {
            "--hooks": self.hooks,
            "--templates": self.templates,
            "--chat-template": self.chat_template,
        }
        flags = {flag: path.resolve().name for flag, path in files.items() if path}
        flags |= {f"--adapter {name}": Path(each).name for name, each in self.adapters.items()}
        return flags | (
            {"--served-name": ", ".join(self.served_names)} if self.served_names else {}
        )

    def recorded_spec(self) -> SpecOrigin | None:
        if self.spec is None:
            return None
        folder = self.output.resolve()
        file = Path(os.path.relpath(self.spec.resolve(), folder)).as_posix()
        return SpecOrigin(file=file, key=self.spec_key, repository=folder.name)


def from_flags(
    hf_model: str = "",
    output: Path | None = None,
    settings: tuple[str, ...] = (),
    model_names: tuple[str, ...] = (),
    adapters: tuple[str, ...] = (),
    **others: Any,
) -> Options:
    if not hf_model:
        raise InputError("--hf-model is missing", "give the model that the engine was built from.")
    model = public_name(str(Path(hf_model.partition("@")[0]).resolve()))
    return Options(
        hf_model,
        output or Path(DEFAULT_OUTPUTS, others.get("name") or Path(model).name),
        settings=parse_assignments(settings),
        model_names=parse_assignments(model_names, "--model-name", "ROLE=NAME"),
        adapters=parse_assignments(adapters, "--adapter", "NAME=DIR"),
        **others,
    )


def from_spec(path: Path) -> list[Options]:
    options = []
    for key, entry in read_spec(path).deployments.items():
        values = entry.model_dump(exclude_none=True)
        for name in values.keys() & {"engine", "output", "templates", "chat_template", "hooks"}:
            values[name] = path.parent / values[name]
        if (model := path.parent / entry.hf_model).exists() or entry.hf_model.startswith("."):
            values["hf_model"] = str(model.absolute())
        values.setdefault("output", path.parent / DEFAULT_OUTPUTS / key)
        values |= {
            "settings": values.pop("set"),
            "allow": tuple(entry.allow),
            "served_names": tuple(entry.served_names),
            "adapters": {name: str(path.parent / each) for name, each in entry.adapters.items()},
        }
        draft = entry.set.get(DRAFT_MODEL)
        if draft and (path.parent / draft).is_dir():
            values["settings"][DRAFT_MODEL] = str(path.parent / draft)
        options.append(Options(**values, spec=path, spec_key=key))
    return options
