"""Will this model, stored like this, run on this runtime, release and GPU?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tritongen.check.engines import limits, models, releases
from tritongen.check.findings import Finding, Problem, Report, apply, quoted, rule
from tritongen.check.request import Request
from tritongen.errors import InputError
from tritongen.hub import HubModel, find_model
from tritongen.trtllm import architectures, features
from tritongen.trtllm.fit import USUAL_GPU_COUNTS, Footprint, footprint_of, has_room_for_weights
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.hf_config import SIZING_FILES, architecture_of, require_hugging_face
from tritongen.trtllm.memory import gib
from tritongen.trtllm.quantization import stored_quantization
from tritongen.trtllm.releases import LAST_READ_WHOLE, NEWEST, Release, Runtime


@dataclass(frozen=True)
class ServedModel:
    model: HubModel
    runtime: Runtime
    release: Release

    @property
    def path(self) -> Path:
        return Path(self.model.source)


def default_runtime(model: HubModel, release: Release) -> Runtime:
    """PyTorch, unless only an engine can run the model on this release."""
    architecture = architecture_of(model)
    if not (release.has_engines and architectures.has_engine(architecture)):
        return "pytorch"
    registered = architectures.runs_on_pytorch(architecture, release)
    return "pytorch" if registered and release.series in features.PYTORCH_RUNTIME else "engine"


def check_runs(model: HubModel, runtime: Runtime, release: Release) -> list[Finding]:
    """What holds on every GPU. For `engine`, the engine is still to be built from the model."""
    require_hugging_face(model)
    served = ServedModel(model, runtime, release)
    serving = releases.Serving(served.path, release, model.config.get("model_type") == "whisper")
    on_release = releases.RULES if runtime == "engine" else [releases.release_never_published]
    return apply(on_release, serving) + apply(RUN_RULES, served)


def check_gpu(
    source: str, model: Footprint, release: Release, gpu: Gpu, max_seq_len: int | None = None
) -> list[Finding]:
    """Whether the GPU has the kernels for the model as it is split, and room for it."""
    path = Path(source)
    target = models.Target(path, model.decoder, release, gpu, runtime=model.runtime)
    return models.gpu_unsupported.check(target) + _check_room(
        path, model, release, gpu, max_seq_len
    )


def check_alone(model: HubModel, request: Request) -> Report:
    """For `check MODEL` with a GPU, a release or a runtime."""
    release, gpu, count = request.builder, request.gpu, request.gpus or 1
    runtime = request.runtime or default_runtime(model, release)
    findings = check_runs(model, runtime, release)
    subject = f"a Hugging Face model, for TensorRT-LLM {release} with --runtime {runtime}"
    if gpu:
        if not (splits := footprint_of(model, runtime).splits(count)):
            raise InputError(
                f"{model.source} cannot be split over {count} GPUs", "give other --gpus."
            )
        findings += check_gpu(model.source, splits[0], release, gpu, splits[0].default_seq_len)
        subject += f", on {count} x {gpu}"
    return Report(model.source, subject, findings, "--runtime")


def check_deployed(
    weights: str, release: Release, gpu: Gpu, tp: int, pp: int, max_seq_len: int | None
) -> list[Finding]:
    """For a repository's PyTorch model. `weights` is a folder, or a hub id with its `@revision`."""
    try:
        model = find_model(weights, SIZING_FILES)
        footprint = footprint_of(model, "pytorch").split(tp, pp)
    except InputError as error:
        return memory_unknown.check(Unsized(Path(weights), error.message, None))
    return check_gpu(model.source, footprint, release, gpu, max_seq_len)


@rule("pytorch-release-too-old", "error", "tritongen's engine model", "before 1.2")
def pytorch_release_too_old(served: ServedModel) -> Iterator[Problem]:
    """The release is older than any whose PyTorch runtime tritongen can drive."""
    if served.runtime == "pytorch" and served.release.series not in features.PYTORCH_RUNTIME:
        yield Problem(
            f"The PyTorch runtime needs TensorRT-LLM {features.PYTORCH_RUNTIME.since} or later, "
            f"not {served.release}.",
            f"give --trtllm {NEWEST}, or leave the option out.",
        )


