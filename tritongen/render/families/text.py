"""Text in, text out: Llama and other decoders, T5 and BART."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from tritongen.errors import InputError
from tritongen.render.families.family import EnginePlan, EntryPlan, Family
from tritongen.render.sources import Sources
from tritongen.render.wiring import FINISH_REASON, TOKENS, TRITON_DTYPES, Interface, Wiring, plain
from tritongen.runtime.engine.contract import Contract
from tritongen.runtime.text.settings import TextSettings
from tritongen.trtllm.contract import logits_dtype
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.releases import FIRST_TO_FREE_ABANDONED_STREAMS, Release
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
_OPTIONS = {
    "max_tokens": "request_output_len",
    "stream": "streaming",
    "top_k": "runtime_top_k",
    "top_p": "runtime_top_p",
    "length_penalty": "len_penalty",
} | {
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
# Stock clients always send these. Where the release lacks one, preprocessing takes it instead.
_ALWAYS_ACCEPTED = (
    "exclude_input_in_output",
    "num_return_sequences",
    "return_num_input_tokens",
    "return_num_output_tokens",
)
# `tensorrt_llm_bls` acts on these itself.
_HANDLED_BY_BLS = ("stream", "exclude_input_in_output", *(f"return_{name}" for name in _COUNTS))

_TEXT_INPUTS = (
    Tensor("text_input", "STRING", optional=False),
    Tensor("max_tokens", "INT32", optional=False),
    Tensor("decoder_text_input", "STRING"),
    Tensor("stop_words", "STRING", (-1,)),
    Tensor("bad_words", "STRING", (-1,)),
    Tensor("end_id", "INT32"),
    Tensor("pad_id", "INT32"),
    Tensor("embedding_bias_words", "STRING", (-1,)),
    Tensor("embedding_bias_weights", "FP32", (-1,)),
    *(Tensor(name, INPUTS[name].dtype) for name in _SPELLINGS),
)


def _plan(plan: EnginePlan) -> EntryPlan:
    deployment = plan.deployment
    wiring = _wiring(
        deployment.engine,
        deployment.release,
        deployment.runtime == "pytorch",
        bool(plan.triton.ensemble_perf_metrics),
    )
    declared = [tensor.name for tensor in wiring.interfaces["engine"].inputs]
    settings = _settings(plan.sources, plan.contract, declared)
    return EntryPlan(wiring, settings, settings.longest_prompt, [*_summary(plan, settings)])


def _wiring(engine: Engine, release: Release, refuses: bool, ensemble_metrics: bool) -> Wiring:
    """With `refuses`, options that the engine lacks are declared, so that it can refuse them.

    Triton pays for each of an ensemble's outputs on every streamed token, sent or not. So without
    `ensemble_metrics` the ten performance metrics are the orchestrating model's alone.
    """
    build = engine.decoder
    available, results = inputs_of(release), outputs_of(release)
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
    metrics = _ASKS_METRICS in options and not refuses
    dtype = TRITON_DTYPES.get(logits_dtype(engine, release), "FP32")
    extras = tuple(
        replace(tensor, dtype=dtype) if "logits" in name else tensor
        for name, tensor in results.items()
        if name not in TOKENS and supported(name) and (metrics or tensor not in PERF_METRICS)
    )

    own = [t for t in _TEXT_INPUTS if engine.encoder or t.name != "decoder_text_input"]
    own += [INPUTS[name] for name in _ALWAYS_ACCEPTED if name not in options]
    passed = [replace(available[n], name=c) for c, n in options.items() if c != "max_tokens"]
    text = Tensor("text_output", "STRING", (-1,))
    tokens = tuple(replace(results[name], optional=False) for name in TOKENS)
    counts = (OUTPUTS[name] for name in _COUNTS if name not in results)
    shown = [tensor for tensor in extras if ensemble_metrics or tensor not in PERF_METRICS]
    turned_away = [INPUTS[_ASKS_METRICS]] if metrics and not ensemble_metrics else []
    interfaces = {
        "ensemble": Interface(plain(own + passed), (text, *shown)),
        "preprocessing": Interface(
            plain(own + turned_away, ragged=True), plain(available[n] for n in prepared)
        ),
        "engine": Interface(
            tuple(available[name] for name in (*prepared, *options.values(), "stop")),
            (*tokens, *extras),
        ),
        "postprocessing": Interface(plain(tokens, ragged=True), (text,)),
        "bls": Interface(plain(own + passed, ragged=True), (text, FINISH_REASON, *extras, *counts)),
    }
    relayed = [t.name for t in extras if t.name != "batch_index" and t.name not in _COUNTS]
    forwarded = {client: name for client, name in options.items() if client not in _HANDLED_BY_BLS}
    return Wiring(interfaces, options, forwarded, relayed)


def _settings(sources: Sources, contract: Contract, declared: Collection[str]) -> TextSettings:
    tokenizer = sources.tokenizer
    end_ids = sources.token_ids("eos_token_id")
    # Chat fine-tunes often name their end-of-turn token in the tokenizer alone. It goes first
    # because `min_tokens` holds back only the first.
    if tokenizer.eos_id is not None and tokenizer.eos_id < contract.vocab_size:
        end_ids = [tokenizer.eos_id, *end_ids]
    start_ids = []
    if sources.engine.encoder:
        start_ids = sources.token_ids("decoder_start_token_id")
        if not start_ids:
            raise InputError(f"{sources.model.source} has no decoder_start_token_id in its config")
        # BART's first token is forced. An engine built for one decoder token cannot be given it.
        forced = sources.token_ids("forced_bos_token_id")
        start_ids = (start_ids + forced)[: contract.longest_prompt]
    return TextSettings(
        vocab_size=contract.vocab_size,
        longest_prompt=contract.longest_encoder_input or contract.longest_prompt,
        longest_token=max(map(len, tokenizer.ids)),
        max_seq_len=contract.max_seq_len,
        prefix_ids=tokenizer.prefix_ids,
        suffix_ids=tokenizer.suffix_ids,
        end_ids=list(dict.fromkeys(end_ids)),
        decoder_start_ids=start_ids,
        longest_decoder_prompt=contract.longest_prompt,
        engine_spellings=[name for pair in RENAMED.items() for name in pair if name in declared],
        returns_several_sequences="num_return_sequences" in declared,
        decoupled=contract.decoupled,
    )


def _summary(plan: EnginePlan, settings: TextSettings) -> Iterator[tuple[str, str]]:
    deployment, models = plan.deployment, plan.deployment.models
    names = {token: name for name, token in plan.sources.tokenizer.ids.items()}
    ends = ", ".join(f"{names.get(token, '')} ({token})" for token in settings.end_ids)
    yield "end tokens", ends or "none found: every reply will run to max_tokens"
    if deployment.streaming:
        yield "streams", f"stream from {models['bls']}, which keeps split characters whole"
        if deployment.release.series < FIRST_TO_FREE_ABANDONED_STREAMS:
            yield "", f"this release's Triton leaks streams abandoned on {models['ensemble']}"


TEXT = Family("text", ("decoder", "encoder-decoder"), "tensorrt_llm_bls", True, _plan)
