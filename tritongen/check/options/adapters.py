"""Rules for a LoRA adapter beside its base model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.options.subject import UPSTREAM
from tritongen.trtllm.hf_config import stated_by
from tritongen.trtllm.llm_adapters import MODULES, Adapter

_MERGE = "merge it into the weights with PEFT's merge_and_unload, and serve those as --hf-model."
# Options of PEFT that change an adapter's effect, and that TensorRT-LLM does not read.
_UNREAD_OPTIONS = ("use_dora", "alpha_pattern", "layer_replication", "alora_invocation_tokens")


@dataclass(frozen=True)
class Adapted:
    adapter: Adapter
    model: str
    """The base model's hub id, or its folder's name."""
    config: Mapping[str, Any]

    @property
    def path(self) -> Path:
        return self.adapter.path


@rule("adapter-unsupported", "error", f"{UPSTREAM}: lora_manager.py")
def adapter_unsupported(adapted: Adapted) -> Iterator[Problem]:
    """An adapter holds more than plain LoRA on attention and MLP layers. TensorRT-LLM would refuse
    the rest or leave it out, so its answers would not be those that it was trained to give."""
    adapter = adapted.adapter
    if (kind := adapter.config.get("peft_type", "LORA")) != "LORA":
        yield Problem(f"This is a {quoted(str(kind))} adapter, and only LoRA is served.", _MERGE)
    elif option := next(filter(adapter.config.get, _UNREAD_OPTIONS), None):
        yield Problem(f"It was trained with {option}, which TensorRT-LLM ignores.", _MERGE, option)
    elif adapter.other_tensors:
        yield Problem(
            f"It holds {quoted(adapter.other_tensors[0])}, and TensorRT-LLM applies only the LoRA "
            f"matrices of {', '.join(MODULES)}.",
            _MERGE,
        )
    elif not (_is_paired(adapter) and {"r", "lora_alpha"} <= adapter.config.keys()):
        yield Problem("It lacks a LoRA matrix, or r or lora_alpha.", "save it again with PEFT.")


def _is_paired(adapter: Adapter) -> bool:
    """Whether each A has its B. An adapter that fails to load ends the worker at its first use."""
    first, second = (
        {(m.layer, m.module, m.rank) for m in adapter.matrices if m.reads_input == reads_input}
        for reads_input in (True, False)
    )
    return bool(first) and first == second


@rule("adapter-mismatch", "error", "the shapes of its matrices")
def adapter_mismatch(adapted: Adapted) -> Iterator[Problem]:
    """An adapter's layers or sizes are not the base model's. A warning where they fit, and the
    adapter names another model as its base."""
    stated = {key: size for key, size in stated_by(adapted.config).items() if type(size) is int}
    layers, widths = stated.get("num_hidden_layers"), _widths(stated)
    fix = "give the model that the adapter was trained on as --hf-model."
    for matrix in adapted.adapter.matrices:
        expected = widths.get(matrix.module, (0, 0))[not matrix.reads_input]
        if layers and matrix.layer >= layers:
            yield Problem(
                f"It adapts layer {matrix.layer}, and the model has {layers} layers.", fix
            )
            return
        if expected and matrix.width != expected:
            message = f"{quoted(matrix.tensor)} is {matrix.width} wide, and the model needs"
            yield Problem(f"{message} {expected}.", fix)
            return
    base = str(adapted.adapter.config.get("base_model_name_or_path") or "")
    names = {name.rpartition("/")[2].lower() for name in (base, adapted.model)}
    if base.count("/") == adapted.model.count("/") == 1 and len(names) > 1:
        message = f"Its sizes fit {adapted.model}, but it was trained on {quoted(base)}."
        yield Problem(message, fix, "base_model_name_or_path", certain=False)


def _widths(stated: Mapping[str, int]) -> dict[str, tuple[int, int]]:
    """Each module's input and output. 0 where the config does not say."""
    hidden, heads = stated.get("hidden_size", 0), stated.get("num_attention_heads", 0)
    head = stated.get("head_size") or (heads and hidden // heads)
    query, key = heads * head, stated.get("num_key_value_heads", heads) * head
    inner = stated.get("intermediate_size", 0)
    return {
        "q_proj": (hidden, query),
        "k_proj": (hidden, key),
        "v_proj": (hidden, key),
        "qkv_proj": (hidden, query + 2 * key),
        "o_proj": (query, hidden),
        "gate_proj": (hidden, inner),
        "up_proj": (hidden, inner),
        "gate_up_proj": (hidden, 2 * inner),
        "down_proj": (inner, hidden),
    }


RULES = (adapter_unsupported, adapter_mismatch)
