"""What `render` derives for the text models."""

from dataclasses import dataclass, field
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
    engine_spellings: list[str]
    """Which of the renamed inputs (`seed` or `random_seed`, ...) the engine reads."""
    sequences_at_once: int
    """The most sequences that one request may have in the engine."""
    max_beam_width: int
    decoupled: bool
    has_prompt_table_ids: bool
    special_tokens: dict[str, Any]
    """The chat template's variables, such as `bos_token`."""
    wraps_text_input: bool = False
    skips_special_tokens: bool = True
    samples_on_temperature: bool = True
    greedy_only: str = ""
    adapters: list[str] = field(default_factory=list)
    dialect: dict[str, Any] = field(default_factory=dict)
    """The fields of `chat.messages.Dialect`."""
    refused: dict[str, str] = field(default_factory=dict)
    """Inputs that are taken only with a value that asks for nothing, each with the reason."""
    refused_by_steps: dict[str, str] = field(default_factory=dict)
    """Further ones, on a three-step ensemble."""
    always_returns_ids: bool = False
    fillers: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The dtype and rank of each output, for an ensemble above the BLS that needs them all."""
