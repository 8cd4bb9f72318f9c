"""`--runtime pytorch`: the arguments of `tensorrt_llm.LLM`, and what that runtime cannot honour."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any

from packaging.version import Version

from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.render.settings import ON_EVERY_RUNTIME, Entry, checked, unknown_key
from tritongen.runtime.engine.contract import WAVEFORM, Contract
from tritongen.trtllm.contract import GUIDE_INPUTS
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.llm_arguments import (
    ARGUMENTS,
    CROSS_FRACTION,
    FIXED_WITH_ENCODER,
    FROM_BACKEND,
    GUIDED_BACKEND,
    OPEN_SECTIONS,
    unusable,
)
from tritongen.trtllm.memory import DEFAULT_NUM_TOKENS
from tritongen.trtllm.parameters import KV_FRACTION, PARAMETERS, Parameter
from tritongen.trtllm.planned import plan_engine
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensors import FEATURE_OPTIONS, OUTPUT_OPTIONS

OLDEST = (1, 2)
# T5 and BART came in 1.3.0rc19, and Whisper in a later candidate.
_FIRST_WITH = {"encoder-decoder": Version("1.3.0rc19"), "whisper": Version("1.3.0rc20")}
_ENCODER_DECODERS = ("t5", "bart", "mbart", "whisper")
_HEAD_COUNTS = (
    "num_attention_heads",
    "num_heads",
    "encoder_attention_heads",
    "decoder_attention_heads",
)


@dataclass(frozen=True)
class LlmPlan:
    arguments: dict[str, Any]
    engine: Engine
    """The limits that the arguments set, in an engine's terms."""
    parameters: list[Entry]
    decoder_prompt: list[int]
    control_tokens: list[str]

    def contract(self, on_engine: Contract) -> Contract:
        """The contract that `self.engine` would have on the engine backend, made this runtime's."""
        beams, inputs = self.engine.decoder.max_beam_width, on_engine.inputs
        honoured = (*GUIDE_INPUTS, "return_perf_metrics")
        lacking = (name for name in (*OUTPUT_OPTIONS, *FEATURE_OPTIONS) if name not in honoured)
        refused = dict.fromkeys(lacking, "tritongen's PyTorch runtime does not support it")
        if GUIDED_BACKEND not in self.arguments:
            refused |= dict.fromkeys(GUIDE_INPUTS, f"{GUIDED_BACKEND} is not set")
        if beams > 1:
            refused["return_log_probs"] = (
                "on the PyTorch runtime, beams with log-probs fail every request in their batch"
            )
        if on_engine.n_mels:
            inputs = {n: dtype for n, dtype in inputs.items() if not n.startswith("encoder_")}
            inputs[WAVEFORM] = "float32"
        return replace(
            on_engine,
            inputs=inputs,
            max_beam_width=beams,
            fixed_beam_width=True,
            refused=refused,
            decoder_prompt=self.decoder_prompt,
            control_tokens=self.control_tokens,
        )


