"""The engine models of a repository, whoever wrote it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tritongen.documents import read_json, read_text
from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment, Manifest
from tritongen.runtime import settings
from tritongen.runtime.description import Description
from tritongen.triton import pbtxt
from tritongen.trtllm import features
from tritongen.trtllm.engine import Engine, read_build
from tritongen.trtllm.memory import kv_need
from tritongen.trtllm.parameters import KV_FRACTION, effective
from tritongen.trtllm.placement import Placement

MODEL_COPY = "model"
"""In a PyTorch model's version folder: the configs of the Hugging Face model that it serves."""


@dataclass(frozen=True)
class ConfiguredEngine:
    folder: Path
    config: pbtxt.ModelConfig
    deployment: Deployment | None
    """The manifest's record of what it was rendered from."""
    description: Description | None = None

    @property
    def parameters(self) -> dict[str, str]:
        return pbtxt.parameters(self.config)

    @property
    def instances(self) -> int:
        return pbtxt.instance_count(self.config)

    @property
    def placement(self) -> Placement:
        placement = placement_of(self.folder.name, self.config, self.find_engine())
        if not (described := self.description):
            return placement
        return replace(
            placement, world_size=described.world_size, has_encoder=described.has_encoder
        )

    @property
    def rehearsal_only(self) -> bool:
        """Whether it was rendered without an engine, and has not been given one since."""
        if not (self.deployment and self.deployment.rehearsal_only):
            return False
        path = self.parameters.get("gpt_model_path", "")
        return path.removesuffix("/decoder") == placeholder_path(self.deployment.name)

    def section(self, name: str) -> Mapping[str, Any]:
        """On PyTorch, `LLM` or `Contract` from the model's settings.json. Empty on an engine."""
        if self.config.backend != "python":
            return {}
        path = self.folder / "1" / settings.FILE_NAME
        if not isinstance(section := read_json(path).get(name), dict):
            raise InputError(f"{path} has no section {name}", "render it again.")
        return section

    def find_engine(self) -> Engine | None:
        """From the manifest, the config's paths, or the version folder that people copy it to."""
        if self.deployment:
            return self.deployment.engine
        decoder, encoder = (self.parameters.get(f"{key}_model_path") for key in ("gpt", "encoder"))
        for folder in [*([Path(decoder)] if decoder else []), self.folder / "1"]:
            try:
                has_encoder = encoder and Path(encoder).is_dir()
                return Engine(
                    read_build(folder), read_build(Path(encoder or "")) if has_encoder else None
                )
            except InputError:
                continue
        return None


def placeholder_path(name: str) -> str:
    """The `gpt_model_path` of a deployment that was rendered for rehearsal only."""
    return f"/engines/{name or 'default'}"


def placement_of(name: str, config: pbtxt.ModelConfig, engine: Engine | None) -> Placement:
    """As the config says, whatever `render` once planned."""
    values = effective(pbtxt.parameters(config), features.KNOWN_BACKEND.first)
    fraction = values.get(KV_FRACTION)
    return Placement(
        model=name,
        world_size=engine.decoder.world_size if engine else 1,
        instances=pbtxt.instance_count(config),
        device_ids=str(values.get("gpu_device_ids", "")),
        has_encoder="encoder_model_path" in values or bool(engine and engine.encoder),
        on_pytorch=config.backend == "python",
        kv_fraction=None if fraction is None else float(fraction),
        kv_need=kv_need(engine) if engine else None,
    )


def read_configs(repository: Path) -> dict[str, pbtxt.ModelConfig]:
    """By folder. Triton has its own words for one that is unreadable, which `check` explains."""
    configs = {}
    for path in sorted(repository.glob("*/config.pbtxt")):
        with suppress(InputError, pbtxt.ConfigSyntaxError, RecursionError):
            configs[path.parent.name] = pbtxt.parse(read_text(path, pbtxt.MAX_BYTES))
    return configs


def descriptions(configs: Iterable[pbtxt.ModelConfig]) -> dict[str, Description]:
    """By the name of the engine model."""
    found = (Description.from_parameters(pbtxt.parameters(config)) for config in configs)
    return {each.models["engine"]: each for each in found if each}


def engine_models(repository: Path, manifest: Manifest | None) -> Iterator[ConfiguredEngine]:
    configs = read_configs(repository)
    described = descriptions(configs.values())
    for name, config in configs.items():
        deployment = manifest.serving(name) if manifest else None
        if config.backend == "tensorrtllm" or deployment or name in described:
            yield ConfiguredEngine(repository / name, config, deployment, described.get(name))
