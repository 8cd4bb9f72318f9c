"""TensorRT-LLM's PyTorch runtime: a Python model over `tensorrt_llm.LLM`."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from itertools import count, takewhile
from typing import Any

from tritongen.check.findings import apply
from tritongen.check.options import upgrade
from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.render.runtimes import llm_arguments
from tritongen.render.runtimes.runtime import ON_EVERY_RUNTIME, Entry, Runtime, RuntimePlan, Wanted
from tritongen.render.sources import Sources
from tritongen.runtime.engine.contract import WAVEFORM, Contract
from tritongen.triton.engine_models import MODEL_COPY
from tritongen.trtllm.contract import GUIDE_INPUTS, contract_of
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.llm_arguments import (
    GUIDED_BACKEND,
    SCHEDULER_POLICY,
    drafts_in_one_model,
    speculation_type,
    value_at,
)
from tritongen.trtllm.parameters import effective
from tritongen.trtllm.planned import plan_engine
from tritongen.trtllm.quantization import QUANT_CONFIG
from tritongen.trtllm.releases import NEWEST, Release
from tritongen.trtllm.tensors import FEATURE_OPTIONS, OUTPUT_OPTIONS

_HONOURED = (*GUIDE_INPUTS, "return_perf_metrics")
_IGNORED_BY_SPECULATION = (
    "bad_words_list",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
    "seed",
    "min_tokens",
)
_IGNORED_IN_ONE_MODEL = ("embedding_bias", "return_log_probs")


def _plan(wanted: Wanted) -> RuntimePlan:
    sources, options = wanted.sources, wanted.sources.options
    if wanted.instances > 1:
        raise InputError(
            "--set engine_instance_count: the PyTorch runtime runs one instance",
            "start more servers for more capacity.",
        )
    entries = {entry.key: entry for entry in ON_EVERY_RUNTIME}
    entries |= {k: Entry.chosen(k, v) for k, v in wanted.settings.items() if k in entries}
    chosen = {key: value for key, value in wanted.settings.items() if key not in entries}
    arguments = llm_arguments.arguments_for(sources, chosen)
    limits = _limits(sources, arguments)
    values = effective({key: entry.value for key, entry in entries.items()}, sources.release.series)
    if policy := value_at(arguments, SCHEDULER_POLICY):
        values["batch_scheduler_policy"] = policy.lower()
    contract = contract_of(limits, sources.release, values, wanted.streaming)
    contract = _on_this_runtime(contract, limits, sources, arguments)
    findings = []
    if options.engine:
        moved = upgrade.Upgrade(options.engine, sources.engine.decoder, sources.model, arguments)
        findings = apply(upgrade.RULES, moved)
    origin = "the engine's" if options.engine else "a default"
    return RuntimePlan(
        limits=limits,
        batch_size_origin="--set" if "max_batch_size" in chosen else origin,
        parameters=list(entries.values()),
        values=values,
        contract=contract,
        summary=list(_summary(arguments, contract)),
        sections={"Contract": asdict(contract), "LLM": arguments},
        files=_copies(sources.model),
        findings=findings,
    )


def _limits(sources: Sources, arguments: Mapping[str, Any]) -> Engine:
    # With an encoder no engine's lengths apply: the position tables are the model's own.
    own = plan_engine(sources.model, sources.release) if sources.engine.encoder else None
    built = sources.engine.decoder
    decoder = replace(
        built,
        version=str(sources.release),
        max_batch_size=arguments["max_batch_size"],
        max_seq_len=arguments.get("max_seq_len", built.max_seq_len),
        max_num_tokens=(
            None if arguments.get("enable_chunked_prefill") else arguments["max_num_tokens"]
        ),
        max_beam_width=arguments.get("max_beam_width", 1),
        world_size=arguments["tensor_parallel_size"] * arguments["pipeline_parallel_size"],
        pp_size=arguments["pipeline_parallel_size"],
        context_fmha=True,
        remove_input_padding=True,
        gather_context_logits=False,
        gather_generation_logits=False,
    )
    if not own:
        return Engine(decoder)
    if not own.encoder:
        raise InputError(f"the engine has an encoder, and {sources.model.source} has none")
    encoder = replace(own.encoder, max_batch_size=decoder.max_batch_size)
    if own.family == "whisper":
        longest = own.decoder.max_seq_len
        return Engine(replace(decoder, max_seq_len=longest, max_input_len=longest - 1), encoder)
    room = min(arguments[key] for key in ("max_num_tokens", "max_seq_len", "max_input_len"))
    start = len(_decoder_prompt(sources.model))
    return Engine(
        replace(decoder, max_input_len=start, max_encoder_input_len=None),
        replace(encoder, max_input_len=room),
    )


def _on_this_runtime(
    contract: Contract, limits: Engine, sources: Sources, arguments: Mapping[str, Any]
) -> Contract:
    """The engine model takes the backend's tensors. These are the ways in which it differs."""
    inputs, controls = contract.inputs, []
    prompt = _decoder_prompt(sources.model) if limits.encoder else []
    if limits.family == "whisper":
        inputs = {name: dtype for name, dtype in inputs.items() if not name.startswith("encoder_")}
        inputs[WAVEFORM] = "float32"
        controls = _control_tokens(sources.model, prompt[0])
    samples = value_at(arguments, "speculative_config.allow_advanced_sampling")
    greedy_only = (
        f"this model speculates with {speculation_type(arguments)}, and was rendered without "
        "speculative_config.allow_advanced_sampling"
    )
    return replace(
        contract,
        inputs=inputs,
        max_beam_width=limits.decoder.max_beam_width,
        fixed_beam_width=True,
        refused=_refused(arguments),
        decoder_prompt=prompt,
        control_tokens=controls,
        adapters={name: str(adapter.path) for name, adapter in sources.adapters.items()},
        greedy_only=greedy_only if drafts_in_one_model(arguments) and not samples else "",
    )


