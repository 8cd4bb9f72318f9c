"""The request-time rules of one engine model."""

from dataclasses import dataclass, field

from ..inputs import Array

WAVEFORM = "encoder_input_waveform"
"""On the PyTorch runtime, the input that Whisper takes in place of features: 16 kHz samples."""
ADAPTER = "adapter"
"""On the PyTorch runtime, the string input that names a LoRA adapter. Empty means the base."""

_NEUTRAL_VALUES = {
    "repetition_penalty": (1,),
    "presence_penalty": (0,),
    "frequency_penalty": (0,),
    "min_tokens": (0, 1),
    "embedding_bias": (0,),
}


def asks_for(name: str, array: Array) -> bool:
    """Whether an input of the engine model has any effect. One that has none is never refused."""
    if name == "bad_words_list":
        return bool((array[..., 1:, :] > 0).any())
    if name in _NEUTRAL_VALUES:
        return any(value not in _NEUTRAL_VALUES[name] for value in array.ravel().tolist())
    return array.dtype != bool or bool(array.any())


@dataclass(frozen=True)
class Contract:
    """What a `tensorrt_llm` model accepts and sends, given its engine, release and config."""

    inputs: dict[str, str]
    """The NumPy dtype of each input that is read. Others are ignored, as the backend does."""
    decoupled: bool
    echoes: bool
    vocab_size: int
    longest_prompt: int
    """The decoder's. With an encoder it is `max_input_len`, though the executor admits more."""
    max_seq_len: int
    max_batch_size: int
    max_beam_width: int = 1
    fixed_beam_width: bool = False
    longest_encoder_input: int | None = None
    n_mels: int | None = None
    logits_dtype: str = "float32"
    sends_fillers: bool = False
    """Releases 0.12 and 0.13 send zeros for the outputs that were not asked for."""
    filler_spans_prompt: bool = False
    """Release 0.12 sends a zero log-prob for each token of the prompt."""
    always_sends_sequence_index: bool = False
    refused: dict[str, str] = field(default_factory=dict)
    """Inputs that cannot be honoured, each with the reason."""
    decoder_prompt: list[int] = field(default_factory=list)
    """What `LLM()` starts an encoder-decoder with. Only Whisper's prompt can go on after it."""
    control_tokens: list[str] = field(default_factory=list)
    """Whisper's tokens from `decoder_prompt` to the last id. `LLM()` takes its prompt as text."""
    adapters: dict[str, str] = field(default_factory=dict)
    """The folder of each LoRA adapter, by its name."""
    greedy_only: str = ""
    """Why a request that samples is refused. Empty where the model can sample."""
