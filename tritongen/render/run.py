"""`tritongen render` from end to end."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Finding
from tritongen.errors import InputError
from tritongen.render import writing
from tritongen.render.checking import check_revision
from tritongen.render.leaving import leavers
from tritongen.render.options import Options
from tritongen.render.plan import Plan, make_plan
from tritongen.render.repository import Revision, revise
from tritongen.render.sources import gather

_MOST_LISTED = 5


@dataclass(frozen=True)
class Rendered:
    plans: list[Plan]
    revision: Revision
    warnings: list[Finding]


def render(
    deployments: Sequence[Options], write: bool = True, force: bool = False
) -> list[Rendered]:
    """One result for each output folder. Nothing is written unless everything can be."""
    folders: dict[Path, list[Plan]] = {}
    for options in deployments:
        folders.setdefault(options.output.resolve(), []).append(make_plan(gather(options)))
    leaving = leavers(deployments)
    results = []
    with ExitStack() as stack:
        for resolved in sorted({*folders, *leaving}):
            plans = folders.get(resolved, [])
            folder = plans[0].sources.options.output if plans else resolved
            if write and not folder.is_file():
                stack.enter_context(writing.exclusive(folder))
            revision = revise(folder, plans, leaving.get(resolved, ()), force)
            results.append(
                Rendered(plans, revision, check_revision(revision, plans) if plans else [])
            )
        if write:
            for result in results:
                refuse_losses(result.revision, force)
            for result in results:
                writing.apply(result.revision)
    return results


def refuse_losses(revision: Revision, force: bool) -> None:
    losses = [f"{revision.folder / c.path} {c.loses}" for c in revision.changes if c.loses]
    if losses and not force:
        more = len(losses) - _MOST_LISTED
        raise InputError(
            "\n  ".join(["rendering would lose work:", *losses[:_MOST_LISTED]])
            + (f"\n  and {more} more" if more > 0 else ""),
            "see the difference with --check. Move an edit into --set or --templates, choose "
            "another --name, or overwrite with --force.",
        )
