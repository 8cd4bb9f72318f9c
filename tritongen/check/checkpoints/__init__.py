"""Checking a checkpoint, on its own or against the flags that will build it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tritongen.check.checkpoints import attention, flags, options, weights
from tritongen.check.checkpoints.plan import Flags, PlannedBuild
from tritongen.check.engines import limits, models, ranks, releases
from tritongen.check.findings import Finding, apply, guarded, unreadable
from tritongen.errors import InputError
from tritongen.trtllm.build_command import BuildCommand, parse_command
from tritongen.trtllm.checkpoint import PretrainedConfig, read_checkpoint
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import Release

PLAN_RULES = (*attention.RULES, *options.RULES)


def check_checkpoint(
    config: Path, release: Release, gpu: Gpu | None = None, words: Sequence[str] | None = None
) -> list[Finding]:
    """`words` are the flags for trtllm-build. Weights are looked for beside a config.json."""
    command = None if words is None else parse_command(words, release.series)
    try:
        model = read_checkpoint(config)
    except InputError as error:
        given = apply(flags.RULES, Flags(config, command, release)) if command else []
        return given + unreadable(config, error)
    findings = check_build(config, model, release, gpu, command)
    # From a --model_config alone, trtllm-build makes an engine with random weights.
    named = command.values if command else {}
    weightless = "model_config" in named and "checkpoint_dir" not in named
    if config.name == "config.json" and not weightless:
        findings += guarded(config.parent, lambda: _check_weights(config.parent, model))
    return findings


def check_build(
    path: Path,
    model: PretrainedConfig,
    release: Release,
    gpu: Gpu | None,
    command: BuildCommand | None,
) -> list[Finding]:
    """All that needs no file, so that it serves a checkpoint that does not exist yet."""
    findings = apply(models.RULES, models.Target(path, model, release, gpu))
    findings += releases.release_without_engines.check(releases.Serving(path, release, False))
    if command is None:
        return findings + apply(limits.RULES, limits.Limits(path, model, release.series, {}, gpu))
    plan = PlannedBuild(path, command, release, model, gpu)
    sizes = limits.Limits(
        path,
        model,
        release.series,
        {key: getattr(plan, key) for key in limits.KEYS},
        None if command.switch("weight_streaming") else gpu,
        command.values.get("speculative_decoding_mode") == "draft_tokens_external",
        has_kv_cache=command.values.get("kv_cache_type", "").lower() != "disabled",
    )
    on_flags = apply(flags.RULES, plan)
    return on_flags + findings + apply(PLAN_RULES, plan) + apply(limits.RULES, sizes)


def checkpoint_named_by(words: Sequence[str], release: Release) -> Path | None:
    values = parse_command(words, release.series).values
    named = values.get("checkpoint_dir") or values.get("model_config")
    return Path(named) if named else None


def _check_weights(folder: Path, model: PretrainedConfig) -> list[Finding]:
    # Context-parallel ranks share a file.
    files = ranks.read_ranks(folder, ".safetensors", model.tp_size * model.pp_size)
    findings = ranks.check_ranks(files)
    for file in files.present:
        if file.has_content:
            findings += guarded(file.path, partial(_check_file, file.path))
    return findings


def _check_file(path: Path) -> list[Finding]:
    return apply(weights.RULES, weights.read_weights(path))
