"""What one deployment is and can do, as `render` writes it into the BLS model's parameters.

Every command reads it from there: on disk, or from `/v2/models/NAME/config`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

ROLES = ("ensemble", "preprocessing", "engine", "postprocessing", "bls")

Kind = Literal["text", "speech"]
Runtime = Literal["engine", "pytorch"]

_SEQUENCES_FOR_A_PROCESS = 128
_MOST_PROCESSES = 8


@dataclass(frozen=True)
class Description:
    """Each field is the parameter of the same name, and is left out where it has its default."""

    kind: Kind
    runtime: Runtime
    trtllm: str
    models: Mapping[str, str]
    """Triton's model names by role, as the parameters `ensemble_model`, `engine_model`, ..."""
    served_model_name: str
    max_batch_size: int
    """The requests that the engine runs at once."""
    max_seq_len: int
    max_prompt_len: int
    served_names: tuple[str, ...] = ()
    """Further names on the gateway."""
    hf_model: str = ""
    """A hub id, or the bare name of a local folder. Never a path."""
    streaming: bool = False
    beam_width: int = 1
    """The width that every request should use. Requests of another can end those that run."""
    world_size: int = 1
    has_encoder: bool = False
    max_decoder_prompt_len: int | None = None
    max_sequences: int = 1
    chat: bool = False
    wrap_text_input: bool = False
    guided_decoding: bool = False
    tool_format: str = "none"
    reasoning: bool = False
    adapters: tuple[str, ...] = ()
    greedy_only: str = ""
    """Why no request can sample, if none can."""
    holds_streams: bool = False
    """Whether a `postprocess` hook keeps a stream's text back until the reply has ended."""
    max_audio_seconds: int | None = None
    max_prompt_tokens: int | None = None
    languages: tuple[str, ...] = ()

    @property
    def sequences_at_once(self) -> int:
        """The most that one request may run, so that others still find room in the batch."""
        return max(self.max_batch_size // 2, 1)

    @property
    def processes(self) -> int:
        """How many Python processes it takes to relay the tokens of a full batch."""
        return min(max(self.max_batch_size // _SEQUENCES_FOR_A_PROCESS, 1), _MOST_PROCESSES)

    def to_parameters(self) -> dict[str, str]:
        parameters: dict[str, str] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "models":
                parameters |= {f"{role}_model": value[role] for role in ROLES}
            elif value != field.default:
                parameters[field.name] = _text(value)
        return parameters

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, str]) -> "Description | None":
        """None for any model but a BLS that this version of tritongen, or a later one, rendered."""
        try:
            values = {
                field.name: _READERS.get(field.type, str)(parameters[field.name])
                for field in fields(cls)
                if field.name in parameters
            }
            values["models"] = {role: parameters[f"{role}_model"] for role in ROLES}
            return cls(**values)
        except (KeyError, TypeError, ValueError):
            return None


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(value) if isinstance(value, tuple) else str(value)


_READERS: dict[object, Callable[[str], Any]] = {
    int: int,
    int | None: int,
    bool: {"true": True, "false": False}.__getitem__,
    tuple[str, ...]: lambda text: tuple(filter(None, text.split(","))),
}
