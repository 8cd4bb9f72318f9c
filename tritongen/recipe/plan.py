"""Choosing the runtime and the split, and holding the result against check's rules."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tritongen.check.checkpoints import attention, check_build, options
from tritongen.check.checkpoints.plan import PlannedBuild
from tritongen.check.engines import limits, models, releases
from tritongen.check.findings import Finding, apply
from tritongen.errors import InputError
from tritongen.formats.manifest import Runtime
from tritongen.recipe.fit import GPUS_IN_A_MACHINE, Fit, fit_of, splits, unquantized_bytes
from tritongen.recipe.flags import build_flags
from tritongen.recipe.setup import QUANTIZATIONS, Setup, Wanted, set_up
from tritongen.recipe.steps import calibrates
from tritongen.render import pytorch
from tritongen.trtllm import memory
from tritongen.trtllm.build_command import parse_command
from tritongen.trtllm.hf_config import beyond_the_formula, stored_quantization
from tritongen.trtllm.planned import plan_engine
from tritongen.trtllm.releases import NEWEST_KNOWN, Release

# check lowers these to warnings where it is unsure. A recipe does not take the chance.
_NEVER = (models.gpu_unsupported.id, releases.release_too_old.id, limits.decoder_prompt_length.id)
_QUANTISED_NAME = re.compile(r"\b(?:(?:NV)?FP[48]|INT[48]|AWQ|GPTQ|W[48]A(?:8|16))\b", re.I)


@dataclass(frozen=True)
class Recipe:
    setup: Setup
    fit: Fit | None
    """None where the model is beyond the formula, or has no split."""
    findings: list[Finding]
    why_pytorch: str | None

    @property
    def works(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)


def plan(wanted: Wanted) -> Recipe:
    why_pytorch = None if wanted.runtime else _why_no_engine(wanted)
    runtime: Runtime = wanted.runtime or ("pytorch" if why_pytorch else "engine")
    release = wanted.release
    if why_pytorch and release.series < pytorch.OLDEST:
        why_pytorch += (
            f", and TensorRT-LLM {release} is too old for it, so this uses {NEWEST_KNOWN}"
        )
        release = Release.parse(NEWEST_KNOWN)
    setup = _with_attention_that_builds(set_up(wanted, runtime, release))
    setup, fit, on_memory = _lay_out(setup)
    # `_lay_out` has the stricter view of the memory.
    faults = [each for each in _rule_findings(setup) if each.rule != limits.gpu_memory.id]
    faults = [replace(each, severity="error") if each.rule in _NEVER else each for each in faults]
    if not any(each.severity == "error" for each in faults):
        faults += [Finding("no-recipe", "error", *words) for words in _obstacles(setup)]
    findings = [replace(each, path="") for each in (*faults, *on_memory, *_doubts(setup))]
    return Recipe(setup, fit, [*dict.fromkeys(findings)], why_pytorch)


def _why_no_engine(wanted: Wanted) -> str | None:
    if not wanted.release.has_engines:
        doubt = "may have" if wanted.release.has_engines is None else "has"
        return f"TensorRT-LLM {wanted.release} {doubt} no engines: 1.3 removed them"
    return _why_no_converter(wanted)


def _why_no_converter(wanted: Wanted) -> str | None:
    if wanted.converter is None:
        return f"no converter for model_type {wanted.model_type:.40} has been verified"
    architecture = str(next(iter(wanted.model.config.get("architectures") or ()), ""))
    if wanted.converter == "llama" and architecture and not architecture.endswith("ForCausalLM"):
        return f"no converter for {architecture:.60} has been verified"
    if algo := stored_quantization(wanted.model)[0]:
        return f"no converter for weights that are already quantised ({algo:.40}) has been verified"
    return None


def _with_attention_that_builds(setup: Setup) -> Setup:
    """Paged context FMHA gives chunked context and KV reuse, but some builders refuse it."""
    if setup.runtime == "pytorch" or setup.encoder:
        return setup
    command = parse_command(build_flags(setup, ""), setup.release.series)
    build = PlannedBuild(Path(setup.name), command, setup.release, setup.decoder, setup.wanted.gpu)
    return replace(setup, chunks_context=not apply(attention.RULES, build))


def _rule_findings(setup: Setup) -> list[Finding]:
    path, release, gpu = Path(setup.name), setup.release, setup.wanted.gpu
    if setup.runtime == "pytorch":
        return models.gpu_unsupported.check(models.Target(path, setup.decoder, release, gpu))
    serving = releases.Serving(path, release, setup.wanted.converter == "whisper")
    findings = releases.whisper_release_too_old.check(serving)
    findings += releases.release_too_old.check(serving)
    for part, model in setup.parts.items():
        command = parse_command(build_flags(setup, part), release.series)
        findings += check_build(path, model, release, gpu, command)
    return findings


def _lay_out(setup: Setup) -> tuple[Setup, Fit | None, list[Finding]]:
    """The first split that fits, or else the one on the most GPUs."""
    wanted, algo = setup.wanted, setup.decoder.quant_algo
    beyond = beyond_the_formula(wanted.model)
    if not memory.knows_size_of(algo):
        beyond = beyond or f"the size of its {algo!s:.40} weights is not known here"
    counts = [wanted.gpus] if wanted.gpus else range(1, (1 if beyond else GPUS_IN_A_MACHINE) + 1)
    layouts = [each for count in counts for each in splits(setup, count)]
    if not layouts:
        return setup, None, [_no_split(setup)]
    if beyond:
        message = f"This model is beyond the formula: {beyond}. Whether it fits is not known."
        fix = "size it by its model card and give --gpus. Without that, the commands use one GPU."
        return layouts[0], None, [Finding("memory-unknown", "warning", message, fix)]
    for layout in layouts:
        if (fit := fit_of(layout)).requests:
            return layout, fit, []
    largest = max(layouts, key=lambda each: each.decoder.world_size)
    return largest, (fit := fit_of(largest)), [_no_room(largest, fit)]


def _no_split(setup: Setup) -> Finding:
    model = setup.decoder
    reason = (
        "Whisper's converter has no parallelism"
        if setup.wanted.converter == "whisper"
        else f"it has {model.heads} attention heads, {max(model.kv_heads_by_layer, default=0)} KV "
        f"heads and {model.layers} layers"
        + ", and an encoder takes no stages"
        * bool(setup.encoder)
    )
    message = f"The model cannot be split over {setup.wanted.gpus} GPUs: {reason}."
    return Finding(models.parallelism_mismatch.id, "error", message, "give another --gpus.")


def _no_room(setup: Setup, fit: Fit) -> Finding:
    tokens = setup.max_seq_len + setup.encoder_positions
    message = (
        f"It does not fit {setup.decoder.world_size} x {setup.wanted.gpu.name}. Each GPU can use "
        f"about {memory.gib(fit.usable)}. The weights take {memory.gib(fit.weights)}, the reserve "
        f"{memory.gib(fit.reserve)}, and one sequence of {tokens:,} tokens "
        f"{memory.gib(tokens * fit.kv_bytes_per_token)}."
    )
    return Finding(
        limits.gpu_memory.id, "error", message, "use more GPUs, fewer bits or fewer tokens."
    )


def _obstacles(setup: Setup) -> Iterator[tuple[str, str]]:
    """What no rule forbids, but there are no verified commands for."""
    wanted, asked = setup.wanted, setup.wanted.quantization
    learned = setup.encoder and wanted.model_type != "t5"
    if learned and setup.max_seq_len > (most := setup.decoder.positions) > 0:
        yield f"The model has learned {most} positions.", f"give --max-seq-len {most} or less."
    if setup.runtime == "engine":
        if why := _why_no_converter(wanted):
            yield f"There is no engine recipe: {why}.", "use the PyTorch runtime."
        elif asked not in wanted.quantizations:
            message = f"No commands that quantise {wanted.model_type} as {asked} are verified."
            yield message, f"use --quantization {' or '.join(wanted.quantizations)}."
        return
    try:
        pytorch.check_supported(plan_engine(wanted.model, setup.release), setup.release)
    except InputError as error:
        yield f"{error.message}.", error.fix
    if asked != "none" and QUANTIZATIONS[asked][0] != stored_quantization(wanted.model)[0]:
        yield (
            f"The PyTorch runtime serves weights as they are stored, and these are not {asked}.",
            "give a model that is published with that quantisation, or leave the option out.",
        )


def _doubts(setup: Setup) -> Iterator[Finding]:
    model, positions = setup.wanted.model, setup.decoder.stretched_positions()
    if setup.runtime == "pytorch" and setup.max_seq_len > positions > 0:
        message = f"The model has only {positions} positions. Accuracy may suffer beyond them."
        yield Finding(options.build_length.id, "warning", message, "lower --max-seq-len.")
    yield from _calibration_memory(setup)
    name = _QUANTISED_NAME.search(Path(model.source).name.replace("_", "-"))
    if name and not stored_quantization(model)[0]:
        yield Finding(
            "quantization-unstated",
            "warning",
            f"The name says {name[0]}, but neither config.json nor an hf_quant_config.json does. "
            "The figures and the commands are for unquantised weights.",
            "if they are quantised, give the whole folder or the hub id.",
        )


def _calibration_memory(setup: Setup) -> Iterator[Finding]:
    gpus, usable = setup.decoder.world_size, setup.wanted.gpu.usable_memory
    if calibrates(setup) and usable and (whole := unquantized_bytes(setup)) > gpus * usable:
        yield Finding(
            "quantization-memory",
            "warning",
            f"quantize.py loads the unquantised {memory.gib(whole)}, and {gpus} x "
            f"{setup.wanted.gpu.name} can use about {memory.gib(gpus * usable)}.",
            f"quantise on a machine with {math.ceil(whole / usable)} such GPUs, and build here.",
        )
