"""Rules for an ensemble: its graph of tensors, and how its steps fit their models."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.repositories.configs import dtype_name
from tritongen.check.repositories.graph import Ensemble
from tritongen.check.repositories.settings import OBSERVED
from tritongen.errors import nearest


@rule("ensemble-invalid", "error", OBSERVED)
def ensemble_invalid(ensemble: Ensemble) -> Iterator[Problem]:
    """An ensemble has no steps, or a field that only other models may have; or another model has
    `ensemble_scheduling`."""
    config, message = ensemble.config, ensemble.config.message
    if message.backend or message.platform != "ensemble":
        yield config.problem(
            "backend" if message.backend else "ensemble_scheduling",
            'An ensemble needs `platform: "ensemble"`, ensemble_scheduling and no backend.',
            "give it exactly these, or none of them.",
        )
    elif not ensemble.steps:
        yield config.problem("platform", "The ensemble has no steps.", "add ensemble_scheduling.")
    else:
        for field, _ in message.ListFields():
            if field.name in ("instance_group", "optimization", "model_warmup"):
                fix = "move it to the models of its steps."
                yield config.problem(field.name, f"An ensemble cannot have {field.name}.", fix)
    for step in ensemble.steps:
        for field in ("model_name", "input_map", "output_map"):
            if not getattr(step, field):
                text = f"The step for {quoted(step.model_name)} has no {field}."
                yield config.problem(step.model_name or "step", text, "add it, or drop the step.")


@rule("ensemble-model-missing", "error", OBSERVED)
def ensemble_model_missing(ensemble: Ensemble) -> Iterator[Problem]:
    """A step names a model or a version that the repository does not serve, or the ensemble
    itself."""
    config, folders = ensemble.config, ensemble.folders
    if folders is None:
        return
    for step in ensemble.steps:
        name, version = step.model_name, step.model_version
        if name and name not in folders:
            close = nearest(name, folders)
            fix = f"did you mean {close}?" if close else "add the model, or drop the step."
            yield config.problem(name, f"A step runs {quoted(name)}, which is not here.", fix)
        elif config.name in {name, *ensemble.within(name)}:
            message = f"The step for {quoted(name)} leads back to this ensemble."
            yield config.problem(name, message, "break the circle.")
        elif (
            (folder := folders.get(name)) and folder.served and version not in (-1, *folder.served)
        ):
            yield config.problem(
                name,
                f"A step asks for version {version} of {name}, which serves {folder.served}.",
                "write `model_version: -1` for the latest.",
            )


@rule("ensemble-wiring", "error", f"{OBSERVED}; server #5943")
def ensemble_wiring(ensemble: Ensemble) -> Iterator[Problem]:
    """A tensor of the ensemble is never written, never read, or written twice."""
    config, message = ensemble.config, ensemble.config.message
    if not ensemble.steps:
        return
    inputs, outputs = ({each.name for each in side} for side in (message.input, message.output))
    read = {name for step in ensemble.steps for name in step.input_map.values()}
    written = Counter(name for step in ensemble.steps for name in step.output_map.values())
    unwritten = sorted((read | outputs) - inputs - written.keys())
    unread = sorted((inputs - read - written.keys()) | (written.keys() - read - outputs))
    for name in unwritten:
        close = nearest(name, unread, cutoff=0.7)
        fix = f"did you mean {close}?" if close else "map a step's output to it, or remove it."
        yield config.problem(name, f"{quoted(name)} is no input, and no step writes it.", fix)
    for name in unread:
        text = f"No step reads {quoted(name)}. Triton refuses an ensemble with an unused tensor."
        yield config.problem(name, text, "map it to a step's input, or remove it.")
    for name in sorted(name for name, count in written.items() if count > 1):
        yield config.problem(name, f"{quoted(name)} is written twice.", "give each its own name.")
    if not unwritten and (stuck := sorted(written.keys() - ensemble.origins.keys())):
        text = f"{quoted(stuck[0])} never gets a value: its steps wait for each other."
        yield config.problem(stuck[0], text, "break the circle.")


@rule("ensemble-step-mismatch", "error", OBSERVED)
def ensemble_step_mismatch(ensemble: Ensemble) -> Iterator[Problem]:
    """A step maps a tensor that its model lacks or has twice, or leaves a required input
    unmapped."""
    for step, member in ensemble.declared_steps:
        sides = (("input", step.input_map), ("output", step.output_map))
        for side, mapping in sides:
            declared = {tensor.name for tensor in getattr(member.message, side)}
            if not declared and member.may_be_completed:
                continue
            for name in sorted(mapping.keys() - declared):
                close = nearest(name, declared - mapping.keys(), cutoff=0.6)
                yield ensemble.config.problem(
                    name,
                    f"A step maps {quoted(name)}, which is no {side} of {member.name}.",
                    f"did you mean {close}?" if close else "declare it there, or drop the mapping.",
                )
        for name, count in Counter(tensor.name for tensor in member.message.output).items():
            if count > 1 and name in step.output_map:
                text = f"The output {quoted(name)} is declared twice, so no ensemble can map it."
                yield member.problem(name, text, "remove one.")
        for tensor in member.message.input:
            if not tensor.optional and tensor.name not in step.input_map:
                yield ensemble.config.problem(
                    member.name,
                    f"{member.name} requires {quoted(tensor.name)}, and its step does not map it.",
                    "add it to the step's input_map, or make it optional.",
                )


@dataclass(frozen=True)
class _Use:
    model: str
    tensor: Any
    dims: Sequence[int]
    batched: bool

    @property
    def shape(self) -> list[int]:
        return [-1] * self.batched + list(self.dims)

    def __str__(self) -> str:
        tensor = self.tensor
        return f"{dtype_name(tensor)} {list(self.dims)} in {self.model} ({tensor.name})"


@rule("ensemble-tensor-mismatch", "error", f"{OBSERVED}; tensorrtllm_backend #358")
def ensemble_tensor_mismatch(ensemble: Ensemble) -> Iterator[Problem]:
    """The two ends of a tensor declare different types or shapes."""
    own, uses = ensemble.config.message, defaultdict(list)
    for tensor in (*own.input, *own.output):
        # The steps see the ensemble's tensors after its reshape, and are seen before their own.
        dims = tensor.reshape.shape if tensor.HasField("reshape") else tensor.dims
        uses[tensor.name].append(_Use(ensemble.config.name, tensor, dims, own.max_batch_size > 0))
    for step, member in ensemble.declared_steps:
        message = member.message
        for tensors, mapping in (
            (message.input, step.input_map),
            (message.output, step.output_map),
        ):
            complete = (tensor for tensor in tensors if tensor.data_type and tensor.dims)
            for tensor in (tensor for tensor in complete if tensor.name in mapping):
                use = _Use(member.name, tensor, tensor.dims, message.max_batch_size > 0)
                uses[mapping[tensor.name]].append(use)
    for name, (first, *others) in uses.items():
        if other := next((other for other in others if not _agree(first, other)), None):
            text = f"{quoted(name)} is {first}, but {other}."
            yield ensemble.config.problem(name, text, "declare it alike at both ends.")


def _agree(one: _Use, other: _Use) -> bool:
    def fit(ours: Sequence[int], theirs: Sequence[int]) -> bool:
        pairs = zip(ours, theirs, strict=True)
        return len(ours) == len(theirs) and all(a == b or -1 in (a, b) for a, b in pairs)

    shapes = fit(one.dims, other.dims) or fit(one.shape, other.shape)
    return shapes and one.tensor.data_type == other.tensor.data_type


@rule("ensemble-batch-size", "error", f"{OBSERVED}; server #6776")
def ensemble_batch_size(ensemble: Ensemble) -> Iterator[Problem]:
    """The ensemble's `max_batch_size` is above that of one of its models."""
    ours = ensemble.config.message.max_batch_size
    for step in ensemble.steps:
        member = ensemble.member(step.model_name)
        if member and 0 < (theirs := member.message.max_batch_size) < ours:
            yield ensemble.config.problem(
                "max_batch_size",
                f"max_batch_size is {ours}, and {member.name} takes only {theirs}.",
                f"lower it to {theirs}, or raise {member.name}'s.",
            )


