"""Choosing the runtime and the split, and holding the result against check's rules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tritongen.check.checkpoints import attention, check_build, options
from tritongen.check.checkpoints.plan import PlannedBuild
from tritongen.check.engines import limits, models, releases
from tritongen.check.findings import Finding, apply
from tritongen.check.huggingface import serving
from tritongen.recipe.flags import build_flags
from tritongen.recipe.setup import Setup, Wanted, set_up
from tritongen.trtllm import architectures, features, memory
from tritongen.trtllm.build_command import parse_command
from tritongen.trtllm.fit import GPUS_IN_A_MACHINE, Fit, has_room_for_weights
from tritongen.trtllm.hf_config import architecture_of, require_hugging_face
from tritongen.trtllm.quantization import stored_quantization
from tritongen.trtllm.releases import NEWEST, Release, Runtime

QUANTIZATION_MEMORY = "quantization-memory"

# check lowers these to warnings where it is unsure. Hours of building do not take the chance.
_ERRORS_BEFORE_A_BUILD = (models.gpu_unsupported.id, releases.release_too_old.id)
_QUANTISED_NAME = re.compile(r"\b(?:(?:NV)?FP[48]|INT[48]|AWQ|GPTQ|W[48]A(?:8|16))\b", re.I)


@dataclass(frozen=True)
class Recipe:
    setup: Setup
    fit: Fit | None
    """None where the formulas do not cover the model, or it has no split."""
    findings: list[Finding]
    why_runtime: str | None
    """Where the recipe chose other than the PyTorch runtime of the given release."""

    @property
    def works(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)


def plan(wanted: Wanted) -> Recipe:
    require_hugging_face(wanted.model)
    runtime, release, why = _choose_runtime(wanted)
    setup = _with_attention_that_builds(set_up(wanted, runtime, release))
    setup, fit, on_memory = _lay_out(setup)
    # `_lay_out` has the stricter view of the memory.
    faults = [each for each in _rule_findings(setup) if each.rule != limits.gpu_memory.id]
    if runtime == "engine" or wanted.quantizes:
        faults = [
            replace(each, severity="error") if each.rule in _ERRORS_BEFORE_A_BUILD else each
            for each in faults
        ]
    if not any(each.severity == "error" for each in faults):
        faults += [Finding("no-recipe", "error", *words) for words in _obstacles(setup)]
    findings = [replace(each, path="") for each in (*faults, *on_memory, *_doubts(setup))]
    return Recipe(setup, fit, [*dict.fromkeys(findings)], why)


def _choose_runtime(wanted: Wanted) -> tuple[Runtime, Release, str | None]:
    release, architecture = wanted.release, architecture_of(wanted.model)
    if wanted.runtime:
        return wanted.runtime, release, None
    no_converter = _why_no_converter(wanted)
    buildable = release.has_engines and not no_converter
    has_pytorch = release.series in features.PYTORCH_RUNTIME
    on_pytorch = architectures.runs_on_pytorch(architecture, release)
    if not on_pytorch and (buildable or serving.default_runtime(wanted.model, release) == "engine"):
        why = f"the PyTorch runtime of {release} does not have this model"
    elif buildable and not has_pytorch:
        why = f"tritongen's PyTorch runtime needs {features.PYTORCH_RUNTIME.since} or later"
    elif buildable and wanted.quantizes:
        why = "the weights must be quantised first. For ModelOpt's export, give --runtime pytorch"
    elif has_pytorch:
        return "pytorch", release, None
    else:
        why = f"{no_converter}, and {release} is too old for the PyTorch runtime"
        return "pytorch", NEWEST, f"This is for TensorRT-LLM {NEWEST}, because {why}."
    return "engine", release, f"This is for an engine, because {why}."


def _why_no_converter(wanted: Wanted) -> str | None:
    if wanted.converter is None:
        return f"no converter for model_type {wanted.model_type:.40} has been verified"
    architecture = architecture_of(wanted.model)
    if wanted.converter == "llama" and architecture and not architecture.endswith("ForCausalLM"):
        return f"no converter for {architecture:.60} has been verified"
    if algo := stored_quantization(wanted.model).weights:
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
    findings = serving.check_runs(setup.wanted.model, setup.runtime, release)
    if setup.runtime == "pytorch":
        target = models.Target(path, setup.decoder, release, gpu, runtime="pytorch")
        return findings + models.gpu_unsupported.check(target)
    for part, model in setup.footprint.parts.items():
        command = parse_command(build_flags(setup, part), release.series)
        findings += check_build(path, model, release, gpu, command)
    return findings


def _lay_out(setup: Setup) -> tuple[Setup, Fit | None, list[Finding]]:
    """The fewest GPUs that have room for every step, with pipeline stages as a last resort."""
    whole = setup.footprint
    counts = [setup.wanted.gpus] if setup.wanted.gpus else range(1, GPUS_IN_A_MACHINE + 1)
    splits = [split for count in counts for split in whole.splits(count)]
    splits.sort(key=lambda split: split.decoder.pp_size > 1)
    layouts = [replace(setup, footprint=split) for split in splits]
    if not layouts:
        return setup, None, [_no_split(setup)]
    largest = max(layouts, key=lambda each: each.decoder.world_size)
    layout = next((each for each in layouts if not _lack_of_room(each)), largest)
    if lack := _lack_of_room(layout):
        return layout, layout.fit, [lack]
    if whole.size_unknown:
        unsized = serving.Unsized(Path(), whole.size_unknown, whole.stored_bytes)
        return layout, None, serving.memory_unknown.check(unsized)
    return layout, layout.fit, []


def _lack_of_room(setup: Setup) -> Finding | None:
    fit, usable, count = setup.fit, setup.usable_memory, setup.decoder.world_size
    gpus = f"{count} x {setup.wanted.gpu.name}"
    if not (fit.requests if fit else has_room_for_weights(setup.footprint, usable)):
        needs = f"The weights take {memory.gib(setup.footprint.weight_bytes or 0)} of each"
        if fit:
            tokens = setup.max_seq_len + setup.encoder_positions
            needs += (
                f", the reserve {memory.gib(fit.reserve)}, and one sequence of {tokens:,} tokens "
                f"{memory.gib(tokens * fit.kv_bytes_per_token)}"
            )
        message = f"It does not fit {gpus}. Each GPU can use about {memory.gib(usable)}. {needs}."
        fix = "use more GPUs, fewer bits or fewer tokens."
        return Finding(limits.gpu_memory.id, "error", message, fix)
    if setup.calibrates and setup.unquantized_bytes > count * (usable - memory.reserve_bytes()):
        return Finding(
            QUANTIZATION_MEMORY,
            "error",
            f"Quantising loads the unquantised {memory.gib(setup.unquantized_bytes)} on the GPUs, "
            f"and {gpus} can use about {memory.gib(count * usable)}, less a reserve.",
            "give more --gpus, or a model that is published with this quantisation.",
        )
    return None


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


def _obstacles(setup: Setup) -> Iterator[tuple[str, str]]:
    """What no rule forbids, but there are no verified commands for."""
    wanted, asked = setup.wanted, setup.wanted.quantization
    learned = setup.encoder and wanted.model_type != "t5"
    if learned and setup.max_seq_len > (most := setup.decoder.positions) > 0:
        yield f"The model has learned {most} positions.", f"give --max-seq-len {most} or less."
    if setup.runtime == "engine" and (why := _why_no_converter(wanted)):
        fix = (
            "use --runtime pytorch."
            if architectures.runs_on_pytorch(architecture_of(wanted.model), NEWEST)
            else "convert it as its page in TensorRT-LLM's examples/models says, if it has one, "
            "and go on with `tritongen build` and `tritongen render --engine`."
        )
        yield f"There is no engine recipe: {why}.", fix
    elif wanted.quantizes and asked not in (offered := wanted.quantizations(setup.runtime)):
        stored = stored_quantization(wanted.model).described
        what = f"weights that are stored as {stored:.60}" if stored else wanted.model_type
        yield (
            f"No commands that quantise {what} as {asked} are verified for this runtime.",
            f"use --quantization {' or '.join(offered)}, or a model that is published as {asked}.",
        )


def _doubts(setup: Setup) -> Iterator[Finding]:
    model, positions = setup.wanted.model, setup.decoder.stretched_positions()
    if setup.runtime == "pytorch" and setup.max_seq_len > positions > 0:
        message = f"The model has only {positions} positions. Accuracy may suffer beyond them."
        yield Finding(options.build_length.id, "warning", message, "lower --max-seq-len.")
    name = _QUANTISED_NAME.search(Path(model.source).name.replace("_", "-"))
    if name and not stored_quantization(model).weights:
        yield Finding(
            "quantization-unstated",
            "warning",
            f"The name says {name[0]}, but neither config.json nor an hf_quant_config.json does. "
            "The figures and the commands are for unquantised weights.",
            "if they are quantised, give the whole folder or the hub id.",
        )
