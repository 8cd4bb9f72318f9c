"""What `render` derives for the text models."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TextSettings:
    vocab_size: int
    longest_prompt: int
    max_seq_len: int
    longest_stream: int
    """The most tokens, prompt included, of a request that the engine will stream."""
    prefix_ids: list[int]
    suffix_ids: list[int]
    end_ids: list[int]
    decoder_start_ids: list[int]
    """Empty for a decoder-only model."""
    longest_decoder_prompt: int
    takes_decoder_text: bool
    engine_spellings: list[str]
    """Which of the renamed inputs (`seed` or `random_seed`, ...) the engine reads."""
    max_sequences: int
    max_sequences_source: str
    max_beam_width: int
    decoupled: bool
    guides_not_enforced: str
    """Why a guide is refused. Empty where guided decoding is on."""
    has_prompt_table_ids: bool
    special_tokens: dict[str, Any]
    """The chat template's variables, such as `bos_token`."""
    wraps_text_input: bool
