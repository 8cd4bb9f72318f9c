"""What `render` derives for the speech models."""

from dataclasses import dataclass

MAX_AUDIO_SECONDS = 4 * 60 * 60


@dataclass(frozen=True)
class SpeechSettings:
    vocab_size: int
    n_mels: int
    feature_dtype: str | None
    """None on the PyTorch runtime, which takes the waveform and computes the features itself."""
    longest_prompt: int
    max_seq_len: int
    sequences_at_once: int
    """The most of the engine's batch that one request may take."""
    languages: dict[str, int]
    """Empty for an English-only model."""
    suppress_ids: list[int]
    suppress_first_ids: list[int]
    seed_inputs: list[str]
    """The engine's names for a seed."""
    beam_width: int
    """The one that the deployment serves. An engine may fail requests of mixed widths."""
    no_log_probs: str
    """Why the engine cannot give log-probabilities. Empty where it can."""
