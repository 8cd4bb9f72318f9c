"""The record in a rendered repository: what it was made from, and which files are tritongen's."""

import json
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from tritongen import __version__
from tritongen.documents import read_json
from tritongen.errors import InputError
from tritongen.formats.validation import Invalid, as_input_error
from tritongen.runtime.description import ROLES
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.llm_arguments import FREE_FRACTION
from tritongen.trtllm.parameters import KV_FRACTION
from tritongen.trtllm.releases import Release, Runtime

FILE_NAME = "tritongen.json"
FORMAT_VERSION = 1
_KV_FRACTIONS = (KV_FRACTION, FREE_FRACTION)


def _inside(path: str) -> str:
    if {"", ".", ".."} & {*path.split("/")} or {*"\\:\0"} & {*path}:
        raise Invalid(f"{path!r:.120} lies outside the repository")
    return path


_Inside = Annotated[str, AfterValidator(_inside)]


def _with_unknown_fields(value: Any) -> Any:
    """pydantic keeps a dataclass's unknown fields as attributes, but does not write them."""
    if not is_dataclass(value):
        return value
    return {name: _with_unknown_fields(each) for name, each in vars(value).items()}


class _Stored(BaseModel):
    """Fields that a later tritongen wrote are kept."""

    model_config = ConfigDict(extra="allow", frozen=True)


class SpecOrigin(_Stored):
    file: str
    """From the repository's folder."""
    key: str
    repository: str
    """The name of that folder, by which a copy of it is told apart."""


class Deployment(_Stored):
    name: str
    """Empty for the deployment that owns the plain model names."""
    runtime: Runtime
    trtllm: str
    weights: str
    """A Hugging Face id, or an absolute folder."""
    revision: str | None
    engine: Annotated[Engine, PlainSerializer(_with_unknown_fields)]
    """As read, or as planned from the Hugging Face config where `engine_source` is None."""
    engine_source: str | None
    """The folder that was read, on the machine that rendered."""
    engine_path: str | None
    """Where the server sees the engine. None on PyTorch, and for a rehearsal-only deployment."""
    streaming: bool
    settings: dict[str, str]
    """The user's `--set` values."""
    models: dict[str, _Inside]
    """Model names by role."""
    files: dict[_Inside, str] = Field(default_factory=dict)
    """SHA-256 by path within the repository."""
    template_kv_fraction: float | None = None
    """The KV cache fraction that the user's template fixes."""
    requirements: str | None = None
    """What the user's template gave for requirements.txt."""
    flags: dict[str, str] | None = None
    """Those that no other field shows, to compare the next render with."""
    spec: SpecOrigin | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> "Deployment":
        try:
            Release.parse(self.trtllm), Release.parse(self.engine.decoder.version)
        except InputError as error:
            raise Invalid(error.message) from None
        if missing := {*ROLES} - self.models.keys():
            raise Invalid(f"models lacks {min(missing)}")
        if not 0 <= (self.fixed_kv_fraction or 0) <= 1:
            raise Invalid(f"{KV_FRACTION} is no fraction")
        if self.engine.decoder.world_size < 1:
            raise Invalid(f"deployment {self.name!r} has no ranks")
        return self

    @property
    def release(self) -> Release:
        return Release.parse(self.trtllm)

    @property
    def fixed_kv_fraction(self) -> float | None:
        """Where `--set` or a template chose it. Otherwise it is a share, which `render` revises."""
        chosen = (float(self.settings[key]) for key in _KV_FRACTIONS if key in self.settings)
        return next(chosen, self.template_kv_fraction)

    @property
    def rehearsal_only(self) -> bool:
        return self.runtime == "engine" and self.engine_path is None


class Manifest(_Stored):
    version: int = FORMAT_VERSION
    tritongen_version: str | None = None
    """Of the last render. 0.1.0 did not record it."""
    deployments: tuple[Deployment, ...] = ()
    shared_files: dict[_Inside, str] = Field(default_factory=dict)
    """Files that serve all deployments, such as requirements.txt."""

    @property
    def files(self) -> dict[str, str]:
        owned = (item for deployment in self.deployments for item in deployment.files.items())
        return {**self.shared_files, **dict(owned)}

    def serving(self, engine_model: str) -> Deployment | None:
        """The deployment whose engine is the model of this name."""
        return next((d for d in self.deployments if d.models["engine"] == engine_model), None)

    def revised(self, deployments: list[Deployment], shared_files: dict[str, str]) -> "Manifest":
        """With these deployments and no others, and with the fields that are unknown here."""
        earlier = {deployment.name: deployment for deployment in self.deployments}
        merged = []
        for new in sorted(deployments, key=lambda deployment: deployment.name):
            old = earlier.get(new.name, new)
            engine = old.engine if old.engine == new.engine else new.engine
            # Flags that give the same files do not take a deployment out of its spec.
            spec = new.spec or (old.spec if old.files == new.files else None)
            merged.append(old.model_copy(update={**dict(new), "engine": engine, "spec": spec}))
        changes = {"deployments": tuple(merged), "shared_files": shared_files}
        return self.model_copy(update={**changes, "tritongen_version": __version__})

    def to_bytes(self) -> bytes:
        return (json.dumps(self.model_dump(), indent=2, sort_keys=True) + "\n").encode()


def read_manifest(repository: Path) -> Manifest | None:
    """None for a repository that tritongen did not render."""
    path = repository / FILE_NAME
    if not path.is_file():
        return None
    document = read_json(path)
    version = document.get("version")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has the unknown format version {version!r:.20}", "upgrade tritongen."
        )
    try:
        # Only JSON can be validated strictly, and it cannot hold a path that is not UTF-8.
        text = json.dumps(document, ensure_ascii=False).encode(errors="replace")
        Manifest.model_validate_json(text, strict=True)
        return Manifest.model_validate(document)
    except ValidationError as error:
        raise InputError(
            as_input_error(error, f"{path} is damaged").message,
            "restore it, or delete it and render again with --force.",
        ) from None
