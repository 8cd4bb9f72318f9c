"""`--runtime pytorch`: the arguments of `tensorrt_llm.LLM`, and what that runtime cannot honour."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.render.settings import ON_EVERY_RUNTIME, Entry, checked, unknown_key
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.llm_arguments import ARGUMENTS, FROM_BACKEND, OPEN_SECTIONS
from tritongen.trtllm.parameters import KV_FRACTION, PARAMETERS, Parameter
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensors import FEATURE_OPTIONS, OUTPUT_OPTIONS

OLDEST = (1, 2)
_DEFAULT_NUM_TOKENS = 8192

REFUSED = dict.fromkeys(
    (*OUTPUT_OPTIONS, *FEATURE_OPTIONS),
    "tritongen's PyTorch runtime does not support it",
)


@dataclass(frozen=True)
class LlmPlan:
    arguments: dict[str, Any]
    engine: Engine
    """The limits that the arguments set, in an engine's terms."""
    parameters: list[Entry]


def check_supported(engine: Engine, release: Release) -> None:
    if engine.encoder:
        kind = "Whisper" if engine.family == "whisper" else "an encoder-decoder model"
        raise InputError(
            f"--runtime pytorch serves decoder-only models, not {kind}",
            "keep it on an engine, with TensorRT-LLM 1.2 or earlier.",
        )
    if release.series < OLDEST:
        raise InputError(
            f"--runtime pytorch needs TensorRT-LLM 1.2 or later, not {release}",
            "give a newer --trtllm, or leave it out.",
        )


def plan_llm(
    settings: Mapping[str, str], model: HubModel, engine: Engine, release: Release
) -> LlmPlan:
    build = engine.decoder
    arguments: dict[str, Any] = {
        "model": model.source,
        **({"revision": model.revision} if model.revision else {}),
        "max_batch_size": build.max_batch_size,
        "max_seq_len": build.max_seq_len,
        "max_num_tokens": build.max_num_tokens or _DEFAULT_NUM_TOKENS,
        "tensor_parallel_size": build.world_size // build.pp_size,
        "pipeline_parallel_size": build.pp_size,
    }
    own = {entry.key: entry for entry in ON_EVERY_RUNTIME}
    for written, text in settings.items():
        key = FROM_BACKEND.get(written, written)
        if key == "kv_cache_config.free_gpu_memory_fraction":
            key = KV_FRACTION
        if key in own:
            value = checked(replace(PARAMETERS[key], name=written), text, release.series)
            own[key] = Entry(key, str(value).lower(), "--set")
        else:
            section, _, name = key.rpartition(".")
            target = arguments.setdefault(section, {}) if section else arguments
            target[name] = _value(key, written, text, release)
    chunked = arguments.get("enable_chunked_prefill")
    limits = replace(
        build,
        version=str(release),
        max_batch_size=arguments["max_batch_size"],
        max_seq_len=arguments["max_seq_len"],
        max_num_tokens=None if chunked else arguments["max_num_tokens"],
        max_beam_width=arguments.get("max_beam_width", 1),
        world_size=arguments["tensor_parallel_size"] * arguments["pipeline_parallel_size"],
        pp_size=arguments["pipeline_parallel_size"],
        context_fmha=True,
        remove_input_padding=True,
        gather_context_logits=False,
        gather_generation_logits=False,
    )
    _check_parallelism(arguments["tensor_parallel_size"], model.json("config.json"))
    return LlmPlan(arguments, Engine(limits), list(own.values()))


def _value(key: str, written: str, text: str, release: Release) -> Any:
    if key in ARGUMENTS and ARGUMENTS[key].exists_in(release.series):
        argument: Parameter = replace(ARGUMENTS[key], name=written)
        value = checked(argument, text, release.series)
        # The only text arguments with a form are lists of integers.
        return [int(item) for item in text.split(",")] if argument.form else value
    if key.count(".") == 1 and key.partition(".")[0] in OPEN_SECTIONS:
        try:
            return json.loads(text)
        except ValueError:
            return text
    if written in PARAMETERS or key in ARGUMENTS:
        raise InputError(
            f"--set {written} has no meaning on TensorRT-LLM {release}'s PyTorch runtime"
        )
    raise unknown_key(written, (*ARGUMENTS, *(entry.key for entry in ON_EVERY_RUNTIME)))


def _check_parallelism(ranks: int, config: Mapping[str, Any]) -> None:
    heads = config.get("num_attention_heads")
    if isinstance(heads, int) and heads % ranks:
        raise InputError(
            f"tensor_parallel_size {ranks} does not divide the model's {heads} attention heads"
        )
