"""The tensors of the text models."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from tritongen.render.wiring import FINISH_REASON, TOKENS, TRITON_DTYPES, Interface, Wiring, plain
from tritongen.runtime.engine.contract import ADAPTER
from tritongen.runtime.guides.guide import GUIDE, KIND
from tritongen.runtime.sampling_limits import ENGINE_NAMES, METRIC_FLAGS, SAMPLING_INPUTS
from tritongen.trtllm.contract import logits_dtype
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensors import (
    FEATURE_OPTIONS,
    FIRST_TO_OMIT_OUTPUTS,
    INPUTS,
    OUTPUT_OPTIONS,
    OUTPUTS,
    PERF_METRICS,
    RENAMED,
    STREAM_MARKS,
    Tensor,
    inputs_of,
    outputs_of,
)

ASKS_METRICS, ASKS_CACHE_STATS = METRIC_FLAGS
_SPELLINGS = (*RENAMED, *RENAMED.values())
_COUNTS = ("num_input_tokens", "num_output_tokens")

OPTIONS = ENGINE_NAMES | {
    name: name
    for name in (
        "temperature",
        "repetition_penalty",
        "presence_penalty",
        "frequency_penalty",
        "beam_width",
        "num_return_sequences",
        "exclude_input_in_output",
        "return_log_probs",
        *OUTPUT_OPTIONS,
        ASKS_CACHE_STATS,
        *(f"return_{name}" for name in _COUNTS),
        *FEATURE_OPTIONS,
        ADAPTER,
    )
}
"""The entry models' inputs that stand for one of the engine's: their name, then the engine's.

Each is declared even where the engine lacks it, because stock clients send values that ask for
nothing, and because `/generate` would drop an undeclared one without a word.
"""
# Preprocessing writes these itself. It sees these others on their way, to refuse what does harm.
_REWRITTEN = ("max_tokens", "top_p", ASKS_METRICS)
_CHECKED = (*ENGINE_NAMES, *SAMPLING_INPUTS, KIND, GUIDE, ADAPTER, ASKS_CACHE_STATS)
# `tensorrt_llm_bls` acts on these itself.
_HANDLED_BY_BLS = (
    "max_tokens",
    "top_p",
    "stream",
    "exclude_input_in_output",
    *(f"return_{n}" for n in _COUNTS),
)

_OWN_INPUTS = (
    Tensor("text_input", "STRING"),
    Tensor("messages", "STRING"),
    Tensor("tools", "STRING"),
    Tensor("tool_choice", "STRING"),
    Tensor("parallel_tool_calls", "BOOL"),
    Tensor("chat_template_kwargs", "STRING"),
    Tensor("reasoning_effort", "STRING"),
    Tensor("raw_text", "BOOL"),
    Tensor("decoder_text_input", "STRING"),
    Tensor("stop_words", "STRING", (-1,)),
    Tensor("bad_words", "STRING", (-1,)),
    Tensor("end_id", "INT32"),
    Tensor("pad_id", "INT32"),
    Tensor("embedding_bias_words", "STRING", (-1,)),
    Tensor("embedding_bias_weights", "FP32", (-1,)),
    Tensor("logit_bias_ids", "INT32", (-1,)),
    Tensor("logit_bias_weights", "FP32", (-1,)),
    Tensor("return_token_log_probs", "BOOL"),
    Tensor("return_output_ids", "BOOL"),
    Tensor("prompt_table_extra_id", "UINT64"),
    # Of NVIDIA's entry models, and of no use here.
    Tensor("num_draft_tokens", "INT32"),
    Tensor("use_draft_logits", "BOOL"),
    *(Tensor(name, INPUTS[name].dtype) for name in _SPELLINGS),
)
_TEXT = Tensor("text_output", "STRING", (-1,))
_CHAT_OUTPUTS = (
    Tensor("reasoning_output", "STRING", (-1,)),
    Tensor("tool_calls", "STRING", (-1,)),
    Tensor("num_reasoning_tokens", "INT32"),
)
_TOKEN_LOG = Tensor("token_log_probs", "STRING", (-1,))


@dataclass(frozen=True)
class Choices:
    on_pytorch: bool
    streaming: bool
    through_bls: bool
    refused: Collection[str]
    """The entry models' inputs that may not reach the engine."""
    further_outputs: Collection[str]
    """Those that the ensemble has only on request: Triton pays for each on every streamed token."""
    has_adapters: bool = False


