"""A model on the `tensorrtllm` backend, with the engine and the release that it serves."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from tritongen.check.repositories.configs import Config
from tritongen.check.repositories.layout import local_listing
from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment
from tritongen.triton.engine_models import placement_of
from tritongen.trtllm import features
from tritongen.trtllm.engine import Engine, read_build
from tritongen.trtllm.folders import Kind, kind_of
from tritongen.trtllm.parameters import PARAMETERS, PLACEHOLDER, Value, effective
from tritongen.trtllm.placement import Placement
from tritongen.trtllm.releases import Release, Series

DECODER, ENCODER = "gpt_model_path", "encoder_model_path"

# Each release in which the backend began to read a parameter.
_ANY_SERIES = tuple(sorted({parameter.since for parameter in PARAMETERS.values()}))


@dataclass(frozen=True)
class Location:
    """Where this machine has a model's engine."""

    decoder: Path
    encoder: Path | None = None


@dataclass(frozen=True)
class Served:
    config: Config
    location: Location | None
    engine: Engine | None
    release: Release | None
    deployment: Deployment | None

    @property
    def path(self) -> Path:
        return self.config.path

    @property
    def series(self) -> tuple[Series, ...]:
        """Every release that the server may have, oldest first."""
        return (self.release.series,) if self.release else _ANY_SERIES

    @property
    def predates_the_rules(self) -> bool:
        return self.series[0] not in features.KNOWN_BACKEND

    @cached_property
    def values(self) -> dict[str, Value]:
        return effective(self.config.parameters, self.series[-1])

    @property
    def placement(self) -> Placement:
        return placement_of(self.config.name, self.config.message, self.engine)

    def was_set(self, key: str) -> bool:
        """Whether the user asked `render` for this value."""
        return self.deployment is not None and key in self.deployment.settings


def runs_an_engine(config: Config) -> bool:
    if config.message is None:
        return False
    unfilled = PLACEHOLDER.search(config.message.backend) and "gpt_model_type" in config.parameters
    return bool(config.message.backend == "tensorrtllm" or unfilled)


def configured_path(config: Config, key: str) -> str | None:
    value = PARAMETERS[key].as_backend_reads(config.parameters.get(key, ""))
    return None if value is None else str(value)


def local_folder(config: Config, key: str) -> Path | None:
    """The folder that a path parameter means, if this machine has it."""
    value = configured_path(config, key)
    if value is None:
        return None
    if local_listing(value):
        return Path(value)
    # An engine kept in the model's own folder moves with the repository.
    parts = PurePosixPath(value).parts
    if config.name in parts:
        inner = config.path.parent.joinpath(*parts[len(parts) - parts[::-1].index(config.name) :])
        if "config.json" in local_listing(str(inner.absolute())):
            return inner
    return None


def locate(config: Config, given: Path | None) -> Location | None:
    """`given` is the folder in --engine."""
    if given is not None:
        pair = kind_of(given) is Kind.ENCODER_DECODER
        return Location(given / "decoder", given / "encoder") if pair else Location(given)
    decoder = local_folder(config, DECODER)
    return Location(decoder, local_folder(config, ENCODER)) if decoder else None


def read_served(
    config: Config, given: Path | None, deployment: Deployment | None, release: Release | None
) -> Served:
    """The engine comes from a folder where there is one, else from what render recorded of it."""
    location = locate(config, given)
    if location:
        engine = _engine_at(location, config)
    else:
        engine = deployment.engine if deployment and deployment.engine_source else None
    recorded = deployment.release if deployment else None
    is_another = engine and not (deployment and deployment.engine.release == engine.release)
    found = engine.release if engine and is_another else recorded
    return Served(config, location, engine, release or found, deployment)


def _engine_at(location: Location, config: Config) -> Engine | None:
    """None where it is not whole. The engine's own rules say why."""
    try:
        decoder = read_build(location.decoder)
        encoder = read_build(location.encoder) if location.encoder else None
    except InputError:
        return None
    lacks_encoder = configured_path(config, ENCODER) or decoder.architecture == "DecoderModel"
    return None if lacks_encoder and not encoder else Engine(decoder, encoder)
