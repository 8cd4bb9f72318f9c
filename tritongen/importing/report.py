"""What an import did, as text and as JSON."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from tritongen.check.against.pipelines import step_names
from tritongen.check.findings import one_line
from tritongen.importing.edits import edited_files
from tritongen.importing.run import Imported, Outcome
from tritongen.importing.settings import Setting

_STATUSES = ("kept", "translated", "not needed", "dropped")
_LONGEST_VALUE = 80


def as_text(outcome: Outcome) -> str:
    sections = [[*_deployment(each)] for each in outcome.deployments]
    if others := _other_models(outcome):
        listed = (f"  {name}: {advice}" for name, advice in others.items())
        sections.append(["Models that the spec does not write", *listed])
    if edited := _edited(outcome):
        sections.append(
            [
                "Files that seem edited: they match none of NVIDIA's that tritongen knows",
                *(f"  {path}" for path in edited),
                "  Their code is not carried over. Move a filter or a prefix into a file for "
                "`hooks` in the spec.",
            ]
        )
    if notes := _files_to_keep(outcome):
        sections.append(notes)
    blocks = ["\n".join(map(one_line, lines)) for lines in sections]
    blocks += [finding.describe() for finding in outcome.findings]
    return "\n\n".join([*blocks, "\n".join(map(one_line, _ending(outcome)))])


def as_json(outcome: Outcome) -> str:
    failure = outcome.failure
    document = {
        "version": 1,
        "ok": failure is None,
        "spec": str(outcome.request.spec),
        "failure": failure and {"message": failure.message, "fix": failure.fix},
        "deployments": {each.key: dict(each.located.origins) for each in outcome.deployments},
        "settings": [
            {"model": s.model, "key": s.key, "value": s.value, "new_value": s.new_value}
            | asdict(s.fate)
            for each in outcome.deployments
            for s in each.settings
        ],
        "other_models": _other_models(outcome),
        "edited_files": [str(path) for path in _edited(outcome)],
        "notes": _files_to_keep(outcome),
        "findings": [asdict(finding) for finding in outcome.findings],
        "commands": [command for command, _ in _commands(outcome)],
    }
    return json.dumps(document, indent=2)


def _deployment(imported: Imported) -> Iterator[str]:
    models = ", ".join(config.name for config in imported.pipeline.models.values())
    yield f"{imported.key}: {models}"
    yield from (f"  {what:<12} {origin}" for what, origin in imported.located.origins.items())
    for status in _STATUSES:
        # Settings that need nothing share a line, as do the same settings of several models.
        lines: dict[tuple[str, str], dict[str, None]] = {}
        for each in (each for each in imported.settings if each.fate.status == status):
            if status == "not needed":
                lines.setdefault(("", f": {each.fate.reason}"), {})[each.key] = None
            else:
                lines.setdefault((f": {_change(each)}", _reason(each)), {})[each.model] = None
        if lines:
            yield f"  {status}"
        yield from (f"    {', '.join(names)}{''.join(text)}" for text, names in lines.items())


def _change(setting: Setting) -> str:
    value = setting.value[:_LONGEST_VALUE] + "..." * (len(setting.value) > _LONGEST_VALUE)
    old = f"{setting.key} {value}"
    if setting.new_value is None:
        return f"{old} -> {setting.fate.target}" if setting.fate.target else old
    new = f"{setting.new_key} {setting.new_value or '(empty)'}"
    if setting.new_key == setting.key:
        new = new.removeprefix(f"{setting.key} ")
    return old if new == value else f"{old} -> {new}"


def _reason(setting: Setting) -> str:
    is_plain = setting.fate.status == "translated" and setting.key != "max_batch_size"
    return f" ({setting.fate.reason})" if setting.fate.reason and not is_plain else ""


def _other_models(outcome: Outcome) -> dict[str, str]:
    """How to keep each."""
    old, pipelines = outcome.old, outcome.old.pipelines
    replaced = {config.name for pipeline in pipelines for config in pipeline.models.values()}
    advice = {}
    for name in old.others:
        copy = shlex.join(["cp", "-r", _word(old.path / name), _word(outcome.output)])
        advice[name] = f"to keep it, run `{copy}` after render."
        config = old.configs.get(name)
        # A BLS model of the user's own often has the names of those that it calls as parameters.
        named = [*step_names(config), *sorted(config.parameters.values())] if config else []
        if any(name in pipeline.further_steps for pipeline in pipelines):
            advice[name] = (
                "the old ensemble ran it as a step, and the new one does not. Move what it does "
                f"into hooks. To call it by itself, run `{copy}` after render."
            )
        elif called := [each for each in named if each in replaced]:
            advice[name] += f" Test it then: the tensors of {' and '.join(called)} change."
    return advice


def _edited(outcome: Outcome) -> list[Path]:
    return [path for pipeline in outcome.old.pipelines for path in edited_files(pipeline)]


def _files_to_keep(outcome: Outcome) -> list[str]:
    """An engine is often copied into its model's version folder, which is then not disposable."""
    return [
        f"The engine stays in the old repository, at {path}. Keep it there, or move it and change "
        "`engine` and `engine-path` in the spec."
        for each in outcome.deployments
        if (path := each.flags.get("engine-path")) and each.pipeline.core.name in Path(path).parts
    ]


def _word(path: Path) -> str:
    """A path that no command takes for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _commands(outcome: Outcome) -> Iterator[tuple[str, str]]:
    spec, old, new = map(_word, (outcome.request.spec, outcome.old.path, outcome.output))
    smoke = ["smoke", "--url", "localhost:8000"]
    # NVIDIA's models fail some probes, and a run that fails records nothing.
    record = [*smoke, "--only", "generate", "--save-baseline", "baseline.json"]
    for words, when in (
        (record, "while the old server runs"),
        (["render", spec], ""),
        (["check", new, "--against", old], ""),
        ([*smoke, "--baseline", "baseline.json"], "once the new one runs in its place"),
    ):
        yield shlex.join(["tritongen", *words]), when


def _ending(outcome: Outcome) -> Iterator[str]:
    spec = outcome.request.spec
    if failure := outcome.failure:
        yield f"wrote {spec}, which does not render yet:"
        yield from (f"  {line}" for line in failure.message.splitlines())
        yield from [f"  fix: {failure.fix}"] if failure.fix else []
        return
    dropped = sum(s.fate.status == "dropped" for each in outcome.deployments for s in each.settings)
    breaking = sum(finding.severity == "error" for finding in outcome.findings)
    if outcome.request.without_engine:
        yield (
            "No engine was read, so it is taken to have no LoRA, prompt table or logits. Import "
            "again with --engine before you serve this on a GPU. Its config.json is enough."
        )
    yield (
        f"wrote {spec}, which renders. Settings dropped: {dropped}. Differences that could break "
        f"a client: {breaking}. To prove the move:"
    )
    yield from (f"  {line}{f'  # {when}' if when else ''}" for line, when in _commands(outcome))
