"""What `render` derives for an orchestrating model."""

from dataclasses import dataclass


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
