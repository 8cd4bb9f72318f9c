"""The record in a rendered repository: what it was made from, and which files are tritongen's."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path, PurePosixPath
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from tritongen.documents import read_json
from tritongen.errors import InputError
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.releases import Release

FILE_NAME = "tritongen.json"
FORMAT_VERSION = 1

Runtime = Literal["engine", "pytorch"]
ROLES = ("ensemble", "preprocessing", "engine", "postprocessing", "bls")


@dataclass(frozen=True)
class Deployment:
    name: str
    """Empty for the deployment that owns the plain model names."""
    runtime: Runtime
    trtllm: str
    weights: str
    """A Hugging Face id, or an absolute folder."""
    revision: str | None
    engine: Engine
    """As read, or as planned from the Hugging Face config where `engine_source` is None."""
    engine_source: str | None
    """The folder that was read, on the machine that rendered."""
    engine_path: str | None
    """Where the server sees the engine. None on PyTorch, and for a rehearsal-only deployment."""
    streaming: bool
    settings: Mapping[str, str]
    """The user's `--set` values."""
    models: Mapping[str, str]
    """Model names by role."""
    files: Mapping[str, str] = field(default_factory=dict)
    """SHA-256 by path within the repository."""

    @property
    def release(self) -> Release:
        return Release.parse(self.trtllm)

    @property
    def engine_instances(self) -> int:
        return int(self.settings.get("engine_instance_count", 1))

    @property
    def gpus(self) -> list[int]:
        """One entry for each rank of each instance."""
        first = ",".join(map(str, range(self.engine.decoder.world_size)))
        groups = self.settings.get("gpu_device_ids", first).split(";")
        instances = range(self.engine_instances)
        return [int(gpu) for i in instances for gpu in groups[i % len(groups)].split(",")]

    @property
    def rehearsal_only(self) -> bool:
        return self.runtime == "engine" and self.engine_path is None


@dataclass(frozen=True)
class Manifest:
    deployments: tuple[Deployment, ...] = ()
    shared_files: Mapping[str, str] = field(default_factory=dict)
    """Files that serve all deployments, such as requirements.txt."""

    @property
    def files(self) -> dict[str, str]:
        owned = (item for deployment in self.deployments for item in deployment.files.items())
        return {**self.shared_files, **dict(owned)}

    def serving(self, engine_model: str) -> Deployment | None:
        """The deployment whose engine is the model of this name."""
        return next((d for d in self.deployments if d.models["engine"] == engine_model), None)

    def to_bytes(self) -> bytes:
        document = {"version": FORMAT_VERSION, **asdict(self)}
        return (json.dumps(document, indent=2, sort_keys=True) + "\n").encode()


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
        manifest: Manifest = _typed(Manifest, {k: v for k, v in document.items() if k != "version"})
        for deployment in manifest.deployments:
            if not (
                deployment.release and deployment.gpus and deployment.models.keys() >= {*ROLES}
            ):
                raise ValueError(f"deployment {deployment.name!r} is incomplete")
        for name in manifest.files:
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                raise ValueError(f"{name} lies outside the repository")
    except (TypeError, ValueError, InputError) as error:
        raise InputError(
            f"{path} is damaged: {error}",
            "restore it, or delete it and render again with --force.",
        ) from error
    return manifest


def _typed(kind: Any, value: Any) -> Any:
    """JSON as an instance of the annotated type `kind`, or a TypeError."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None else _typed(arguments[0], value)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        return kind(**{key: _typed(hints.get(key), item) for key, item in value.items()})
    if origin is Mapping and isinstance(value, dict):
        return {key: _typed(arguments[1], item) for key, item in value.items()}
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(arguments[0], item) for item in value)
    if type(value) is kind or (origin is Literal and value in arguments):
        return value
    raise TypeError(f"unexpected value {value!r:.60}")