@rule("architecture-unsupported", "error", f"the registries of both runtimes in {LAST_READ_WHOLE}")
def architecture_unsupported(served: ServedModel) -> Iterator[Problem]:
    """The runtime does not register the model's architecture. A warning for a release that is
    newer than the registry, and for an engine that is yet to be built, which still rehearses."""
    name, release = architecture_of(served.model), served.release
    if served.runtime == "engine":
        if name and not architectures.has_engine(name):
            message = f"No release of TensorRT-LLM builds an engine of {quoted(name)}."
            yield Problem(message, _where_it_runs(name, release), "architectures", certain=False)
    elif not name:
        yield Problem(
            "config.json has no `architectures`, by which LLM() finds the model's class.",
            "add it, as `transformers` writes it.",
            "architectures",
        )
    elif not (runs := architectures.runs_on_pytorch(name, release)):
        yield Problem(
            f"The PyTorch runtime of TensorRT-LLM {release} does not generate text with "
            f"{quoted(name)}."
            if runs is False
            else f"Whether the PyTorch runtime of TensorRT-LLM {release} has {quoted(name)} is "
            f"unverified. That of {LAST_READ_WHOLE} does not.",
            _where_it_runs(name, release),
            "architectures",
            certain=runs is False,
        )


def _where_it_runs(architecture: str, release: Release) -> str:
    if architectures.runs_on_pytorch(architecture, release):
        return "give --runtime pytorch."
    later = architectures.known_on_pytorch_from(architecture)
    own_image = "NVIDIA has no Triton image for that, so give `stack` your own with --image."
    if architectures.has_engine(architecture):
        on_engine = f"serve it from an engine, with --runtime engine and TensorRT-LLM {NEWEST}."
        return on_engine + (f" On PyTorch it needs --trtllm {later}. {own_image}" if later else "")
    return f"if a newer release lists it among its models, give that with --trtllm. {own_image}"


@rule("quantization-unsupported", "error", f"observed with the loader of {LAST_READ_WHOLE}")
def quantization_unsupported(served: ServedModel) -> Iterator[Problem]:
    """The weights are stored in a format that `LLM()` refuses or misreads, such as AWQ, GPTQ,
    bitsandbytes or INT8. A warning for a release that is newer than that loader."""
    stored, unverified = stored_quantization(served.model), served.release.is_newer_than_read
    if served.runtime == "pytorch" and stored.pytorch_fault:
        yield Problem(
            f"The weights are quantised as {quoted(stored.described)}, and {stored.pytorch_fault}."
            + f" For {served.release} that is unverified." * unverified,
            "give weights that ModelOpt exported, or the unquantised model: `tritongen recipe "
            "--quantization` has the commands that quantise it.",
            "quantization_config",
            certain=not unverified,
        )


@dataclass(frozen=True)
class Unsized:
    path: Path
    why: str
    stored_bytes: int | None


@rule("memory-unknown", "warning", "[the memory model](recipe.md#the-memory-model)")
def memory_unknown(model: Unsized) -> Iterator[Problem]:
    """The memory that a model needs cannot be worked out. Only the size of its weights is held
    against the GPU, where the files or their index tell it."""
    known = (
        f"Its {gib(model.stored_bytes)} of weights fit, but the room for requests is not known."
        if model.stored_bytes
        else "Whether it fits is not known."
    )
    yield Problem(
        f"The model's memory cannot be worked out: {model.why}. {known}",
        "compare the number of GPUs with the model's card.",
    )


def _check_room(
    path: Path, model: Footprint, release: Release, gpu: Gpu, max_seq_len: int | None
) -> list[Finding]:
    if not gpu.usable_memory:
        return []
    sizes = limits.Limits(
        path,
        replace(model.decoder, layers=0, vocab_size=0) if model.size_unknown else model.decoder,
        release.series,
        {"max_seq_len": max_seq_len},
        gpu,
        planned_weights=model.weight_bytes or 0,
    )
    findings = limits.gpu_memory.check(sizes)
    if findings and not has_room_for_weights(model, gpu.usable_memory):
        return [replace(each, fix=_more_room(model, gpu)) for each in findings]
    if model.size_unknown:
        return memory_unknown.check(Unsized(path, model.size_unknown, model.stored_bytes))
    return findings


def _more_room(model: Footprint, gpu: Gpu) -> str:
    splits = (split for count in USUAL_GPU_COUNTS for split in model.splits(count))
    enough = next(
        (s.decoder for s in splits if has_room_for_weights(s, gpu.usable_memory or 0)), None
    )
    if enough is None:
        return "use a larger GPU, or weights that are stored in fewer bits."
    stages = f" and pipeline_parallel_size={enough.pp_size}" * (enough.pp_size > 1)
    return (
        f"split it over {enough.world_size} GPUs (tensor_parallel_size={enough.tp_size}{stages}), "
        "or use weights that are stored in fewer bits. `tritongen recipe` has the commands."
    )


RUN_RULES = (pytorch_release_too_old, architecture_unsupported, quantization_unsupported)
RULES = (*RUN_RULES, memory_unknown)
