"""The rule that a rendered deployment's two entry models run the same code of the user's."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, rule
from tritongen.check.repositories.layout import ModelFolder
from tritongen.runtime.description import Description

_ROLES = ("preprocessing", "postprocessing", "bls")


@dataclass(frozen=True)
class Routes:
    path: Path
    description: Description
    folders: Mapping[str, ModelFolder | None]

    def folder(self, role: str) -> ModelFolder | None:
        return self.folders.get(self.description.models[role])

    def code(self, role: str) -> str | None:
        """The model.py without its comments, and without the name of the module that it imports."""
        folder = self.folder(role)
        source = next(iter(folder.sources.values()), None) if folder else None
        try:
            code = ast.dump(ast.parse(source)) if source else None
        except (SyntaxError, ValueError, RecursionError):
            return None
        return code and code.replace(f"runtime.{self.description.kind}.{role}", "")

    @property
    def ensemble_runs_bls(self) -> bool:
        ensemble = self.folder("ensemble")
        message = ensemble.config.message if ensemble and ensemble.config else None
        steps = message.ensemble_scheduling.step if message is not None else ()
        return any(step.model_name == self.description.models["bls"] for step in steps)


@rule("model-code-bypassed", "error", "the routes through a rendered repository")
def model_code_bypassed(routes: Routes) -> Iterator[Problem]:
    """The `model.py` of a rendered step differs from the BLS model's, so one of the two entry
    models runs code that the other passes by. A filter there does not guard the server."""
    before, after, bls = map(routes.code, _ROLES)
    if None in (before, after, bls) or before == after == bls:
        return
    if before == after and routes.ensemble_runs_bls:
        return
    models = routes.description.models
    odd = "bls" if before == after else "postprocessing" if before == bls else "preprocessing"
    others = models["ensemble"] if odd == "bls" else f"{models['bls']} and the gateway"
    yield Problem(
        f"The model.py of {models[odd]} has code of its own, which requests to {others} never run.",
        "move it into a file for --hooks, which applies on every route.",
        path=routes.path / models[odd] / "1" / "model.py",
    )


RULES = (model_code_bypassed,)
