"""Audio in, a transcript out: Whisper."""

import re
from dataclasses import replace

from tritongen.render.families.family import EnginePlan, EntryPlan, Family
from tritongen.render.sources import Sources
from tritongen.render.wiring import FINISH_REASON, TOKENS, TRITON_DTYPES, Interface, Wiring, plain
from tritongen.runtime.engine.contract import Contract
from tritongen.runtime.speech.settings import SpeechSettings
from tritongen.trtllm.engine import Engine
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
)


def _plan(plan: EnginePlan) -> EntryPlan:
    deployment, models = plan.deployment, plan.deployment.models
    settings = _settings(plan.sources, deployment.engine, plan.contract, models["bls"])
    wiring = _wiring(settings.feature_dtype, deployment.release, deployment.streaming)
    languages = f"{len(settings.languages)} languages" if settings.languages else "English only"
    summary = [
        ("speech", f"{settings.n_mels} mels in {settings.feature_dtype}, {languages}"),
        ("audio", f"up to 30 s on {models['ensemble']}, longer on {models['bls']}"),
    ]
    return EntryPlan(wiring, settings, settings.longest_prompt, summary)


def _wiring(feature_dtype: str, release: Release, streaming: bool) -> Wiring:
    available = inputs_of(release)
    prepared = (
        replace(available["encoder_input_features"], dtype=TRITON_DTYPES[feature_dtype]),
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
    tokens = tuple(replace(OUTPUTS[name], optional=False) for name in TOKENS)
    texts = (Tensor("TRANSCRIPTS", "STRING"), Tensor("text_output", "STRING"))
    with_reason = (*texts, replace(FINISH_REASON, dims=(1,)))
    # Postprocessing knows that a transcript was cut short only if it can be told the budget.
    budget = () if streaming else (available["request_output_len"],)
    outputs = texts if streaming else with_reason
    interfaces = {
        "ensemble": Interface(_SPEECH_INPUTS, outputs),
        "preprocessing": Interface(plain(_SPEECH_INPUTS, ragged=True), plain(prepared)),
        # `stop` requests need `input_ids`, as a dummy.
        "engine": Interface((*prepared, available["input_ids"], available["stop"]), tokens),
        "postprocessing": Interface(plain((*tokens, *budget), ragged=True), outputs),
        "bls": Interface(plain(_SPEECH_INPUTS, ragged=True), with_reason),
    }
    return Wiring(interfaces)


def _settings(
    sources: Sources, engine: Engine, contract: Contract, long_audio_model: str
) -> SpeechSettings:
    assert engine.encoder and contract.n_mels
    ids = sources.tokenizer.ids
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
        feature_dtype=engine.encoder.dtype,
        longest_prompt=contract.longest_prompt,
        max_seq_len=contract.max_seq_len,
        max_batch_size=engine.max_batch_size,
        languages=dict(sorted(languages.items())) if multilingual else {},
        suppress_ids=sources.token_ids("suppress_tokens"),
        suppress_first_ids=sources.token_ids("begin_suppress_tokens"),
        long_audio_model=long_audio_model,
    )


SPEECH = Family(
    "speech",
    ("whisper",),
    "whisper_bls",
    False,
    _plan,
    ("# For audio other than 16 kHz PCM WAV.", "soundfile>=0.12", "soxr"),
)
