"""What `render` derives for the runtime, stored as `settings.json` beside each `model.py`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

FILE_NAME = "settings.json"
# Set by `serve --rehearse` alone, to the `model.py` of its backend.
REHEARSAL_VARIABLE = "TRITONGEN_REHEARSAL_BACKEND"
S = TypeVar("S")


@dataclass(frozen=True)
class EngineLink:
    """How an orchestrating model reaches its engine."""

    model: str
    decoupled: bool
    echoes: bool
    """Whether a whole reply starts with the prompt."""
    inputs: dict[str, str]
    """The engine's optional inputs, by the client's names for them."""
    outputs: list[str]
    longest_pause_ms: int
    """How long a streamed token may wait for others to share its chunk. With 0, none is shared."""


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


@dataclass(frozen=True)
class Contract:
    """What a `tensorrt_llm` model accepts and sends, given its engine, release and config."""

    inputs: dict[str, str]
    """The NumPy dtype of each input that is read. Others are ignored, as the backend does."""
    decoupled: bool
    echoes: bool
    vocab_size: int
    longest_prompt: int
    max_seq_len: int
    max_beam_width: int = 1
    fixed_beam_width: bool = False
    longest_encoder_input: int | None = None
    n_mels: int | None = None
    logits_dtype: str = "float32"
    sends_stand_ins: bool = False
    """Releases 0.12 and 0.13 send zeros for the outputs that were not asked for."""
    always_sends_sequence_index: bool = False
    refused: dict[str, str] = field(default_factory=dict)
    """Inputs that cannot be honoured, each with the reason."""


@dataclass(frozen=True)
class Role:
    """What `serve` has worked out for one rehearsed engine."""

    contract: Contract
    weights: str
    revision: str | None
    max_batch_size: int
    normalize_log_probs: bool
    load_errors: list[str]


def version_folder(args: dict[str, str]) -> Path:
    """The folder of the `model.py` whose `initialize` was given `args`."""
    return Path(args["model_repository"], args["model_version"])


def read_section(folder: Path, name: str) -> Any:
    return json.loads((folder / FILE_NAME).read_text(encoding="utf-8"))[name]


def load(kind: type[S], folder: Path) -> S:
    return kind(**read_section(folder, kind.__name__))
