"""How far a log shows that its conversion, build, server or benchmark got, and on what."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum

from tritongen.errors import InputError
from tritongen.runtime.description import Runtime
from tritongen.trtllm.releases import Release


class Stage(Enum):
    CONVERT = "convert"
    BUILD = "build"
    LAUNCH = "launch"
    LOAD = "load"
    REQUEST = "request"


_PROGRESS_BAR = r"(?:Processed requests|Fetching responses):"
_MILESTONES = {
    "converting": r"Loading checkpoint shards|Inserted \d+ quantizers",
    "converted": r"Total time of converting checkpoints|Quantized model exported to",
    # Both runtimes set the NCCL plugin when they start.
    "building": r"Set (?!nccl_plugin)\w+ to |Build TensorRT engine|\[MemUsageChange\] Init builder",
    "built": r"Total time of building all engines|Engine serialized",
    "triton_starting": r"Pinned memory pool is created|Unable to allocate pinned|starting Triton",
    "triton_loading": r"loading: |successfully loaded '|TRITONBACKEND_(?:Model)?Initialize",
    "engine_loading": r"Engine version \S+ found|Loaded engine size|Using LLM with TensorRT"
    r"|Loading Model: ",
    "pytorch_starting": r"Using LLM with (?:PyTorch|AutoDeploy)",
    "pytorch_loading": r"Model init total|Loading safetensors weights|Prefetching [\d.]+ ?GB",
    "loading": r"rank \d+ using Mpi\w+Session|Preparing to run \w+ benchmark",
    "listening": r"Started (?:HTTP|GRPCInference|Sagemaker HTTP|Vertex AI HTTP)Service at",
    "serving": r"ready: HTTP |Uvicorn running on|Application startup complete"
    r'|HTTP request: \d /v2|Process for ModelInfer|\S{1,60} - "POST /v1/\S{1,60} HTTP/1.1" 200',
    "generated": rf"(?:{_PROGRESS_BAR}.*)?{_PROGRESS_BAR} 100%"
    r"|Output \[Text 0 Beam 0\]: |(?:\[\d+\] )?Prompt: .{0,2000}, Generated text: ",
    "benchmarked": r"Benchmark done\. Reporting|= PERFORMANCE OVERVIEW|Successful requests: +[1-9]"
    r"|(?:lm-eval \S+|MMLU weighted) average accuracy",
    "running": rf"{_PROGRESS_BAR}|Starting benchmark\.",
    "stopping": r"Signal \((?:2|15)\) received|Gracefully [Ss]topping",
    "version": r"\[TensorRT.LLM\] TensorRT.LLM version: (?P<release>\S{1,40})",
    "capability": r"Compute capability: \((?P<major>\d\d?), (?P<minor>\d)\)",
    "unknown_gpu": r"(?:WARNING: |ERROR: )?Detected (?P<gpu>[\w -]{1,60}) GPU, which"
    r"|[\w -]{1,60} with CUDA capability sm_(?P<sm>\d{2,3}) is not compatible",
}
# Matched at the start of a message, where a user's prompt cannot stand.
MILESTONES = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _MILESTONES.items()))

_BEGINNINGS = {
    "converting": Stage.CONVERT,
    "building": Stage.BUILD,
    **{name: Stage.LOAD for name in _MILESTONES if name.endswith(("starting", "loading"))},
}
_SUCCESSES = {
    "converted": "a checkpoint was written",
    "built": "an engine was built",
    "generated": "the model answered",
    "benchmarked": "a benchmark finished",
}
_MOST_PROCESSES = 256


@dataclass
class LogProgress:
    """Of one container, or of a whole log that names none."""

    stage: Stage | None = None
    success: str = ""
    """What was achieved, unless something else has begun since."""
    is_triton: bool = False
    serving: bool = False
    stopping: bool = False
    runtime: Runtime | None = None
    release: Release | None = None
    gpu: str = ""
    """Its name or its SM."""
    gpu_is_unknown: bool = False
    """The image, or its PyTorch, has said that it does not know this GPU."""
    listener: int | None = None
    ranks: set[int | None] = field(default_factory=set)
    """The processes that were loading together before any of them listened."""

    def note(self, milestone: re.Match[str], process: int | None) -> bool:
        """Whether the milestone shows that the run got over the errors before it."""
        name = milestone.lastgroup or ""
        self._note_facts(name, milestone)
        if name in ("listening", "serving"):
            self.stage, self.success, self.serving = Stage.REQUEST, "the server started", True
            if name == "listening":
                self.listener, self.is_triton = process, True
            return True
        if name == "triton_starting" or (name in _BEGINNINGS and not self._is_within_run()):
            self.stage, self.success = _BEGINNINGS[name], ""
            self.is_triton = self.serving = self.stopping = False
        if name.startswith("triton_"):
            self.is_triton = True
            if self.listener is None and len(self.ranks) < _MOST_PROCESSES:
                self.ranks.add(process)
        # A server's model may convert, build and generate as it loads.
        is_server = self.is_triton or self.serving
        is_step_of_load = self.stage is Stage.LOAD and name in ("converted", "built")
        if name in _SUCCESSES and not (is_server or is_step_of_load):
            self.stage, self.success = None, _SUCCESSES[name]
            return True
        if name == "running" and not is_server:
            self.stage, self.success = Stage.REQUEST, ""
            return True
        return name == "pytorch_starting" and not is_server

    def _is_within_run(self) -> bool:
        """Triton may load further models while it serves."""
        return self.stage is Stage.LOAD or (self.is_triton and not self.stopping)

    def _note_facts(self, name: str, milestone: re.Match[str]) -> None:
        if name.startswith("pytorch_"):
            self.runtime = "pytorch"
        elif name == "engine_loading" or (name == "building" and self.stage is not Stage.LOAD):
            self.runtime = "engine"
        elif name == "stopping":
            self.stopping = True
        elif name == "version":
            with suppress(InputError):
                self.release = Release.parse(milestone["release"])
        elif name == "capability":
            self.gpu = milestone["major"] + milestone["minor"]
        elif name == "unknown_gpu":
            self.gpu, self.gpu_is_unknown = milestone["gpu"] or milestone["sm"], True
