"""What a runtime is given, and what it decides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tritongen.check.findings import Finding
from tritongen.render.sources import Sources
from tritongen.runtime import description
from tritongen.runtime.engine.contract import Contract
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION, KV_FRACTION, Value
from tritongen.trtllm.releases import Release


@dataclass(frozen=True)
class Entry:
    """One of the engine model's `parameters`."""

    key: str
    value: str
    origin: str = ""

    @classmethod
    def chosen(cls, key: str, value: object) -> "Entry":
        return cls(key, str(value).lower() if isinstance(value, bool) else str(value), "--set")


ON_EVERY_RUNTIME = (
    Entry("exclude_input_in_output", "true", "no prompt echo"),
    Entry(
        KV_FRACTION, str(DEFAULT_KV_FRACTION), f"the engines on a GPU share {DEFAULT_KV_FRACTION}"
    ),
)


@dataclass(frozen=True)
class Wanted:
    sources: Sources
    model: str
    """The engine model's name."""
    settings: Mapping[str, Any]
    """What `Runtime.read_setting` gave."""
    instances: int
    streaming: bool
    searches_beams: bool


@dataclass(frozen=True)
class RuntimePlan:
    """The engine model."""

    limits: Engine
    """In the terms that the manifest stores them in."""
    batch_size_origin: str
    parameters: Sequence[Entry]
    values: Mapping[str, Value]
    """What takes effect, under the names of the engine backend's parameters."""
    contract: Contract
    summary: list[tuple[str, str]]
    engine_source: str | None = None
    engine_path: str | None = None
    sections: Mapping[str, Any] = field(default_factory=dict)
    """Those of a Python model's settings.json."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """For the version folder."""
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class Runtime:
    name: description.Runtime
    backend: str
    """Triton's."""
    keys: Callable[[Release], Iterable[str]]
    """Those that `--set` takes."""
    read_setting: Callable[[str, str, Release], tuple[str, object] | None]
    """From a key and its text, the runtime's own name and value. None for a key that it lacks."""
    plan: Callable[[Wanted], RuntimePlan]
    requirements: Callable[[Release], Sequence[str]] = lambda _: ()
    """Lines of requirements.txt."""
