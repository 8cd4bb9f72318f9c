"""A Triton model's tensors: read from its config, or assumed where that is hidden."""

from collections.abc import Mapping
from typing import Any

from tritongen.runtime.description import Description
from tritongen.smoke.models import DeclaredInput, ServedModel, Step


def from_config(name: str, config: Mapping[str, Any]) -> ServedModel:
    """Raises ValueError for JSON that is no model config."""
    try:
        inputs = {
            str(tensor["name"]): DeclaredInput(
                tensor["data_type"].removeprefix("TYPE_").replace("STRING", "BYTES"),
                tuple(int(size) for size in tensor.get("dims", ())),
                bool(tensor.get("optional")),
            )
            for tensor in config["input"]
        }
        steps = tuple(
            Step(str(step["model_name"]), dict(step["input_map"]), dict(step["output_map"]))
            for step in config.get("ensemble_scheduling", {}).get("step", ())
        )
        given = config.get("parameters", {})
        parameters = {key: str(value.get("string_value", "")) for key, value in given.items()}
        return ServedModel(
            name,
            inputs,
            frozenset(str(tensor["name"]) for tensor in config.get("output", ())),
            batched=int(config.get("max_batch_size", 0)) > 0,
            decoupled=bool(config.get("model_transaction_policy", {}).get("decoupled")),
            steps=steps,
            detects_silence="timestamps" in inputs,
            parameters=parameters,
            description=Description.from_parameters(parameters),
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"not a model config: {error!r}") from error


def assume_text(
    name: str, *, word_lists_required: bool = False, llm_api: bool = False
) -> ServedModel:
    """NVIDIA's usual inputs, for a model behind a gateway that shows no config."""
    inputs = {
        "text_input": DeclaredInput("BYTES"),
        "max_tokens": DeclaredInput("INT32"),
        "stop_words": DeclaredInput("BYTES", (-1,), optional=not word_lists_required),
        "bad_words": DeclaredInput("BYTES", (-1,), optional=not word_lists_required),
        "stream": DeclaredInput("BOOL"),
        "return_log_probs": DeclaredInput("BOOL"),
    }
    if llm_api:
        inputs = {
            "text_input": DeclaredInput("BYTES"),
            "max_tokens": DeclaredInput("INT32"),  # In case it is only ignored, and yet required.
            "sampling_param_max_tokens": DeclaredInput("INT32"),
            "sampling_param_top_k": DeclaredInput("INT32"),
            "streaming": DeclaredInput("BOOL"),
        }
    return ServedModel(name, inputs, frozenset({"text_output"}), decoupled=True, assumed=True)


def assume_speech(name: str) -> ServedModel:
    inputs = {
        "WAV": DeclaredInput("FP32", (-1,)),
        "WAV_LENS": DeclaredInput("INT32"),
        "TEXT_PREFIX": DeclaredInput("BYTES", optional=False),
    }
    return ServedModel(name, inputs, frozenset({"TRANSCRIPTS"}), assumed=True)