def _refused(arguments: Mapping[str, Any]) -> dict[str, str]:
    lacking = (name for name in (*OUTPUT_OPTIONS, *FEATURE_OPTIONS) if name not in _HONOURED)
    refused = dict.fromkeys(lacking, "tritongen's PyTorch runtime does not support it")
    if GUIDED_BACKEND not in arguments:
        refused |= dict.fromkeys(GUIDE_INPUTS, f"{GUIDED_BACKEND} is not set")
    if arguments.get("max_beam_width", 1) > 1:
        refused["return_log_probs"] = (
            "on the PyTorch runtime, beams with log-probs fail every request in their batch"
        )
    if kind := speculation_type(arguments):
        names = (*_IGNORED_BY_SPECULATION, *_IGNORED_IN_ONE_MODEL * drafts_in_one_model(arguments))
        refused |= dict.fromkeys(names, f"the sampler of {kind} speculation does not honour it")
    return refused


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
    is_bart = "bart" in str(config.get("model_type"))
    forced = generation.get("forced_bos_token_id") if is_bart else None
    return [start, forced] if type(forced) is int else [start]


def _control_tokens(model: HubModel, first: int) -> list[str]:
    added = {t["id"]: t["content"] for t in model.json("tokenizer.json").get("added_tokens", [])}
    if controls := list(takewhile(bool, (added.get(token, "") for token in count(first)))):
        return controls
    raise InputError(f"{model.source} has no tokenizer.json with Whisper's control tokens")


def _copies(model: HubModel) -> dict[str, bytes]:
    """What `check` needs to know of the model, so that it needs no hub."""
    documents = {name: model.json(name) for name in ("config.json", QUANT_CONFIG)}
    return {
        f"{MODEL_COPY}/{name}": (json.dumps(each, indent=2) + "\n").encode()
        for name, each in documents.items()
        if each
    }


def _summary(arguments: Mapping[str, Any], contract: Contract) -> Iterator[tuple[str, str]]:
    yield "runtime", "PyTorch. tritongen's model for it has not yet been run on TensorRT-LLM"
    if contract.adapters:
        rank = arguments["lora_config"]["max_lora_rank"]
        yield "adapters", f"{', '.join(contract.adapters)} (rank up to {rank})"
    if kind := speculation_type(arguments):
        refused = "sampling, " * bool(contract.greedy_only)
        yield "speculation", f"{kind}, so {refused}seeds, penalties and bad words are refused"


def _requirements(release: Release) -> tuple[str, ...]:
    # NVIDIA's images hold packages that need openai 1. The user's own image may have a later one.
    versions = ">=1.108.1,<2" if release.series <= NEWEST.series else ">=1.108.1"
    return "# NVIDIA's images pin an openai that LLM() fails to import.", f"openai{versions}"


PYTORCH = Runtime(
    "pytorch", "python", llm_arguments.keys, llm_arguments.read_setting, _plan, _requirements
)
