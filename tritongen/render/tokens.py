"""The token ids and limits that the runtime needs, derived from the model and the engine."""

import re
from collections.abc import Collection

from tritongen.errors import InputError
from tritongen.render.sources import Sources
from tritongen.runtime.settings import Contract, SpeechSettings, TextSettings
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.tensors import RENAMED

_MULTILINGUAL_VOCAB_SIZE = 51865


def _ids(sources: Sources, key: str) -> list[int]:
    value = sources.generation_config.get(key)
    ids = [] if value is None else value if isinstance(value, list) else [value]
    if not all(type(token) is int for token in ids):
        raise InputError(f"{sources.model.source}: {key} must be token ids, not {value!r:.60}")
    return [token for token in ids if 0 <= token < sources.engine.decoder.vocab_size]


def text_settings(sources: Sources, contract: Contract, declared: Collection[str]) -> TextSettings:
    tokenizer = sources.tokenizer
    end_ids = _ids(sources, "eos_token_id")
    # Chat fine-tunes often name their end-of-turn token in the tokenizer alone. It goes first
    # because `min_tokens` holds back only the first.
    if tokenizer.eos_id is not None and tokenizer.eos_id < contract.vocab_size:
        end_ids = [tokenizer.eos_id, *end_ids]
    start_ids = []
    if sources.engine.encoder:
        start_ids = _ids(sources, "decoder_start_token_id")
        if not start_ids:
            raise InputError(f"{sources.model.source} has no decoder_start_token_id in its config")
        # BART's first token is forced. An engine built for one decoder token cannot be given it.
        forced = _ids(sources, "forced_bos_token_id")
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


def speech_settings(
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
        suppress_ids=_ids(sources, "suppress_tokens"),
        suppress_first_ids=_ids(sources, "begin_suppress_tokens"),
        long_audio_model=long_audio_model,
    )
