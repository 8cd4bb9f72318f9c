"""`check NEW --against OLD`: what a client of an old repository would lose on a new one."""

from collections.abc import Sequence
from pathlib import Path

from tritongen.check.against import entries
from tritongen.check.against.entries import Missing, Replacement, Side, model_lost
from tritongen.check.against.pipelines import Repository, read_repository, step_names
from tritongen.check.findings import Finding, Report, apply
from tritongen.errors import InputError

RULES = (model_lost, *entries.RULES)


def check_against(paths: Sequence[str], old: Path) -> Report:
    """`paths` are those on the command line."""
    if len(paths) != 1:
        raise InputError("--against compares one model repository with an older one")
    before, after = read_repository(old), read_repository(Path(paths[0]))
    called = [entry.name for pipeline in before.pipelines for entry in pipeline.entries]
    steps = {name for config in before.configs.values() for name in step_names(config)}
    called += [name for name in before.others if name not in steps]
    return Report(paths[0], f"as a replacement for {old}", compare(before, after, called))


def compare(old: Repository, new: Repository, names: Sequence[str]) -> list[Finding]:
    """For a client of each of these models."""
    findings = []
    for name in names:
        if name in old.configs and name in new.configs:
            pair = Replacement(Side(old, old.configs[name]), Side(new, new.configs[name]))
            findings += apply(entries.RULES, pair)
        elif name not in (*new.others, *new.configs):
            findings += model_lost.check(Missing(new.path, name, name not in old.others))
    return findings
