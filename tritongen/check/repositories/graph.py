"""An ensemble as a graph of steps and tensors, among the other models of its repository."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tritongen.check.repositories.configs import Config
from tritongen.check.repositories.layout import ModelFolder

MAX_STEPS = 256


@dataclass(frozen=True)
class Ensemble:
    config: Config
    folders: Mapping[str, ModelFolder | None] | None
    """The repository's models, None for one that was unreadable. None without a repository."""

    @property
    def path(self) -> Path:
        return self.config.path

    @property
    def steps(self) -> Sequence[Any]:
        return list(self.config.message.ensemble_scheduling.step)

    def member(self, name: str) -> Config | None:
        """A step's config, where all of it is known."""
        folder = (self.folders or {}).get(name)
        return folder.config if folder and folder.config and folder.config.whole else None

    @property
    def declared_steps(self) -> Iterator[tuple[Any, Config]]:
        """Without those whose model declares no tensors, and may add them when it loads."""
        for step in self.steps:
            folder, member = (self.folders or {}).get(step.model_name), self.member(step.model_name)
            declares = member and (member.message.input or member.message.output)
            if folder and member and (declares or folder.cannot_complete_config):
                yield step, member

    def within(self, name: str) -> set[str]:
        """The models that this one runs, through nested ensembles too."""
        found: set[str] = set()
        waiting = [name]
        while waiting:
            if member := self.member(waiting.pop()):
                new = {step.model_name for step in member.message.ensemble_scheduling.step} - found
                found |= new
                waiting += new
        return found

    def is_decoupled(self, name: str) -> bool:
        members = filter(None, map(self.member, {name, *self.within(name)}))
        return any(member.decoupled for member in members)

    @cached_property
    def origins(self) -> dict[str, int | None]:
        """For each tensor that gets a value, the last decoupled step on its way, if any."""
        origins: dict[str, int | None] = {each.name: None for each in self.config.message.input}
        waiting = dict(enumerate(self.steps))
        while ready := [
            i for i, step in waiting.items() if {*step.input_map.values()} <= origins.keys()
        ]:
            for index in ready:
                step = waiting.pop(index)
                before = (origins[name] for name in step.input_map.values())
                inherited = next((origin for origin in before if origin is not None), None)
                origin = index if self.is_decoupled(step.model_name) else inherited
                origins |= dict.fromkeys(step.output_map.values(), origin)
        return origins
