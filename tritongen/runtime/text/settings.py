"""What `render` derives for the text models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TextSettings:
    vocab_size: int
    longest_prompt: int
    longest_token: int
    """In characters. It bounds the text that is worth tokenising."""
    max_seq_len: int
    prefix_ids: list[int]
    suffix_ids: list[int]
    end_ids: list[int]
    decoder_start_ids: list[int]
    """Empty for a decoder-only model."""
    longest_decoder_prompt: int
    engine_spellings: list[str]
    """Which of the renamed inputs (`seed` or `random_seed`, ...) the engine reads."""
    returns_several_sequences: bool
    decoupled: bool
