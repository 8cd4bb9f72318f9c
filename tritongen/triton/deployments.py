"""The deployments of a rendered repository, as its configs describe them.

The manifest adds only what a config cannot say: where on this machine the sources were.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from tritongen.errors import InputError
from tritongen.formats.manifest import read_manifest
from tritongen.runtime.description import Description
from tritongen.triton.engine_models import (
    ConfiguredEngine,
    descriptions,
    engine_models,
    read_configs,
)
from tritongen.trtllm.placement import Placement
from tritongen.trtllm.releases import Release

_GUIDES_FILE = "xgrammar_tokenizer_info_path"
_PATH_PARAMETERS = (_GUIDES_FILE, "lora_prefetch_dir")


@dataclass(frozen=True)
class HostPath:
    """A folder or file outside the repository that the server reads."""

    label: str
    """A relative path that says what it is: `engine`, `weights`, `adapters/NAME`, ..."""
    source: Path
    """On the machine that rendered."""
    target: PurePosixPath
    """Where the server looks for it."""

    @property
    def is_file(self) -> bool:
        return self.label == _GUIDES_FILE


@dataclass(frozen=True)
class Deployed:
    description: Description
    engine: ConfiguredEngine

    @property
    def release(self) -> Release:
        return Release.parse(self.description.trtllm)

    @property
    def placement(self) -> Placement:
        return self.engine.placement

    @property
    def rehearsal_only(self) -> bool:
        return self.engine.rehearsal_only

    @property
    def downloads(self) -> bool:
        """Whether the server fetches weights from the hub when it starts."""
        return any(not PurePosixPath(model).is_absolute() for _, model in self._weights())

    @property
    def host_paths(self) -> list[HostPath]:
        parameters = self.engine.parameters
        adapters: Mapping[str, str] = self.engine.section("Contract").get("adapters", {})
        paths = [
            *(each for each in self._weights() if PurePosixPath(each[1]).is_absolute()),
            *((f"adapters/{name}", folder) for name, folder in adapters.items()),
            *((key, parameters[key]) for key in _PATH_PARAMETERS if _leaves(parameters.get(key))),
        ]
        others = (HostPath(label, Path(path), PurePosixPath(path)) for label, path in paths)
        return [*self._engine_paths(), *others]

    def _weights(self) -> Iterator[tuple[str, str]]:
        arguments: Mapping[str, Any] = self.engine.section("LLM")
        draft = (arguments.get("speculative_config") or {}).get("speculative_model_dir")
        for label, model in (("weights", arguments.get("model")), ("draft", draft)):
            if model:
                yield label, model

    def _engine_paths(self) -> Iterator[HostPath]:
        parameters, record = self.engine.parameters, self.engine.deployment
        if self.rehearsal_only or not parameters.get("gpt_model_path"):
            return
        decoder = PurePosixPath(parameters["gpt_model_path"])
        encoder = parameters.get("encoder_model_path")
        targets = {"engine": decoder}
        if encoder and PurePosixPath(encoder).parent == decoder.parent:
            targets = {"engine": decoder.parent}
        elif encoder:
            targets["encoder"] = PurePosixPath(encoder)
        for label, target in targets.items():
            as_rendered = record and target == PurePosixPath(record.engine_path or "")
            source = record.engine_source if record and as_rendered else None
            yield HostPath(label, Path(source or target), target)


def _leaves(path: str | None) -> bool:
    """Triton runs in the repository, so a plain relative path lies inside it."""
    return bool(path and (path.startswith("/") or ".." in PurePosixPath(path).parts))


def read_deployments(repository: Path) -> list[Deployed]:
    """Empty for a repository that tritongen did not render."""
    deployments = []
    for model in engine_models(repository, read_manifest(repository)):
        if model.description:
            deployments.append(Deployed(model.description, model))
        elif model.deployment:
            raise InputError(
                f"no config in {repository} describes {model.folder.name}: an earlier tritongen "
                f"rendered it, or {model.deployment.models['bls']} is missing or damaged",
                "render it again.",
            )
    configs = read_configs(repository)
    for description in descriptions(configs.values()).values():
        for name in description.models.values():
            if name not in configs:
                raise InputError(
                    f"{repository / name} is missing or unreadable, and it belongs to the same "
                    f"deployment as {description.models['bls']}",
                    "render it again, or delete all five models of that deployment.",
                )
    return deployments
