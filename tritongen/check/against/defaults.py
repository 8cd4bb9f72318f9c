"""How a text pipeline answers a request that sets nothing."""

from dataclasses import dataclass

from tritongen.check.against.pipelines import Pipeline, input_names
from tritongen.check.repositories.configs import dtype_name
from tritongen.documents import read_json
from tritongen.errors import InputError
from tritongen.formats.manifest import read_manifest
from tritongen.runtime import settings
from tritongen.runtime.text.settings import TextSettings
from tritongen.trtllm.parameters import PARAMETERS

_YES, _NO = ("true", "1", "t", "y", "yes"), ("false", "0", "f", "n", "no")


@dataclass(frozen=True)
class Default:
    key: str
    """The setting of `render` that chooses it."""
    when_true: str
    when_false: str

    def meaning(self, value: bool) -> str:
        return self.when_true if value else self.when_false


DEFAULTS = (
    Default("exclude_input_in_output", "leaves the prompt out of a reply", "echoes the prompt"),
    Default("add_special_tokens", "adds special tokens such as BOS", "adds no special tokens"),
    Default("skip_special_tokens", "hides special tokens", "shows special tokens in a reply"),
    Default(
        "sample_on_temperature",
        "samples when a request has a temperature alone",
        "stays greedy without top_k or top_p",
    ),
    Default("normalize_log_probs", "normalises log-probs", "gives the model's own log-probs"),
)


def defaults_of(pipeline: Pipeline) -> dict[str, bool]:
    """By the key of a `Default`. One that has no effect on this pipeline is left out."""
    if pipeline.is_speech:
        return {}
    on_pytorch = pipeline.is_rendered and pipeline.core.message.backend == "python"
    values = {
        "exclude_input_in_output": _backend_switch(pipeline, "exclude_input_in_output", False),
        "normalize_log_probs": _backend_switch(pipeline, "normalize_log_probs", not on_pytorch),
    }
    if pipeline.is_rendered:
        return values | _rendered_defaults(pipeline)
    if "preprocessing" in pipeline.models:
        values["add_special_tokens"] = _step_switch(pipeline, "preprocessing", "add_special_tokens")
        values["skip_special_tokens"] = _step_switch(
            pipeline, "postprocessing", "skip_special_tokens"
        )
        values["sample_on_temperature"] = False
    return values


def accumulates_tokens(pipeline: Pipeline) -> bool:
    """Whether each response of the BLS model's streams holds all the text so far."""
    is_on = pipeline.parameter("bls", "accumulate_tokens").lower() in _YES
    return is_on and pipeline.models["bls"].decoupled


def text_settings(pipeline: Pipeline) -> TextSettings:
    """Those of a rendered text pipeline."""
    path = pipeline.models["bls"].folder / "1" / settings.FILE_NAME
    try:
        return TextSettings(**read_json(path)[TextSettings.__name__])
    except (KeyError, TypeError):
        raise InputError(f"{path} is not as this tritongen writes it", "render again.") from None


def _backend_switch(pipeline: Pipeline, key: str, default: bool) -> bool:
    value = PARAMETERS[key].as_backend_reads(pipeline.parameter("engine", key))
    return default if value is None else bool(value)


def _step_switch(pipeline: Pipeline, role: str, key: str) -> bool:
    """As NVIDIA's model.py of that age reads it. The age shows in preprocessing's inputs."""
    first_step = pipeline.models["preprocessing"]
    written = pipeline.models[role].parameters.get(key) if role in pipeline.models else None
    if "DECODER_QUERY" in input_names(first_step):  # From 0.11.
        return (written or "").lower() not in _NO
    if written is not None:
        return written.lower() in _YES
    # Before 0.7 there was no such parameter, and the tokenizer's own defaults applied.
    is_before_0_7 = any(dtype_name(each) == "TYPE_UINT32" for each in first_step.message.input)
    return is_before_0_7 == (key == "add_special_tokens")


def _rendered_defaults(pipeline: Pipeline) -> dict[str, bool]:
    text = text_settings(pipeline)
    values = {
        "skip_special_tokens": text.skips_special_tokens,
        "sample_on_temperature": text.samples_on_temperature,
    }
    manifest = read_manifest(pipeline.core.folder.parent)
    deployment = manifest.serving(pipeline.core.name) if manifest else None
    # Without the setting, no added token means a tokenizer that has none to add.
    adds = bool(text.prefix_ids or text.suffix_ids)
    if adds or (deployment and deployment.settings.get("add_special_tokens", "").lower() in _NO):
        values["add_special_tokens"] = adds
    return values
