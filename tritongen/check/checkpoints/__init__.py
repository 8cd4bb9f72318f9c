"""Checking a checkpoint, on its own or against the flags that will build it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tritongen.check.checkpoints import attention, flags, options, weights
from tritongen.check.checkpoints.plan import Flags, PlannedBuild
from tritongen.check.engines import models, ranks, releases, whisper
from tritongen.check.findings import Finding, apply, guarded
from tritongen.trtllm.build_command import parse_command
from tritongen.trtllm.checkpoint import PretrainedConfig, read_checkpoint
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import Release

PLAN_RULES = (*attention.RULES, *options.RULES)


def check_checkpoint(
    config: Path, release: Release, gpu: Gpu | None = None, words: Sequence[str] | None = None
) -> list[Finding]:
    """`words` are the flags for trtllm-build. Weights are looked for beside a config.json."""
    command = None if words is None else parse_command(words, release.series)
    findings = apply(flags.RULES, Flags(config, command, release)) if command else []

    def check_model() -> list[Finding]:
        model = read_checkpoint(config)
        found = apply(models.RULES, models.Target(config, model, release, gpu))
        found += releases.release_without_engines.check(releases.Serving(config, release, False))
        if command:
            found += _check_plan(PlannedBuild(config, command, release, model, gpu))
        # From a --model_config alone, trtllm-build makes an engine with random weights.
        named = command.values if command else {}
        weightless = "model_config" in named and "checkpoint_dir" not in named
        if config.name == "config.json" and not weightless:
            found += guarded(config.parent, lambda: _check_weights(config.parent, model))
        return found

    return findings + guarded(config, check_model)


def checkpoint_named_by(words: Sequence[str], release: Release) -> Path | None:
    values = parse_command(words, release.series).values
    named = values.get("checkpoint_dir") or values.get("model_config")
    return Path(named) if named else None


def _check_plan(plan: PlannedBuild) -> list[Finding]:
    findings = apply(PLAN_RULES, plan)
    if plan.series >= whisper.FRAMES_SINCE:
        limits = {
            "max_input_len": plan.max_input_len,
            "max_seq_len": plan.max_seq_len,
            "max_encoder_input_len": plan.size("max_encoder_input_len", 1024),
        }
        findings += apply(whisper.RULES, whisper.Lengths(plan.path, plan.model, limits))
    return findings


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