@rule("ensemble-decoupled", "error", OBSERVED)
def ensemble_decoupled(ensemble: Ensemble) -> Iterator[Problem]:
    """A step, or the ensemble's outputs, mix tensors from before and after a decoupled step; or
    an ensemble with such a step uses the response cache."""
    if ensemble.config.message.response_cache.enable and ensemble.is_decoupled(
        ensemble.config.name
    ):
        text = "A decoupled step makes the ensemble decoupled, so it cannot use the response cache."
        yield ensemble.config.problem("response_cache", text, "remove it.")
    if not all(ensemble.member(step.model_name) for step in ensemble.steps):
        return
    takers = [(step.model_name, sorted(step.input_map.values())) for step in ensemble.steps]
    takers.append(("The ensemble's reply", [each.name for each in ensemble.config.message.output]))
    for taker, names in takers:
        by_origin = {ensemble.origins[name]: name for name in names if name in ensemble.origins}
        if len(by_origin) > 1:
            origin = max(origin for origin in by_origin if origin is not None)
            streamed = by_origin.pop(origin)
            other = next(iter(by_origin.values()))
            yield ensemble.config.problem(
                other,
                f"{taker} takes {quoted(streamed)}, streamed by the decoupled "
                f"{ensemble.steps[origin].model_name}, together with {quoted(other)}, "
                "which is not.",
                f"drop {other} there, turn decoupled off, or orchestrate in a BLS model.",
            )


@rule("stream-ordering", "error", OBSERVED)
def stream_ordering(ensemble: Ensemble) -> Iterator[Problem]:
    """A step after a decoupled one has several instances and no `preserve_ordering`. It loads,
    and streamed chunks arrive out of order."""
    for step, member in ensemble.declared_steps:
        streamed = any(ensemble.origins.get(name) is not None for name in step.input_map.values())
        ordered = member.message.dynamic_batching.preserve_ordering
        if streamed and member.instances > 1 and not ordered:
            yield member.problem(
                "instance_group",
                f"{member.instances} instances handle the tokens that {ensemble.config.name} "
                "streams, so chunks arrive out of order.",
                "add `dynamic_batching { preserve_ordering: true }`, or use one instance.",
            )


RULES = (
    ensemble_invalid,
    ensemble_model_missing,
    ensemble_wiring,
    ensemble_step_mismatch,
    ensemble_tensor_mismatch,
    ensemble_batch_size,
    ensemble_decoupled,
    stream_ordering,
)