def text_wiring(engine: Engine, release: Release, choices: Choices) -> Wiring:
    available = inputs_of(release, engine.decoder.dtype)
    adapter = {ADAPTER: Tensor(ADAPTER, "STRING")}
    known = INPUTS | available | adapter
    available |= adapter if choices.has_adapters else {}
    options = {
        client: name
        for client, name in OPTIONS.items()
        if name in available and client not in choices.refused
    }
    # Even `max_tokens` is optional: Triton answers a missing input with status 200 and no cause.
    inputs = [*_OWN_INPUTS, *(replace(known[n], name=c, optional=True) for c, n in OPTIONS.items())]
    passed = {client: name for client, name in options.items() if client not in _REWRITTEN}
    seen = [t for t in inputs if t.name not in passed or t.name in _CHECKED]
    prepared = _prepared(engine, available)
    # The Python engine model declares what it lacks too, to refuse it by name.
    declared = [*prepared, *passed.values(), "stop"]
    declared += [n for n in OPTIONS.values() if n in available and choices.on_pytorch]

    tokens = tuple(replace(OUTPUTS[name], optional=False) for name in TOKENS)
    extras = _extras(engine, release, choices)
    marks = [t for t in extras if t.name in STREAM_MARKS] if choices.streaming else []
    has_metrics = any(flag in options for flag in METRIC_FLAGS)
    extras_for_clients = [t for t in extras if has_metrics or t not in PERF_METRICS]
    made_by_bls = [OUTPUTS[name] for name in (*TOKENS, "batch_index", "sequence_index", *_COUNTS)]
    relayed = [t for t in extras_for_clients if t not in made_by_bls]
    bls_outputs = (_TEXT, FINISH_REASON, *_CHAT_OUTPUTS, _TOKEN_LOG, *made_by_bls, *relayed)
    if not choices.through_bls:
        on_request = (*TOKENS, *(t.name for t in PERF_METRICS))
        offered = (*tokens, *extras_for_clients)
        shown = [
            t for t in offered if t.name in choices.further_outputs or t.name not in on_request
        ]
        ensemble_outputs = (_TEXT, *shown)
    elif release.series < FIRST_TO_OMIT_OUTPUTS:
        ensemble_outputs = tuple(t for t in bls_outputs if t != FINISH_REASON)
    else:
        ensemble_outputs = bls_outputs
    interfaces = {
        "ensemble": Interface(plain(inputs), ensemble_outputs),
        "preprocessing": Interface(plain(seen, ragged=True), plain(available[n] for n in prepared)),
        "engine": Interface(
            tuple(available[name] for name in dict.fromkeys(declared)), (*tokens, *extras)
        ),
        "postprocessing": Interface(plain((*tokens, *marks), ragged=True), (_TEXT,)),
        "bls": Interface(plain(inputs, ragged=True), bls_outputs),
    }
    forwarded = {client: name for client, name in options.items() if client not in _HANDLED_BY_BLS}
    return Wiring(interfaces, passed, forwarded, [t.name for t in relayed], choices.through_bls)


def _prepared(engine: Engine, available: Collection[str]) -> list[str]:
    """The engine's inputs that preprocessing writes."""
    names = ["input_ids", "input_lengths", "end_id", "pad_id", "stop_words_list", "bad_words_list"]
    names += ["embedding_bias", *_SPELLINGS, *map(OPTIONS.__getitem__, _REWRITTEN)]
    names += ["decoder_input_ids"] if engine.encoder else []
    names += ["prompt_table_extra_ids"] if engine.decoder.max_prompt_embedding_table_size else []
    return [name for name in names if name in available]


def _extras(engine: Engine, release: Release, choices: Choices) -> list[Tensor]:
    """The engine's outputs beside its tokens."""
    dtype = TRITON_DTYPES.get(logits_dtype(engine, release), "FP32")
    extras = []
    for name, tensor in outputs_of(release).items():
        if "logits" in name:
            if f"return_{name}" not in choices.refused or name in choices.further_outputs:
                extras.append(replace(tensor, dtype=dtype))
        elif name not in TOKENS:
            is_unsent = choices.on_pytorch and tensor in PERF_METRICS and name not in STREAM_MARKS
            extras += [] if is_unsent else [tensor]
    return extras
