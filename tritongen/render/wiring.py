"""Each model's tensors, and how the ensemble joins them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tritongen.trtllm.contract import logits_dtype
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensors import (
    INPUTS,
    OUTPUTS,
    PERF_METRICS,
    RENAMED,
    Tensor,
    inputs_of,
    outputs_of,
)

_TRITON_DTYPES = {"float16": "FP16", "float32": "FP32"}
_SPELLINGS = (*RENAMED, *RENAMED.values())
_TOKENS = ("output_ids", "sequence_length")
_COUNTS = ("num_input_tokens", "num_output_tokens")
_ASKS_METRICS = "return_perf_metrics"
_FINISH_REASON = Tensor("finish_reason", "STRING", (-1,))

# Options that only some engines and runtimes have: for more outputs, and for whole features.
OUTPUT_OPTIONS = ("return_context_logits", "return_generation_logits", _ASKS_METRICS)
FEATURE_OPTIONS = (
    "prompt_embedding_table",
    "prompt_vocab_size",
    "lora_task_id",
    "lora_weights",
    "lora_config",
    "guided_decoding_guide_type",
    "guided_decoding_guide",
)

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
HANDLED_BY_BLS = ("stream", "exclude_input_in_output", *(f"return_{name}" for name in _COUNTS))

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
_SPEECH_INPUTS = (
    Tensor("audio", "STRING"),
    Tensor("language", "STRING"),
    Tensor("task", "STRING"),
    Tensor("max_tokens", "INT32"),
    Tensor("WAV", "FP32", (-1,)),
    Tensor("WAV_LENS", "INT32"),
    Tensor("TEXT_PREFIX", "STRING"),
)


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


@dataclass(frozen=True)
class Wiring:
    interfaces: Mapping[str, Interface]
    """By role."""
    options: Mapping[str, str]
    """The engine's names for the inputs that reach it straight from the client."""
    extras: tuple[str, ...]
    """The engine's outputs that reach the client unchanged."""

    def step(self, role: str) -> tuple[dict[str, str], dict[str, str]]:
        """A step's input and output maps. Names between steps start with an underscore."""
        own = self.interfaces[role]
        public = {tensor.name for tensor in self.interfaces["ensemble"].outputs}
        inputs = {tensor.name: f"_{tensor.name}" for tensor in own.inputs}
        if role == "preprocessing":
            inputs = {name: name for name in inputs}
        elif role == "engine":
            prepared = self.interfaces["preprocessing"].outputs
            inputs = {tensor.name: inputs[tensor.name] for tensor in prepared}
            inputs |= {name: client for client, name in self.options.items()}
        outputs = (t.name for t in own.outputs if t.name in public or t not in PERF_METRICS)
        return inputs, {name: name if name in public else f"_{name}" for name in outputs}


def _plain(tensors: Iterable[Tensor], *, ragged: bool = False) -> tuple[Tensor, ...]:
    """Without the backend's reshapes. Ragged inputs let requests of any lengths share a batch."""
    return tuple(replace(t, scalar=False, ragged=ragged and -1 in t.dims) for t in tensors)


def text_wiring(engine: Engine, release: Release, refuses: bool, ensemble_metrics: bool) -> Wiring:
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
    dtype = _TRITON_DTYPES.get(logits_dtype(engine, release), "FP32")
    extras = tuple(
        replace(tensor, dtype=dtype) if "logits" in name else tensor
        for name, tensor in results.items()
        if name not in _TOKENS and supported(name) and (metrics or tensor not in PERF_METRICS)
    )

    own = [t for t in _TEXT_INPUTS if engine.encoder or t.name != "decoder_text_input"]
    own += [INPUTS[name] for name in _ALWAYS_ACCEPTED if name not in options]
    passed = [replace(available[n], name=c) for c, n in options.items() if c != "max_tokens"]
    text = Tensor("text_output", "STRING", (-1,))
    tokens = tuple(replace(results[name], optional=False) for name in _TOKENS)
    counts = (OUTPUTS[name] for name in _COUNTS if name not in results)
    shown = [tensor for tensor in extras if ensemble_metrics or tensor not in PERF_METRICS]
    turned_away = [INPUTS[_ASKS_METRICS]] if metrics and not ensemble_metrics else []
    interfaces = {
        "ensemble": Interface(_plain(own + passed), (text, *shown)),
        "preprocessing": Interface(
            _plain(own + turned_away, ragged=True), _plain(available[n] for n in prepared)
        ),
        "engine": Interface(
            tuple(available[name] for name in (*prepared, *options.values(), "stop")),
            (*tokens, *extras),
        ),
        "postprocessing": Interface(_plain(tokens, ragged=True), (text,)),
        "bls": Interface(
            _plain(own + passed, ragged=True), (text, _FINISH_REASON, *extras, *counts)
        ),
    }
    return Wiring(interfaces, options, tuple(tensor.name for tensor in extras))


def speech_wiring(feature_dtype: str, release: Release, streaming: bool) -> Wiring:
    available = inputs_of(release)
    prepared = (
        replace(available["encoder_input_features"], dtype=_TRITON_DTYPES[feature_dtype]),
        *(
            available[name]
            for name in (
                "input_lengths",
                "encoder_output_lengths",
                "decoder_input_ids",
                "request_output_len",
                "end_id",
                "pad_id",
                "bad_words_list",
            )
        ),
    )
    tokens = tuple(replace(OUTPUTS[name], optional=False) for name in _TOKENS)
    texts = (Tensor("TRANSCRIPTS", "STRING"), Tensor("text_output", "STRING"))
    with_reason = (*texts, replace(_FINISH_REASON, dims=(1,)))
    # Postprocessing knows that a transcript was cut short only if it can be told the budget.
    budget = () if streaming else (available["request_output_len"],)
    outputs = texts if streaming else with_reason
    interfaces = {
        "ensemble": Interface(_SPEECH_INPUTS, outputs),
        "preprocessing": Interface(_plain(_SPEECH_INPUTS, ragged=True), _plain(prepared)),
        # `stop` requests need `input_ids`, as a dummy.
        "engine": Interface((*prepared, available["input_ids"], available["stop"]), tokens),
        "postprocessing": Interface(_plain((*tokens, *budget), ragged=True), outputs),
        "bls": Interface(_plain(_SPEECH_INPUTS, ragged=True), with_reason),
    }
    return Wiring(interfaces, {}, ())
