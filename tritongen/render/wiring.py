"""Each model's tensors, and how the ensemble joins them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from tritongen.trtllm.tensors import PERF_METRICS, Tensor

TRITON_DTYPES = {"float16": "FP16", "float32": "FP32", "bfloat16": "BF16"}
TOKENS = ("output_ids", "sequence_length")
FINISH_REASON = Tensor("finish_reason", "STRING", (-1,))


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


@dataclass(frozen=True)
class Wiring:
    interfaces: Mapping[str, Interface]
    """By role."""
    options: Mapping[str, str] = field(default_factory=dict)
    """The engine's names for the inputs that reach it straight from the client."""
    bls_options: dict[str, str] = field(default_factory=dict)
    """Those of `options` that the BLS passes on."""
    bls_outputs: list[str] = field(default_factory=list)
    """The engine's outputs that the BLS passes back."""
    through_bls: bool = False
    """Whether the ensemble's one step is the BLS model, where three steps cannot answer rightly."""

    @property
    def steps(self) -> tuple[str, ...]:
        """The roles of the ensemble's steps."""
        return ("bls",) if self.through_bls else ("preprocessing", "engine", "postprocessing")

    def step(self, role: str) -> tuple[dict[str, str], dict[str, str]]:
        """A step's input and output maps. Names between steps start with an underscore."""
        if role == "bls":
            entry = self.interfaces["ensemble"]
            return {t.name: t.name for t in entry.inputs}, {t.name: t.name for t in entry.outputs}
        own = self.interfaces[role]
        public = {tensor.name for tensor in self.interfaces["ensemble"].outputs}
        inputs = {t.name: t.name if t.name in public else f"_{t.name}" for t in own.inputs}
        if role == "preprocessing":
            inputs = {name: name for name in inputs}
        elif role == "engine":
            prepared = self.interfaces["preprocessing"].outputs
            inputs = {tensor.name: inputs[tensor.name] for tensor in prepared}
            inputs |= {name: client for client, name in self.options.items()}
        used = public | {tensor.name for tensor in self.interfaces["postprocessing"].inputs}
        outputs = (t.name for t in own.outputs if t.name in used or t not in PERF_METRICS)
        return inputs, {name: name if name in public else f"_{name}" for name in outputs}


def plain(tensors: Iterable[Tensor], *, ragged: bool = False) -> tuple[Tensor, ...]:
    """Without the backend's reshapes. Ragged inputs let requests of any lengths share a batch."""
    return tuple(replace(t, scalar=False, ragged=ragged and -1 in t.dims) for t in tensors)
