"""The tensors of the text models."""

from dataclasses import replace

from tritongen.render.wiring import FINISH_REASON, TOKENS, TRITON_DTYPES, Interface, Wiring, plain
from tritongen.runtime.sampling_limits import ENGINE_NAMES, SAMPLING_INPUTS
from tritongen.runtime.text.guides import GUIDE, KIND
from tritongen.trtllm.contract import logits_dtype
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensors import (
    FEATURE_OPTIONS,
    INPUTS,
    OUTPUT_OPTIONS,
    OUTPUTS,
    PERF_METRICS,
    RENAMED,
    Tensor,
    inputs_of,
    outputs_of,
)

_SPELLINGS = (*RENAMED, *RENAMED.values())
_COUNTS = ("num_input_tokens", "num_output_tokens")
_ASKS_METRICS = "return_perf_metrics"

# What goes from the client to the engine unchanged: the client's name, then the engine's.
_OPTIONS = ENGINE_NAMES | {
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
        "return_num_input_tokens",
        "return_num_output_tokens",
        *FEATURE_OPTIONS,
    )
}
# Stock clients always send these, and `/generate` would drop an undeclared guide without a word.
# Where the engine lacks one, preprocessing takes it instead.
_ALWAYS_ACCEPTED = (
    "exclude_input_in_output",
    "num_return_sequences",
    "return_num_input_tokens",
    "return_num_output_tokens",
    KIND,
    GUIDE,
)
# Preprocessing sees these on their way to the engine, to refuse what would harm it.
_CHECKED = (*ENGINE_NAMES, *SAMPLING_INPUTS, KIND, GUIDE)
# `tensorrt_llm_bls` acts on these itself.
_HANDLED_BY_BLS = ("stream", "exclude_input_in_output", *(f"return_{name}" for name in _COUNTS))

_TEXT_INPUTS = (
    Tensor("text_input", "STRING"),
    Tensor("messages", "STRING"),
    Tensor("raw_text", "BOOL"),
    Tensor("max_tokens", "INT32", optional=False),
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
    *(Tensor(name, INPUTS[name].dtype) for name in _SPELLINGS),
)
_TOKEN_LOG = Tensor("token_log_probs", "STRING", (-1,))


def text_wiring(engine: Engine, release: Release, refuses: bool, ensemble_metrics: bool) -> Wiring:
    """With `refuses`, options that the engine lacks are declared, so that it can refuse them.

    Triton pays for each of an ensemble's outputs on every streamed token, sent or not. So without
    `ensemble_metrics` the ten performance metrics are the orchestrating model's alone.
    """
    build = engine.decoder
    available, results = inputs_of(release, build.dtype), outputs_of(release)
    lacks = {
        "lora_": not build.lora,
        "prompt_": not build.max_prompt_embedding_table_size,
        "guided_": engine.encoder is not None,
        "context_logits": not build.gather_context_logits,
        "generation_logits": not build.gather_generation_logits,
    }

    def supported(name: str) -> bool:
        return not any(lacking and part in name for part, lacking in lacks.items())

    options = {
        client: name
        for client, name in _OPTIONS.items()
        if name in available and (refuses or supported(name))
    }
    prepared = ["input_ids", "input_lengths", "end_id", "pad_id", "stop_words_list"]
    prepared += ["bad_words_list", "embedding_bias", *(n for n in _SPELLINGS if n in available)]
    prepared += ["decoder_input_ids"] if engine.encoder else []
    table_ids = "prompt_table_extra_ids" in available and supported("prompt_")
    prepared += ["prompt_table_extra_ids"] if table_ids else []
    metrics = _ASKS_METRICS in options and not refuses
    dtype = TRITON_DTYPES.get(logits_dtype(engine, release), "FP32")
    extras = tuple(
        replace(tensor, dtype=dtype) if "logits" in name else tensor
        for name, tensor in results.items()
        if name not in TOKENS and supported(name) and (metrics or tensor not in PERF_METRICS)
    )

    own = [t for t in _TEXT_INPUTS if engine.encoder or t.name != "decoder_text_input"]
    own += [INPUTS[name] for name in _ALWAYS_ACCEPTED if name not in options]
    own += [Tensor("prompt_table_extra_id", "UINT64")] if table_ids else []
    passed = [replace(available[n], name=c) for c, n in options.items() if c != "max_tokens"]
    text = Tensor("text_output", "STRING", (-1,))
    tokens = tuple(replace(results[name], optional=False) for name in TOKENS)
    counts = (OUTPUTS[name] for name in _COUNTS if name not in results)
    shown = [tensor for tensor in extras if ensemble_metrics or tensor not in PERF_METRICS]
    turned_away = [INPUTS[_ASKS_METRICS]] if metrics and not ensemble_metrics else []
    checked = [tensor for tensor in passed if tensor.name in _CHECKED]
    interfaces = {
        "ensemble": Interface(plain(own + passed), (text, *shown)),
        "preprocessing": Interface(
            plain(own + checked + turned_away, ragged=True), plain(available[n] for n in prepared)
        ),
        "engine": Interface(
            tuple(available[name] for name in (*prepared, *options.values(), "stop")),
            (*tokens, *extras),
        ),
        "postprocessing": Interface(plain(tokens, ragged=True), (text,)),
        "bls": Interface(
            plain(own + passed, ragged=True),
            (text, FINISH_REASON, _TOKEN_LOG, *extras, *counts),
        ),
    }
    relayed = [t.name for t in extras if t.name != "batch_index" and t.name not in _COUNTS]
    forwarded = {client: name for client, name in options.items() if client not in _HANDLED_BY_BLS}
    return Wiring(interfaces, options, forwarded, relayed)
