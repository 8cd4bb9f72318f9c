"""Running `check` on a repository as a revision would leave it, before anything is written."""

import shutil
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tritongen.check.engines.built import engine_without_inflight_batching
from tritongen.check.findings import Finding, unreadable_input
from tritongen.check.repositories import check_repository
from tritongen.check.repositories.layout import CONFIG
from tritongen.check.request import Request
from tritongen.errors import Fault, InputError
from tritongen.render.plan import Plan
from tritongen.render.repository import Revision


def check_revision(revision: Revision, plans: Sequence[Plan]) -> list[Finding]:
    """The warnings, those about the sources too. An error that was not allowed is raised."""
    allowed = {rule for plan in plans for rule in plan.sources.options.allow}
    findings = [
        finding
        for finding in _findings(revision, plans)
        if finding.rule not in allowed - {unreadable_input.id}
        # In a repository that fault of the engine shows as a refused parameter.
        and not (finding.key == "gpt_model_type" and engine_without_inflight_batching.id in allowed)
    ]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        misused = any(_is_wrong_usage(each, plans) for each in errors)
        overrides = " ".join(dict.fromkeys(f"--allow {finding.rule}" for finding in errors))
        raise (InputError if misused else Fault)(
            "\n".join(["nothing was written", *(finding.describe() for finding in errors)]),
            f"mend it as above, or render all the same with {overrides}.",
        )
    sources = (finding for plan in plans for finding in plan.sources.findings)
    return [*(finding for finding in sources if finding.rule not in allowed), *findings]


def _is_wrong_usage(finding: Finding, plans: Sequence[Plan]) -> bool:
    """A value of `--set` that stands in a config as it was given, and that the backend refuses."""
    is_set = any(finding.key in plan.deployment.settings for plan in plans)
    return (is_set and finding.path.endswith(CONFIG)) or finding.rule == unreadable_input.id


def _findings(revision: Revision, plans: Sequence[Plan]) -> list[Finding]:
    models = [name for plan in plans for name in plan.deployment.models.values()]
    with tempfile.TemporaryDirectory() as scratch:
        _stage(revision, Path(scratch))
        findings = check_repository(Path(scratch), Request(), models)
    return [replace(f, path=f.path.replace(scratch, str(revision.folder), 1)) for f in findings]


def _stage(revision: Revision, root: Path) -> None:
    """The revision's files, and the configs of the other models. What stays keeps its mode."""
    for config in revision.folder.glob(f"*/{CONFIG}"):
        if config.is_file():
            (model := root / config.parent.name).mkdir()
            model.chmod(config.parent.stat().st_mode | stat.S_IRWXU)
            shutil.copy(config, model)
    # No rule reads the runtime's modules, and they are most of the files.
    for change in (each for each in revision.changes if "/1/runtime/" not in each.path):
        path = root / change.path
        if change.status != "same":
            path.unlink(missing_ok=True)
        if change.new is not None and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(change.new)
