"""What `render` derives for the speech models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpeechSettings:
    vocab_size: int
    n_mels: int
    feature_dtype: str
    longest_prompt: int
    max_seq_len: int
    max_batch_size: int
    languages: dict[str, int]
    """Empty for an English-only model."""
    suppress_ids: list[int]
    suppress_first_ids: list[int]
    long_audio_model: str
