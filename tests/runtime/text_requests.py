"""A text request, taken through what both entry models do before they call the engine."""

from pathlib import Path

import numpy as np

from tests.support.tokenizers import BOS, EOS, EOT, KINDS, VOCAB_SIZE
from tritongen.runtime.text.limits import check_request
from tritongen.runtime.text.prompts import PromptBuilder
from tritongen.runtime.text.settings import TextSettings
from tritongen.runtime.text.sources import PromptSources
from tritongen.runtime.vocabulary import Vocabulary

SETTINGS = TextSettings(
    vocab_size=VOCAB_SIZE,
    longest_prompt=20,
    max_seq_len=40,
    longest_stream=40,
    prefix_ids=[BOS],
    suffix_ids=[],
    end_ids=[EOS, EOT],
    decoder_start_ids=[],
    longest_decoder_prompt=4,
    engine_spellings=["seed", "min_tokens"],
    sequences_at_once=4,
    max_beam_width=2,
    decoupled=True,
    has_prompt_table_ids=False,
    special_tokens={"bos_token": "<s>", "eos_token": "</s>"},
    refused={"decoder_text_input": "it needs an encoder-decoder"},
)
VOCABULARY = Vocabulary(KINDS["byte_level"]())


def prepare(text="Hello", settings=SETTINGS, folder=Path(__file__).parent, rows=1, **fields):
    """The engine's tensors. `folder` is where a chat template would be."""
    request = {}
    for name, value in {"text_input": text, "max_tokens": 5, **fields}.items():
        if value is not None:
            values = value if isinstance(value, list) else [value]
            values = [v.encode() if isinstance(v, str) else v for v in values]
            dtype = object if isinstance(values[0], bytes) else None
            request[name] = np.array([values] * rows, dtype)
    check_request(request, settings)
    sources = PromptSources(VOCABULARY, settings, folder)
    builder = PromptBuilder(VOCABULARY, settings)
    ids = sources.tokenize(sources.read(request))
    return builder.tensors(builder.prompts(request, ids), request)
