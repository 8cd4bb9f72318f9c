"""A recipe as text and as JSON."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from tritongen.check.findings import one_line
from tritongen.recipe.alternatives import Alternative
from tritongen.recipe.plan import Recipe
from tritongen.recipe.steps import MODELOPT, parsers_were_read, steps_of
from tritongen.results import as_json
from tritongen.trtllm import features
from tritongen.trtllm.fit import GPUS_IN_A_MACHINE, Fit
from tritongen.trtllm.memory import GIB, gib
from tritongen.trtllm.releases import LAST_READ_WHOLE, NEWEST

_MIB = 2**20


def as_text(recipe: Recipe, alternatives: Sequence[Alternative]) -> str:
    setup = recipe.setup
    lines = [f"{setup.wanted.model.source}: {_headline(recipe)}"]
    lines += [f"  {label:<10} {text}" for label, text in _figures(recipe)]
    blocks = ["\n".join(map(one_line, lines)), *(each.describe() for each in recipe.findings)]
    if recipe.works:
        for number, step in enumerate(steps_of(setup), 1):
            heading = f"{number}. {step.purpose}{' (in the image)' * step.in_image}"
            blocks.append(f"{heading}\n   {one_line(shlex.join(step.arguments))}")
    elif alternatives:
        rows = (f"  {' '.join(each.flags)}: {_headline(each.recipe)}" for each in alternatives)
        blocks.append("\n".join(["What would work:", *rows]))
    else:
        blocks.append("No nearby options work on this GPU.")
    return "\n\n".join([*blocks, "\n".join(one_line(f"note: {each}") for each in notes(recipe))])


def as_document(recipe: Recipe, alternatives: Sequence[Alternative]) -> str:
    setup, fit = recipe.setup, recipe.fit
    steps = steps_of(setup) if recipe.works else []
    is_split = bool(fit or (recipe.works and (setup.wanted.gpus or setup.footprint.stored_bytes)))
    figures: dict[str, Any] = {
        "model": setup.wanted.model.source,
        "gpu": setup.wanted.gpu.name,
        "runtime": setup.runtime,
        "trtllm": str(setup.release),
        "image": setup.image,
        "quantization": setup.wanted.quantization,
        "max_seq_len": setup.max_seq_len,
        "max_batch_size": setup.max_batch_size,
        "tensor_parallel": setup.decoder.tp_size if is_split else None,
        "pipeline_parallel": setup.decoder.pp_size if is_split else None,
        "usable_mib_per_gpu": fit and round(fit.usable / _MIB),
        "weights_mib_per_gpu": fit and round(fit.weights / _MIB),
        "reserve_mib_per_gpu": fit and round(fit.reserve / _MIB),
        "kv_mib_per_gpu": fit and round(fit.kv_cache / _MIB),
        "kv_bytes_per_token_per_gpu": fit and fit.kv_bytes_per_token,
        "kv_tokens": fit and fit.kv_tokens,
        "full_length_requests": fit and _at_once(recipe, fit),
        "commands": [step.arguments for step in steps],
        "in_image": [step.in_image for step in steps],
        "alternatives": [{"flags": a.flags, "result": _headline(a.recipe)} for a in alternatives],
        "notes": [*notes(recipe)],
    }
    results = [
        {"id": f.rule, "status": "fail" if f.severity == "error" else "warn"}
        | {"message": f.message, "fix": f.fix}
        for f in recipe.findings
    ]
    if fit and recipe.works:
        results.append({"id": "fits", "status": "pass", "message": _headline(recipe), "fix": ""})
    return as_json(results, False, recipe=figures)


def notes(recipe: Recipe) -> Iterator[str]:
    setup, gpu = recipe.setup, recipe.setup.wanted.gpu
    if recipe.why_runtime:
        yield recipe.why_runtime
    if recipe.fit:
        yield (
            "The weights are calculated from the config. Usable memory and the reserve are "
            "estimates, and so is all that follows from them."
        )
        if gpu.is_sold_in_several_sizes and gpu.memory:
            size = gpu.memory // GIB
            yield f"The {gpu.name} comes in several sizes. This is for --gpu {gpu.name}-{size}GB."
        if "text_config" in setup.wanted.model.config:
            yield "Only the language model is counted, not the weights for images or audio."
    if recipe.works:
        yield from _notes_on_commands(recipe)


def _notes_on_commands(recipe: Recipe) -> Iterator[str]:
    setup, release = recipe.setup, recipe.setup.release
    if setup.decoder.world_size > GPUS_IN_A_MACHINE:
        yield f"`stack` puts all {setup.decoder.world_size} GPUs in one machine."
    if release.image is None:
        yield (
            f"NVIDIA has no Triton image with {release}. Make one by installing that version in "
            f"{NEWEST.image}, and tag it {setup.image}. That this works is unverified."
        )
    if setup.calibrates:
        whole = gib(setup.unquantized_bytes)
        yield f"Quantising loads the unquantised {whole} on the GPUs, and fetches a data set."
    if setup.wanted.quantizes:
        yield (
            "To measure what quantising changed, run `tritongen smoke --save-baseline FILE` on a "
            "server with the unquantised weights, and then `--baseline FILE` on this one."
        )
    if setup.runtime == "pytorch" and setup.calibrates:
        checked = f"The export's flags were held against the parser of ModelOpt {MODELOPT}."
        if release.series not in features.MODELOPT_EXPORT_READ:
            checked += f" {release} may hold another ModelOpt, for which they are unverified."
    elif setup.runtime == "pytorch":
        checked = f"What this runtime loads was read in the source of {LAST_READ_WHOLE}."
    elif parsers_were_read(release):
        checked = f"Their flags were held against the argument parsers in the source of {release}."
    else:
        checked = f"They are unverified for {release}, whose source could not be read."
    yield f"These commands have never been run on a GPU. {checked}"


def _headline(recipe: Recipe) -> str:
    setup, fit = recipe.setup, recipe.fit
    if not recipe.works:
        return f"no recipe for {setup.wanted.gpu.name} as asked"
    gpus = f"{setup.decoder.world_size} x {setup.wanted.gpu.name}"
    if fit is None:
        if setup.footprint.stored_bytes:
            return f"its weights fit {gpus}, with unknown room for requests"
        return f"not known whether it fits {gpus}"
    requests = _at_once(recipe, fit)
    return f"fits {gpus}, with {requests} full-length request{'s' * (requests > 1)} at once"


def _figures(recipe: Recipe) -> Iterator[tuple[str, str]]:
    setup, fit, model = recipe.setup, recipe.fit, recipe.setup.decoder
    yield "runtime", f"{setup.runtime}, TensorRT-LLM {setup.release}"
    yield "image", setup.release.image or f"NVIDIA has none for {setup.release}"
    limits = f"sequence {setup.max_seq_len:,}, batch {setup.max_batch_size}"
    longer = not setup.wanted.max_seq_len and model.positions > setup.max_seq_len
    yield "limits", limits + f" (--max-seq-len takes up to {model.positions:,})" * longer
    if fit is None:
        return
    yield "split", f"tensor parallel {model.tp_size}, pipeline parallel {model.pp_size}"
    yield "each GPU", f"{gib(fit.usable)} usable (estimate)"
    yield "weights", f"{gib(fit.weights)} in {model.quant_algo or model.dtype}"
    yield "reserve", f"{gib(fit.reserve)} for CUDA and activations (estimate)"
    tokens = f"{fit.kv_tokens:,} tokens of {fit.kv_bytes_per_token:,} bytes"
    yield "KV cache", f"{gib(fit.kv_cache)}: {tokens} (estimate)"


def _at_once(recipe: Recipe, fit: Fit) -> int:
    return min(fit.requests, recipe.setup.max_batch_size)
