"""Audio in, a transcript out: Whisper."""

import re
from dataclasses import replace

from tritongen.errors import InputError
from tritongen.render.families.family import EnginePlan, EntryPlan, Family
from tritongen.render.wiring import FINISH_REASON, TOKENS, TRITON_DTYPES, Interface, Wiring, plain
from tritongen.runtime.speech.settings import MAX_AUDIO_SECONDS, SpeechSettings
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensors import OUTPUTS, Tensor, inputs_of

_MULTILINGUAL_VOCAB_SIZE = 51865
_SPEECH_INPUTS = (
    Tensor("audio", "STRING"),
    Tensor("language", "STRING"),
    Tensor("task", "STRING"),
    Tensor("max_tokens", "INT32"),
    Tensor("WAV", "FP32", (-1,)),
    Tensor("WAV_LENS", "INT32"),
    Tensor("TEXT_PREFIX", "STRING"),
    Tensor("audio_track", "INT32"),
)
_BLS_INPUTS = (
    Tensor("timestamps", "BOOL"),
    Tensor("segment_details", "BOOL"),
    Tensor("prompt", "STRING"),
    Tensor("temperature", "FP32"),
)
_BLS_OUTPUTS = (
    Tensor("segments", "STRING"),
    Tensor("detected_language", "STRING"),
    Tensor("duration", "FP32"),
)
_WAVEFORM = Tensor("encoder_input_waveform", "FP32", (-1,), ragged=True)
_DECODER_INPUTS = (
    "decoder_input_ids",
    "request_output_len",
    "end_id",
    "pad_id",
    "bad_words_list",
    "beam_width",
)
# `stop` requests need `input_ids`, as a dummy.
_ENGINE_INPUTS_FROM_BLS = ("input_ids", "stop", "temperature", "runtime_top_p", "return_log_probs")


def _plan(plan: EnginePlan) -> EntryPlan:
    settings = _settings(plan)
    languages = f"{len(settings.languages)} languages" if settings.languages else "English only"
    dtype, hours = settings.feature_dtype, MAX_AUDIO_SECONDS // 3600
    source = f"{settings.n_mels} mels in {dtype}" if dtype else "a 16 kHz waveform"
    summary = [
        ("speech", f"{source}, {languages}"),
        ("audio", f"up to {hours} hours"),
    ]
    parameters = {
        "max_audio_seconds": str(MAX_AUDIO_SECONDS),
        "max_prompt_tokens": str(settings.longest_prompt),
        "languages": ",".join(settings.languages) or "en",
    }
    wiring = _wiring(settings, plan.deployment.release)
    return EntryPlan(wiring, settings, settings.longest_prompt, summary, parameters=parameters)


def _wiring(settings: SpeechSettings, release: Release) -> Wiring:
    available = inputs_of(release)
    source = [_WAVEFORM, available["input_lengths"]]
    if settings.feature_dtype:
        dtype = TRITON_DTYPES.get(settings.feature_dtype, "BF16")
        source[0] = replace(available["encoder_input_features"], dtype=dtype)
        source.append(available["encoder_output_lengths"])
    prepared = (*source, *(available[name] for name in _DECODER_INPUTS))
    from_bls = (available[name] for name in (*_ENGINE_INPUTS_FROM_BLS, *settings.seed_inputs))
    tokens = tuple(replace(OUTPUTS[name], optional=False) for name in TOKENS)
    texts = (Tensor("TRANSCRIPTS", "STRING"), Tensor("text_output", "STRING"))
    outputs = (*texts, replace(FINISH_REASON, dims=(1,)))
    # Postprocessing knows that a transcript was cut short only if it is told the budget.
    budget = replace(available["request_output_len"], optional=True)
    inputs = _SPEECH_INPUTS + _BLS_INPUTS
    interfaces = {
        "ensemble": Interface(inputs, outputs + _BLS_OUTPUTS),
        "preprocessing": Interface(plain(_SPEECH_INPUTS, ragged=True), plain(prepared)),
        "engine": Interface((*prepared, *from_bls), (*tokens, OUTPUTS["output_log_probs"])),
        "postprocessing": Interface(plain((*tokens, budget), ragged=True), outputs),
        "bls": Interface(plain(inputs, ragged=True), outputs + _BLS_OUTPUTS),
    }
    # Telling speech from noise takes an engine call of its own, for which three steps have no room.
    return Wiring(interfaces, through_bls=True)


def _why_no_log_probs(plan: EnginePlan) -> str:
    if plan.parameters.get("normalize_log_probs"):
        return "this deployment was rendered with normalize_log_probs, which makes them all 0"
    return plan.contract.refused.get("return_log_probs", "")


def _settings(plan: EnginePlan) -> SpeechSettings:
    sources, deployment, contract = plan.sources, plan.deployment, plan.contract
    engine, ids = deployment.engine, sources.tokenizer.ids
    assert engine.encoder and contract.n_mels
    for name in ("<|startoftranscript|>", "<|notimestamps|>"):
        if name not in ids:
            raise InputError(
                f"the tokenizer has no {name} token, so no Whisper prompt can be made",
                "give the Whisper model that the engines were built from as --hf-model.",
            )
    # The languages lie between these two tokens, in an English-only vocabulary too.
    first, last = ids["<|startoftranscript|>"], ids.get("<|translate|>", 0)
    languages = {
        match[1]: token
        for name, token in ids.items()
        if first < token < last and (match := re.fullmatch(r"<\|([a-z]+)\|>", name))
    }
    multilingual = contract.vocab_size >= _MULTILINGUAL_VOCAB_SIZE
    return SpeechSettings(
        vocab_size=contract.vocab_size,
        n_mels=contract.n_mels,
        feature_dtype=None if _WAVEFORM.name in contract.inputs else engine.encoder.dtype,
        longest_prompt=contract.longest_prompt,
        max_seq_len=contract.max_seq_len,
        sequences_at_once=plan.description.sequences_at_once,
        languages=dict(sorted(languages.items())) if multilingual else {},
        suppress_ids=sources.token_ids("suppress_tokens"),
        suppress_first_ids=sources.token_ids("begin_suppress_tokens"),
        seed_inputs=[
            name for name in ("seed", "random_seed") if name in inputs_of(deployment.release)
        ],
        beam_width=plan.description.beam_width,
        no_log_probs=_why_no_log_probs(plan),
    )


SPEECH = Family(
    "speech",
    ("whisper",),
    "whisper_bls",
    False,
    _plan,
    ("# For decoding audio.", "av>=14"),
    searches_beams=False,
)
