"""What a family of models is given, and what it decides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tritongen.formats.manifest import Deployment
from tritongen.render.sources import Sources
from tritongen.render.triton_settings import TritonSettings
from tritongen.render.wiring import Wiring
from tritongen.runtime.description import Description, Kind
from tritongen.runtime.engine.contract import Contract
from tritongen.trtllm.parameters import Parameter, Value


@dataclass(frozen=True)
class EnginePlan:
    """The engine model, which is planned before the models around it."""

    sources: Sources
    deployment: Deployment
    contract: Contract
    parameters: Mapping[str, Value]
    """Those that take effect."""
    triton: TritonSettings
    settings: Mapping[str, Value]
    """The values of `Family.settings` that the user set."""
    description: Description
    """Without the fields that the family supplies."""


@dataclass(frozen=True)
class EntryPlan:
    """The models around the engine: the ensemble, its steps and the BLS."""

    wiring: Wiring
    settings: Any
    """A dataclass of the family's runtime package, stored beside each `model.py`."""
    longest_prompt: int
    summary: list[tuple[str, str]]
    """Labelled lines for `render` to print."""
    files: Mapping[str, Mapping[str, bytes]] = field(default_factory=dict)
    """By role, further files for the model's version folder."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """The family's fields of the `Description`, as the BLS model's config holds them."""


@dataclass(frozen=True)
class Family:
    name: Kind
    """Also its package in `runtime`."""
    engines: tuple[str, ...]
    """The values of `Engine.family` that it serves."""
    bls_name: str
    streams_by_default: bool
    plan: Callable[[EnginePlan], EntryPlan]
    requirements: tuple[str, ...] = ()
    """Lines of requirements.txt."""
    settings: tuple[Parameter, ...] = ()
    """Its own keys for `--set`."""
    searches_beams: bool = True
    """False serves at beam width 1 unless asked, whatever the engine was built for."""
