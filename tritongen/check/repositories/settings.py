"""Rules for one `config.pbtxt` on its own: what Triton refuses whatever the backend."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.repositories.configs import Config
from tritongen.errors import nearest
from tritongen.triton import pbtxt
from tritongen.trtllm.parameters import PLACEHOLDER

OBSERVED = "observed on Triton 2.51"

_BACKENDS = ("tensorrtllm", "python", "tensorrt", "onnxruntime", "pytorch", "tensorflow", "vllm")
_OTHER_BACKENDS = ("openvino", "dali", "fil", "identity", "repeat", "square", "fastertransformer")
_PLATFORMS = (
    "ensemble",
    "tensorrt_plan",
    "onnxruntime_onnx",
    "pytorch_libtorch",
    "tensorflow_graphdef",
    "tensorflow_savedmodel",
)


@rule("config-syntax", "error", OBSERVED)
def config_syntax(config: Config) -> Iterable[Problem]:
    """Triton's parser would refuse the file: for its syntax, a byte order mark, a character such
    as a no-break space, or a backslash in a Windows path."""
    return config.faults


@rule("placeholder", "error", "tensorrtllm_backend #210, #526; TensorRT-LLM #1995, #2758")
def placeholder(config: Config) -> Iterator[Problem]:
    """A `${...}` is left where it breaks the load: outside quotes, or as the backend. In most
    parameters one means the default, and is not reported."""
    yield from config.placeholders
    if config.message is not None and PLACEHOLDER.search(backend := config.message.backend):
        message = f"backend is still {quoted(backend)}, so Triton finds no library for it."
        yield config.problem("backend", message, 'set it to "tensorrtllm".')


@rule("backend-unknown", "error", OBSERVED)
def backend_unknown(config: Config) -> Iterator[Problem]:
    """The backend or platform is misspelt. A warning where it may be a backend of your own."""
    backend, platform = config.message.backend, config.message.platform
    if not backend and platform and platform not in _PLATFORMS:
        meant = nearest(platform, (*_PLATFORMS, *_BACKENDS), cutoff=0.7)
        field = "backend" if meant in _BACKENDS else "platform"
        fix = f'write `{field}: "{meant}"`.' if meant else "name a backend instead."
        yield config.problem("platform", f"Triton has no platform {quoted(platform)}.", fix)
    known = (*_BACKENDS, *_OTHER_BACKENDS)
    if backend and backend not in known and not PLACEHOLDER.search(backend):
        spelt = backend.lower().replace("trtllm", "tensorrtllm")
        meant = nearest(spelt, _BACKENDS, cutoff=0.82)
        # A known name with an ending of its own, such as python3_10, is likely a build of it.
        certain = meant is not None and not re.match(rf"{meant}[^a-z]", backend)
        yield config.problem(
            "backend",
            f"NVIDIA's images have no backend {quoted(backend)}.",
            f"did you mean {meant}?" if meant else "make sure that the server has this backend.",
            certain,
        )


@rule("tensor-invalid", "error", OBSERVED)
def tensor_invalid(config: Config) -> Iterator[Problem]:
    """An input or output lacks a name, a type or dims, or has a reshape of another size."""
    message = config.message
    for tensor in (*message.input, *message.output):
        if config.may_be_completed and not (tensor.data_type and tensor.dims):
            continue
        if fault := _tensor_fault(tensor, message):
            text, fix = fault
            yield config.problem(
                tensor.name or "name", f"Tensor {quoted(tensor.name)} {text}.", fix
            )


def _tensor_fault(tensor: Any, message: pbtxt.ModelConfig) -> tuple[str, str] | None:
    dims, shape = list(tensor.dims), list(tensor.reshape.shape)
    for field in ("name", "data_type", "dims"):
        if not getattr(tensor, field):
            return f"has no {field}", "add it."
    if any(size < 1 and size != -1 for size in dims + shape):
        return f"has a size below 1 in {dims + shape}", "use a positive size, or -1 for any."
    if tensor.HasField("reshape") and not shape and message.max_batch_size == 0:
        return "has an empty reshape, which needs a batch dimension", "set max_batch_size above 0."
    if tensor.HasField("reshape") and _runs(dims) != _runs(shape):
        return f"has dims {dims} and a reshape to {shape}", "give both the same number of elements."
    if getattr(tensor, "format", 0) and len(dims) != 3:
        return "has an image format, which needs three dims", "remove its format."
    if tensor.is_shape_tensor and message.backend in ("python", "tensorrtllm"):
        return "is a shape tensor, which only TensorRT plans have", "remove is_shape_tensor."
    return None


def _runs(dims: list[int]) -> list[int]:
    """The number of elements before, between and after the variable dimensions."""
    runs = [1]
    for variable, sizes in groupby(dims, lambda size: size == -1):
        if variable:
            runs += [1 for _ in sizes]
        else:
            runs[-1] = math.prod(sizes)
    return runs


@rule("scheduling-invalid", "error", OBSERVED)
def scheduling_invalid(config: Config) -> Iterator[Problem]:
    """Batch sizes, priorities, instance groups or the response cache contradict each other."""
    message, batching = config.message, config.message.dynamic_batching
    largest, levels = message.max_batch_size, batching.priority_levels
    if largest < 0:
        yield config.problem("max_batch_size", f"max_batch_size is {largest}.", "use 0 or more.")
    for size in batching.preferred_batch_size:
        if not 0 < size <= largest:
            yield config.problem(
                "preferred_batch_size",
                f"preferred_batch_size has {size}, outside 1 to max_batch_size, {largest}.",
                "remove it, or raise max_batch_size.",
            )
    if levels and not 1 <= batching.default_priority_level <= levels:
        yield config.problem(
            "priority_levels",
            f"default_priority_level is {batching.default_priority_level}, outside 1 to {levels}.",
            "set it within that range.",
        )
    policies = (batching.default_queue_policy, *batching.priority_queue_policy.values())
    delays = any(
        policy.timeout_action == policy.DELAY and policy.default_timeout_microseconds
        for policy in policies
    )
    if batching.preserve_ordering and (levels > 1 or delays):
        rival = "several priority levels" if levels > 1 else "timeout_action DELAY"
        yield config.problem(
            "preserve_ordering", f"preserve_ordering excludes {rival}.", "drop one."
        )
    for group in message.instance_group:
        if group.gpus and group.kind in (group.KIND_CPU, group.KIND_MODEL):
            yield config.problem(
                "gpus",
                f"An instance group of {group.Kind.Name(group.kind)} lists gpus.",
                "remove gpus. The tensorrtllm backend takes the parameter gpu_device_ids instead.",
            )
    if message.response_cache.enable and config.decoupled:
        yield config.problem(
            "response_cache", "A decoupled model cannot use the response cache.", "remove it."
        )


SYNTAX_RULES = (config_syntax, placeholder)
WHOLE_RULES = (backend_unknown, tensor_invalid, scheduling_invalid)
RULES = (*SYNTAX_RULES, *WHOLE_RULES)
