"""Rules for an entry model of an old repository, and the model that takes its name in a new one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.check.against.defaults import (
    DEFAULTS,
    accumulates_tokens,
    defaults_of,
    text_settings,
)
from tritongen.check.against.pipelines import (
    Pipeline,
    Repository,
    input_names,
    output_names,
    step_names,
)
from tritongen.check.findings import Problem, rule
from tritongen.check.repositories.configs import Config, dtype_name
from tritongen.trtllm.tensors import PERF_METRICS

_CONFIGS = "the two repositories' configs"
_TEMPLATES = "source of NVIDIA's model.py files, 0.5 to 0.19"
_CHANGE_CLIENTS = "change the clients that rely on it, then --allow this rule."
_IF_SENT = (
    "nothing, unless a client sends these. If one does, render with --engine and an engine that "
    "has the feature."
)
# Early templates declare any length for these, and read only the first element.
_SINGLE_VALUES = ("text_input", "decoder_text_input", "max_tokens")
# The inputs that work only where the old pipeline has this parameter, by how their names start.
_NEEDS = {
    ("image_", "video_"): ("bls", "multimodal_encoders_name"),
    ("num_draft_tokens", "use_draft_logits"): ("bls", "tensorrt_llm_draft_model_name"),
    ("decoder_text_input",): ("engine", "encoder_model_path"),
    ("guided_decoding_",): ("engine", "guided_decoding_backend"),
}
_ON_REQUEST = ("output_ids", "sequence_length", "context_logits", "generation_logits")


@dataclass(frozen=True)
class Side:
    repository: Repository
    model: Config

    @property
    def pipeline(self) -> Pipeline | None:
        return next((p for p in self.repository.pipelines if self.model in p.entries), None)

    @property
    def is_rendered_text(self) -> bool:
        return bool(self.pipeline and self.pipeline.is_rendered and not self.pipeline.is_speech)

    @property
    def is_decoupled(self) -> bool:
        return self.repository.is_decoupled(self.model)

    @property
    def is_bls(self) -> bool:
        """Also true of an ensemble whose step is the BLS model."""
        bls = self.pipeline and self.pipeline.models.get("bls")
        return bool(bls and bls.name in (self.model.name, *step_names(self.model)))

    @property
    def refused(self) -> dict[str, str]:
        """The inputs that are declared only to be refused, each with the reason."""
        if not (self.pipeline and self.is_rendered_text):
            return {}
        text = text_settings(self.pipeline)
        return {**text.refused, **({} if self.is_bls else text.refused_by_steps)}

    def supports(self, name: str) -> bool | None:
        """Whether an input that the model declares can work. None where the config cannot say."""
        if name in self.refused:
            return False
        for starts, parameter in _NEEDS.items():
            if name.startswith(starts) and self.pipeline and not self.pipeline.is_rendered:
                return bool(self.pipeline.parameter(*parameter))
        return None

    def shape(self, tensor: Any) -> list[int]:
        is_unfilled = any(each.key == "max_batch_size" for each in self.model.placeholders)
        return [-1] * bool(is_unfilled or self.model.message.max_batch_size) + list(tensor.dims)


@dataclass(frozen=True)
class Replacement:
    old: Side
    new: Side

    @property
    def path(self) -> Path:
        return self.new.model.path

    @property
    def old_inputs(self) -> list[str]:
        """Those that a client can have used."""
        names = (tensor.name for tensor in self.old.model.message.input)
        return [name for name in names if self.old.supports(name) is not False]

    def common(self, kind: str) -> Iterator[tuple[Any, Any]]:
        """The old and the new declaration of each `input` or `output` that both have."""
        new = {tensor.name: tensor for tensor in getattr(self.new.model.message, kind)}
        for old in getattr(self.old.model.message, kind):
            if old.name in new and (kind == "output" or old.name in self.old_inputs):
                yield old, new[old.name]


@dataclass(frozen=True)
class Missing:
    path: Path
    name: str
    is_entry: bool


def _listed(names: Iterable[str]) -> str:
    return ", ".join(name[:80] for name in names)


@rule("model-lost", "error", _CONFIGS)
def model_lost(missing: Missing) -> Iterator[Problem]:
    """A model that clients of the old repository can call is not in the new one."""
    yield Problem(
        f"There is no model {missing.name}, so requests to it would fail.",
        "give its successor that name with --model-name ROLE=NAME."
        if missing.is_entry
        else "copy its folder into the new repository, or --allow this rule if nothing calls it.",
        missing.name,
    )


@rule("input-lost", "error", _CONFIGS)
def input_lost(pair: Replacement) -> Iterator[Problem]:
    """The new model lacks an input of the old one, refuses it, or requires one that the old did
    not. It is a warning where the old engine may have refused that input too."""
    old, new = pair.old, pair.new
    if lost := [name for name in pair.old_inputs if name not in input_names(new.model)]:
        effect = "gRPC and /infer refuse a request that has one, and /generate ignores it"
        yield Problem(f"These inputs are gone: {_listed(lost)}. {effect}.", _CHANGE_CLIENTS)
    sent = {tensor.name for tensor in old.model.message.input if not tensor.optional}
    if needed := [t.name for t in new.model.message.input if not (t.optional or t.name in sent)]:
        yield Problem(f"These inputs are now required: {_listed(needed)}.", _CHANGE_CLIENTS)
    refused = new.refused
    for worked in (True, None):
        by_reason: dict[str, list[str]] = {}
        for name in pair.old_inputs:
            if name in refused and old.supports(name) is worked:
                by_reason.setdefault(refused[name], []).append(name)
        if by_reason:
            listed = "; ".join(f"{_listed(names)} ({why})" for why, names in by_reason.items())
            doubt = "" if worked else " The old engine may have refused them too."
            message = f"These inputs are refused unless they ask for nothing: {listed}.{doubt}"
            yield Problem(message, _CHANGE_CLIENTS if worked else _IF_SENT, certain=bool(worked))


@rule("output-lost", "error", _CONFIGS)
def output_lost(pair: Replacement) -> Iterator[Problem]:
    """The new model lacks an output of the old one, so a request that names it is refused."""
    kept = output_names(pair.new.model)
    lost = [name for name in output_names(pair.old.model) if name not in kept]
    if not lost:
        return
    settings = []
    if pair.new.pipeline and pair.new.is_rendered_text:
        if named := [name for name in lost if name in _ON_REQUEST]:
            settings.append(f"--set ensemble_outputs={','.join(named)}")
        has_metrics = pair.new.pipeline.core.message.backend == "tensorrtllm"
        if has_metrics and any(tensor.name in lost for tensor in PERF_METRICS):
            settings.append("--set ensemble_perf_metrics=true")
    fix = f"render with {' '.join(settings)}, or " * bool(settings) + _CHANGE_CLIENTS
    yield Problem(f"These outputs are gone: {_listed(lost)}.", fix)


@rule("tensor-changed", "error", _CONFIGS)
def tensor_changed(pair: Replacement) -> Iterator[Problem]:
    """A tensor has another type or shape, or the model takes a smaller batch."""
    changes = []
    for kind in ("input", "output"):
        for old, new in pair.common(kind):
            # A type that is still a placeholder is 0.
            if old.data_type not in (0, new.data_type):
                changes.append(f"{old.name} was {dtype_name(old)} and is {dtype_name(new)}")
            before, after = pair.old.shape(old), pair.new.shape(new)
            used = [*before[:-1], 1] if old.name in _SINGLE_VALUES and before else before
            if not (_fits(used, after) if kind == "input" else _fits(after, before)):
                changes.append(f"{old.name} had the shape {before} and has {after}")
    if changes:
        yield Problem(f"{'; '.join(changes)}.", _CHANGE_CLIENTS)
    was, now = (side.model.message.max_batch_size for side in (pair.old, pair.new))
    if 0 < now < was:
        yield Problem(
            f"A request could hold {was} prompts, and now holds at most {now}.",
            f"render with --set triton_max_batch_size={was}.",
        )


def _fits(sent: list[int], declared: list[int]) -> bool:
    pairs = zip(sent, declared, strict=False)
    return len(sent) == len(declared) and all(limit in (-1, size) for size, limit in pairs)


@rule("streaming-changed", "error", _CONFIGS)
def streaming_changed(pair: Replacement) -> Iterator[Problem]:
    """One of the two models is decoupled and the other is not, or their streams differ in form."""
    if pair.old.is_decoupled and not pair.new.is_decoupled:
        yield Problem(
            "The old model could stream, and this one cannot.", "render with --streaming."
        )
    elif pair.new.is_decoupled and not pair.old.is_decoupled:
        message = "This model is decoupled, so it refuses /infer and gRPC's unary call."
        yield Problem(f"{message} The old one took them.", "render with --no-streaming.")
    old, new = (
        bool(side.pipeline and side.is_bls and accumulates_tokens(side.pipeline))
        for side in (pair.old, pair.new)
    )
    if old and not new:
        yield Problem(
            "With accumulate_tokens, each response of a stream held all the text so far. Now each "
            "holds only the new text.",
            "make the clients join the responses, then --allow this rule.",
        )


@rule("default-changed", "error", _TEMPLATES)
def default_changed(pair: Replacement) -> Iterator[Problem]:
    """The same request gets another reply: the prompt's echo, special tokens, or sampling."""
    if not (pair.old.pipeline and pair.new.pipeline):
        return
    old, new = defaults_of(pair.old.pipeline), defaults_of(pair.new.pipeline)
    for default in DEFAULTS:
        key = default.key
        if key in old and new.get(key, old[key]) != old[key]:
            # Only a client that asks for log-probs sees these, and PyTorch has no such setting.
            is_minor = key == "normalize_log_probs"
            if is_minor and "return_log_probs" not in pair.old_inputs:
                continue
            yield Problem(
                f"The old model {default.meaning(old[key])}, and this one "
                f"{default.meaning(new[key])}.",
                f"{'on an engine, ' * is_minor}render with --set {key}={str(old[key]).lower()}.",
                key,
                certain=not is_minor,
            )


@rule("reply-differs", "warning", _TEMPLATES)
def reply_differs(pair: Replacement) -> Iterator[Problem]:
    """A rendered model answers some requests otherwise than NVIDIA's, and no setting undoes it."""
    old, new = pair.old.pipeline, pair.new.pipeline
    if not (old and new and pair.new.is_rendered_text) or old.is_rendered:
        return
    if "preprocessing" not in old.models:
        return
    text, is_bls = text_settings(new), pair.new.is_bls
    differences = {
        "This ensemble goes through the BLS model.": is_bls and step_names(pair.new.model),
        "Stop words are matched as text, and no longer stay in the reply.": is_bls,
        "A sample without a seed is new each time, and no longer always the same.": True,
        "A prompt that starts with BOS gets no second one.": text.prefix_ids,
        "Each of the model's end tokens ends a reply, not only one.": len(text.end_ids) > 1,
        "If the tokenizer is SentencePiece, a reply now keeps its first space.": True,
    }
    message = " ".join(sentence for sentence, holds in differences.items() if holds)
    yield Problem(message, "compare the two servers with `tritongen smoke --baseline`.")


RULES = (
    input_lost,
    output_lost,
    tensor_changed,
    streaming_changed,
    default_changed,
    reply_differs,
)
