"""The engine models of a repository, whoever wrote it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritongen.documents import read_text
from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment, Manifest
from tritongen.triton import pbtxt
from tritongen.trtllm.engine import Engine, read_build
from tritongen.trtllm.memory import kv_need
from tritongen.trtllm.parameters import KV_FRACTION, effective
from tritongen.trtllm.placement import Placement
from tritongen.trtllm.releases import OLDEST


@dataclass(frozen=True)
class ConfiguredEngine:
    folder: Path
    config: pbtxt.ModelConfig
    deployment: Deployment | None

    @property
    def parameters(self) -> dict[str, str]:
        return pbtxt.parameters(self.config)

    @property
    def instances(self) -> int:
        return pbtxt.instance_count(self.config)

    @property
    def placement(self) -> Placement:
        return placement_of(self.folder.name, self.config, self.find_engine())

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


def placement_of(name: str, config: pbtxt.ModelConfig, engine: Engine | None) -> Placement:
    """As the config says, whatever `render` once planned."""
    values = effective(pbtxt.parameters(config), OLDEST)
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


def engine_models(repository: Path, manifest: Manifest | None) -> Iterator[ConfiguredEngine]:
    for path in sorted(repository.glob("*/config.pbtxt")):
        try:
            config = pbtxt.parse(read_text(path, pbtxt.MAX_BYTES))
        except (InputError, pbtxt.ConfigSyntaxError, RecursionError):
            # Triton has its own words for this, which the log rules explain.
            continue
        deployment = manifest.serving(path.parent.name) if manifest else None
        if config.backend == "tensorrtllm" or deployment:
            yield ConfiguredEngine(path.parent, config, deployment)