def check_supported(engine: Engine, release: Release) -> None:
    if engine.encoder and release.version < (first := _FIRST_WITH[engine.family]):
        kind = "Whisper" if engine.family == "whisper" else "an encoder-decoder model"
        raise InputError(
            f"on TensorRT-LLM {release}, --runtime pytorch serves decoder-only models, not {kind}",
            f"give --trtllm 1.3.0 or later (no candidate before {first} has it), or keep it on "
            "an engine, with 1.2 or earlier.",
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
    arguments = _default_arguments(model, engine)
    own = {entry.key: entry for entry in ON_EVERY_RUNTIME}
    for written, text in settings.items():
        key = FROM_BACKEND.get(written, written)
        if key == "kv_cache_config.free_gpu_memory_fraction":
            key = KV_FRACTION
        if key in own:
            value = checked(replace(PARAMETERS[key], name=written), text, release.series)
            own[key] = Entry(key, str(value).lower(), "--set")
        elif key == CROSS_FRACTION and not engine.encoder:
            raise InputError(f"--set {written} is for encoder-decoder models only")
        else:
            section, _, name = key.rpartition(".")
            target = arguments.setdefault(section, {}) if section else arguments
            target[name] = _value(key, written, text, release)
    # A guide cannot steer beams, and the entry models offer none with an encoder.
    guides = not engine.encoder and arguments.get("max_beam_width", 1) == 1
    if not arguments.setdefault(GUIDED_BACKEND, "xgrammar" if guides else ""):
        del arguments[GUIDED_BACKEND]
    _check_parallelism(arguments["tensor_parallel_size"], model.config)

    chunked = arguments.get("enable_chunked_prefill")
    limits = replace(
        build,
        version=str(release),
        max_batch_size=arguments["max_batch_size"],
        max_seq_len=arguments.get("max_seq_len", build.max_seq_len),
        max_num_tokens=None if chunked else arguments["max_num_tokens"],
        max_beam_width=arguments.get("max_beam_width", 1),
        world_size=arguments["tensor_parallel_size"] * arguments["pipeline_parallel_size"],
        pp_size=arguments["pipeline_parallel_size"],
        context_fmha=True,
        remove_input_padding=True,
        gather_context_logits=False,
        gather_generation_logits=False,
    )
    plan = LlmPlan(arguments, Engine(limits), list(own.values()), [], [])
    return _with_encoder(plan, model, release) if engine.encoder else plan


def _default_arguments(model: HubModel, engine: Engine) -> dict[str, Any]:
    build = engine.decoder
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
        # Both limits cover the encoder's pass too. The rest is as in upstream's examples.
        arguments |= FIXED_WITH_ENCODER | {
            "max_seq_len": max(build.max_seq_len, longest),
            "max_num_tokens": max(arguments["max_num_tokens"], longest),
            "kv_cache_config": {"cross_kv_cache_fraction": 0.5, "enable_block_reuse": False},
            "scheduler_config": {"use_python_scheduler": True},
        }
        if engine.family == "whisper":
            del arguments["max_seq_len"]
        else:
            arguments["max_input_len"] = longest
    return arguments


def _with_encoder(plan: LlmPlan, model: HubModel, release: Release) -> LlmPlan:
    arguments, config = plan.arguments, model.config
    if (kind := config.get("model_type")) not in _ENCODER_DECODERS:
        raise InputError(
            f"the PyTorch runtime has no encoder-decoder of type {kind!r:.40}",
            f"it runs {', '.join(_ENCODER_DECODERS)}.",
        )
    for key, only in FIXED_WITH_ENCODER.items():
        if arguments[key] != only:
            raise InputError(f"with an encoder, the PyTorch runtime needs {key}={only}")
    # No engine's limits apply: the position tables are the model's own.
    planned = plan_engine(model, release)
    assert planned.encoder
    decoder, prompt = plan.engine.decoder, _decoder_prompt(model)
    encoder = replace(planned.encoder, max_batch_size=decoder.max_batch_size)
    room = min(arguments["max_num_tokens"], arguments.get("max_seq_len", DEFAULT_NUM_TOKENS))
    controls = []
    if planned.family == "whisper":
        if room < (positions := config["max_source_positions"]):
            raise InputError(
                f"max_seq_len and max_num_tokens must be at least {positions}, the positions "
                "that Whisper's encoder has for every clip"
            )
        longest = planned.decoder.max_seq_len
        decoder = replace(decoder, max_seq_len=longest, max_input_len=longest - 1)
        added = {
            t["id"]: t["content"] for t in model.json("tokenizer.json").get("added_tokens", [])
        }
        controls = list(takewhile(bool, (added.get(token, "") for token in count(prompt[0]))))
        if not controls:
            raise InputError(f"{model.source} has no tokenizer.json with Whisper's control tokens")
    else:
        encoder = replace(encoder, max_input_len=min(room, arguments["max_input_len"]))
        decoder = replace(decoder, max_input_len=len(prompt), max_encoder_input_len=None)
    engine = Engine(decoder, encoder)
    cap = arguments["kv_cache_config"].get("max_tokens")
    if cap and cap < (needed := engine.encoder_positions or 0):
        raise InputError(
            f"the KV cache holds {cap} tokens, and the encoder's output takes {needed}",
            "remove the cap, so that the fraction of free memory decides.",
        )
    return replace(plan, engine=engine, decoder_prompt=prompt, control_tokens=controls)


def _decoder_prompt(model: HubModel) -> list[int]:
    """As `LLM()` finds it."""
    config, generation = model.config, model.json("generation_config.json")
    starts = (
        source.get(key)
        for key in ("decoder_start_token_id", "bos_token_id")
        for source in (generation, config)
    )
    start = next((token for token in starts if type(token) is int), None)
    if start is None:
        raise InputError(f"{model.source} has no decoder_start_token_id in its config")
    forced = generation.get("forced_bos_token_id") if "bart" in config["model_type"] else None
    return [start, forced] if type(forced) is int else [start]


def _value(key: str, written: str, text: str, release: Release) -> Any:
    if reason := unusable(written):
        raise InputError(f"--set {reason}", "leave it out.")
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
    for heads in map(config.get, _HEAD_COUNTS):
        if isinstance(heads, int) and heads % ranks:
            raise InputError(
                f"tensor_parallel_size {ranks} does not divide the model's {heads} attention heads"
            )
