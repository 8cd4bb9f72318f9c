"""The arguments of `LLM()`: those that are derived, under those that were set."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tritongen.errors import InputError
from tritongen.render.runtimes.runtime import ON_EVERY_RUNTIME
from tritongen.render.sources import Sources
from tritongen.render.template_keys import fate_of
from tritongen.trtllm.llm_adapters import MODULES, Adapter
from tritongen.trtllm.llm_arguments import (
    ARGUMENTS,
    BLOCK_REUSE,
    DRAFT_MODEL,
    DRAFTS_FROM_HUB,
    EAGLE3_BY_NAME,
    FIXED_WITH_ENCODER,
    FREE_FRACTION,
    FROM_BACKEND,
    GUIDED_BACKEND,
    OPEN_SECTIONS,
    SCHEDULER_POLICY,
    drafts_in_one_model,
    is_hybrid,
    speculation_type,
)
from tritongen.trtllm.llm_keys import FORMER_KEYS, SECTIONS, TOP_LEVEL, why_unknown
from tritongen.trtllm.memory import DEFAULT_NUM_TOKENS
from tritongen.trtllm.parameters import KV_FRACTION, PARAMETERS, Parameter
from tritongen.trtllm.releases import Release

_PARAMETERS = tuple(entry.key for entry in ON_EVERY_RUNTIME)
_NAMES = {
    **FROM_BACKEND,
    FREE_FRACTION: KV_FRACTION,
    "speculative_config.speculative_model": DRAFT_MODEL,
}
_QKV = ("attn_q", "attn_k", "attn_v")


def keys(release: Release) -> Iterator[str]:
    yield from _PARAMETERS
    yield from (key for key, each in ARGUMENTS.items() if each.exists_in(release.series))
    yield from (f"{section}.{name}" for section in OPEN_SECTIONS for name in SECTIONS[section])


def read_setting(written: str, text: str, release: Release) -> tuple[str, object] | None:
    key = _NAMES.get(written, written)
    if key in _PARAMETERS:
        return key, replace(PARAMETERS[key], name=written).checked(text, release.series)
    if key in ARGUMENTS:
        return key, _typed(replace(ARGUMENTS[key], name=written), key, text, release)
    section, _, name = key.partition(".")
    unknown = why_unknown(key, release)
    if section in OPEN_SECTIONS and name and not (unknown and unknown.certain):
        try:
            return key, json.loads(text)
        except ValueError:
            return key, text
    if section in OPEN_SECTIONS and not name:
        raise InputError(f"--set {key} has fields", f"set each one as {key}.FIELD=VALUE.")
    if section == "lora_config" or key == "enable_lora":
        raise InputError(
            f"--set {key:.120} is derived from the adapters", "use --adapter NAME=DIR."
        )
    if not unknown or (section in TOP_LEVEL and section not in SECTIONS):
        raise InputError(
            f"--set {key:.120} is not passed on to LLM() by tritongen", "leave it out."
        )
    is_misplaced = any(key in fields for fields in SECTIONS.values())
    if not fate_of(key, "pytorch") and (name or is_misplaced or key in FORMER_KEYS):
        raise InputError(f"--set {key:.120} {unknown.reason}", unknown.fix)
    return None


def _typed(argument: Parameter, key: str, text: str, release: Release) -> object:
    if not argument.exists_in(release.series):
        raise InputError(
            f"--set {argument.name} has no meaning on TensorRT-LLM {release}'s PyTorch runtime"
        )
    value = argument.checked(text.upper() if key == SCHEDULER_POLICY else text, release.series)
    if key == DRAFT_MODEL:
        return _draft_model(text, release)
    # The only text arguments with a form are lists of integers.
    return [int(item) for item in text.split(",")] if argument.form else value


def _draft_model(text: str, release: Release) -> str:
    if text and (Path(text).is_dir() or Path(text).is_absolute()):
        return str(Path(text).resolve())
    if release.series not in DRAFTS_FROM_HUB or text.startswith(".") or text.count("/") > 1:
        raise InputError(
            f"--set {DRAFT_MODEL}: {text!r:.120} is not a folder",
            "download the draft model with `hf download --local-dir`, and give that folder.",
        )
    return text


def arguments_for(sources: Sources, chosen: Mapping[str, Any]) -> dict[str, Any]:
    arguments = _derived(sources)
    for key, value in chosen.items():
        _put(arguments, key, value)
    # A guide cannot steer beams, and the entry models offer none with an encoder.
    guides = not sources.engine.encoder and arguments.get("max_beam_width", 1) == 1
    if not arguments.setdefault(GUIDED_BACKEND, "xgrammar" if guides else ""):
        del arguments[GUIDED_BACKEND]
    if kind := speculation_type(arguments):
        if kind == "Eagle3":
            is_new = sources.release.series in EAGLE3_BY_NAME
            arguments["speculative_config"]["decoding_type"] = "Eagle3" if is_new else "Eagle"
        if not drafts_in_one_model(arguments):
            arguments.setdefault("disable_overlap_scheduler", True)
    return arguments


def _put(arguments: dict[str, Any], key: str, value: object) -> None:
    section, _, name = key.partition(".")
    arguments[section] = {**(arguments.get(section) or {}), name: value} if name else value


def _derived(sources: Sources) -> dict[str, Any]:
    model, engine, build = sources.model, sources.engine, sources.engine.decoder
    arguments: dict[str, Any] = {
        "model": model.source,
        **({"revision": model.revision} if model.revision else {}),
        "max_batch_size": build.max_batch_size,
        "max_seq_len": build.max_seq_len,
        "max_num_tokens": build.max_num_tokens or DEFAULT_NUM_TOKENS,
        "tensor_parallel_size": build.world_size // build.pp_size,
        "pipeline_parallel_size": build.pp_size,
    }
    if longest := engine.longest_encoder_input:
        # These limits cover the encoder's pass too. The rest is as in upstream's examples.
        arguments |= FIXED_WITH_ENCODER | {
            "max_input_len": engine.encoder_positions,
            "max_seq_len": max(build.max_seq_len, longest),
            "max_num_tokens": max(arguments["max_num_tokens"], longest),
            "kv_cache_config": {"cross_kv_cache_fraction": 0.5, "enable_block_reuse": False},
            "scheduler_config": {"use_python_scheduler": True},
        }
        if engine.family == "whisper":
            del arguments["max_seq_len"]
    if is_hybrid(model.config):
        _put(arguments, BLOCK_REUSE, False)
    if sources.adapters:
        # Upstream's matrix of features has no CUDA graphs with LoRA.
        arguments |= {"lora_config": _lora_config(sources.adapters), "cuda_graph_config": None}
    return arguments


def _lora_config(adapters: Mapping[str, Adapter]) -> dict[str, Any]:
    matrices = [matrix for adapter in adapters.values() for matrix in adapter.matrices]
    modules = {MODULES[matrix.module] for matrix in matrices}
    if modules & {*_QKV}:
        # Upstream fills a missing one with zeros of a size that is wrong for grouped queries.
        modules |= {*_QKV}
    return {
        "lora_target_modules": sorted(modules),
        "max_lora_rank": max((matrix.rank for matrix in matrices), default=1),
        "max_loras": len(adapters),
        "max_cpu_loras": len(adapters),
    }
