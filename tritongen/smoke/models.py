"""A served model as the probes see it, and the names of its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tritongen.runtime.description import Description, Kind
from tritongen.smoke.servers import TRITON

# What the probes call a field, and every name that some release or flavour gives it.
_INPUT_NAMES = {
    "max_tokens": ("max_tokens", "sampling_param_max_tokens"),
    "min_tokens": ("min_tokens", "min_length"),
    "seed": ("seed", "random_seed", "sampling_param_seed"),
    "stop_words": ("stop_words", "sampling_param_stop"),
    "stream": ("stream", "streaming"),
    "temperature": ("temperature", "sampling_param_temperature"),
    "top_k": ("top_k", "sampling_param_top_k"),
    "top_p": ("top_p", "sampling_param_top_p"),
}
ENGLISH_PREFIX = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
# Older templates require these. The values ask for nothing special.
_NEUTRAL: dict[str, Any] = {
    "bad_words": "",
    "stop_words": "",
    "stream": False,
    "streaming": False,
    "beam_width": 1,
    "temperature": 1.0,
    "top_k": 1,
    "max_tokens": 96,
    "TEXT_PREFIX": ENGLISH_PREFIX,
}
_ALWAYS_SENT = {"text_input", "sampling_param_max_tokens", "WAV", "WAV_LENS", "audio"}


@dataclass(frozen=True)
class DeclaredInput:
    datatype: str
    dims: tuple[int, ...] = (1,)
    optional: bool = True


@dataclass(frozen=True)
class Step:
    """One step of an ensemble. The maps lead from the step's tensor names to the ensemble's."""

    model: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


@dataclass(frozen=True)
class ServedModel:
    name: str
    inputs: Mapping[str, DeclaredInput]
    outputs: frozenset[str]
    batched: bool = True
    decoupled: bool = False
    steps: tuple[Step, ...] = ()
    parameters: Mapping[str, str] = field(default_factory=dict)
    engine: str = ""
    """The name of the engine model behind this one, where the configs show it."""
    description: Description | None = None
    """That of its deployment, if tritongen rendered it."""
    assumed: bool = False
    """The server would not show the config, so the inputs are a guess."""
    chats: bool = False
    """Each prompt is sent as a user's message."""
    same_as: str = ""
    """The entry model that is this same model, on another route."""
    samples_by_default: bool = False
    """The API promises that a temperature alone samples. The engine backend's does not."""
    detects_silence: bool = False
    server: str = TRITON
    """Empty if the server does not say what it is."""
    adapters: tuple[str, ...] = ()
    context_length: int | None = None
    """The longest sequence that the server takes, where it says."""
    trained_length: int | None = None
    """The longest that the model was trained for, where the server says."""

    @property
    def kind(self) -> Kind | None:
        """What an entry model does, or None for any other model."""
        if self.text_output is None:
            return None
        if "WAV" in self.inputs or "audio" in self.inputs:
            return "speech"
        return "text" if "text_input" in self.inputs else None

    @property
    def text_output(self) -> str | None:
        return next((name for name in ("TRANSCRIPTS", "text_output") if name in self.outputs), None)

    @property
    def accumulates(self) -> bool:
        """Whether each streamed chunk may rightly hold all the text so far.

        NVIDIA's BLS does that when told to, and its LLM API model is inferred to.
        """
        told = self.parameters.get("accumulate_tokens", "").lower() in ("true", "yes", "1", "t")
        return told or "sampling_param_max_tokens" in self.inputs

    @property
    def decoder_limit(self) -> int | None:
        """The longest decoder prompt that the engine takes, where the config says."""
        if self.description is None:
            return None
        return self.description.max_prompt_tokens or self.description.max_decoder_prompt_len

    @property
    def has_encoder(self) -> bool:
        """For an engine model."""
        if self.description:
            return self.description.has_encoder
        # NVIDIA's template declares a decoder's inputs for any engine, a Python model only if used.
        if "gpt_model_path" not in self.parameters and "decoder_input_ids" in self.inputs:
            return True
        path = self.parameters.get("encoder_model_path", "")
        return bool(path) and not path.startswith("${")

    @property
    def max_beam_width(self) -> int:
        """For an engine model."""
        width = self.parameters.get("max_beam_width", "")
        return int(width) if width.isdecimal() else 1

    @property
    def can_sample(self) -> bool:
        if self.description and self.description.greedy_only:
            return False
        return self.samples_by_default or all(map(self.takes, ("temperature", "top_k", "seed")))

    @property
    def is_engine(self) -> bool:
        return "request_output_len" in self.inputs and "output_ids" in self.outputs

    @property
    def unknown_requirements(self) -> list[str]:
        """Required inputs for which smoke has no value."""
        known = _ALWAYS_SENT | _NEUTRAL.keys()
        return [name for name, t in self.inputs.items() if not t.optional and name not in known]

    def takes(self, name: str) -> bool:
        return self.tensor(name) is not None

    def tensor(self, name: str) -> DeclaredInput | None:
        names = _INPUT_NAMES.get(name, (name,))
        return next((self.inputs[known] for known in names if known in self.inputs), None)

    def declared(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """`fields` under the names that this model declares, and nothing else.

        Triton takes an unknown key without complaint, so a probe that sent one would blame the
        model for ignoring it.
        """
        inputs = {
            known: value
            for name, value in fields.items()
            for known in _INPUT_NAMES.get(name, (name,))
            if known in self.inputs and value is not None
        }
        for name, tensor in self.inputs.items():
            if not tensor.optional and name in _NEUTRAL:
                inputs.setdefault(name, _NEUTRAL[name])
        return inputs
