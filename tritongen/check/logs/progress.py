"""How far a log shows that its conversion, build or server got."""

import re
from dataclasses import dataclass, field
from enum import Enum

from tritongen.triton.logs import REPLY, Event


class Stage(Enum):
    CONVERT = "convert"
    BUILD = "build"
    LAUNCH = "launch"
    LOAD = "load"
    REQUEST = "request"


# Matched at the start of a message, where a user's prompt cannot stand.
MILESTONES = re.compile(
    r"(?P<converting>Loading checkpoint shards|Inserted \d+ quantizers)"
    r"|(?P<converted>Total time of converting checkpoints|Quantized model exported to)"
    r"|(?P<building>Set \w+ to |Build TensorRT engine|\[MemUsageChange\] Init builder)"
    r"|(?P<built>Total time of building all engines|Engine serialized)"
    r"|(?P<starting>Pinned memory pool is created|Unable to allocate pinned|starting Triton)"
    r"|(?P<loading>loading: |successfully loaded '|TRITONBACKEND_(?:Model)?Initialize"
    r"|Engine version \S+ found)"
    r"|(?P<listening>Started (?:HTTP|GRPCInference|Sagemaker HTTP|Vertex AI HTTP)Service at)"
    r"|(?P<serving>ready: HTTP |Uvicorn running on|HTTP request: \d /v2|Process for ModelInfer)"
    r"|(?P<answered>Output \[Text 0 Beam 0\]: )"
    r"|(?P<stopping>Signal \((?:2|15)\) received|Gracefully [Ss]topping)"
    r"|\[TensorRT.LLM\] TensorRT.LLM version: (?P<version>\S{1,40})"
)
_BEGINNINGS = {
    "converting": Stage.CONVERT,
    "building": Stage.BUILD,
    "starting": Stage.LOAD,
    "loading": Stage.LOAD,
}
_SUCCESSES = {
    "converted": "a checkpoint was written",
    "built": "an engine was built",
    "listening": "the server started",
    "serving": "the server started",
    "answered": "an engine answered",
}
_MOST_PROCESSES = 256

# Scripts and functions in a traceback, a backtrace or a shell's message.
_PROGRAMS = {
    Stage.CONVERT: re.compile(r"convert_checkpoint|quantize\.py|/modelopt/"),
    Stage.BUILD: re.compile(r"trtllm-build|[/ \"]build\.py"),
    Stage.LAUNCH: re.compile(r"launch_triton_server"),
}
_FUNCTIONS = {
    Stage.REQUEST: re.compile(r"(?:in|\):) execute\b|forward(?:Async|Sync)|[rR]equest"),
    Stage.LOAD: re.compile(
        r"/model\.py|tritonserver|from_dir|ModelConfig|to load|UNAVAILABLE|_start_executor"
    ),
    Stage.BUILD: re.compile(
        r"/tensorrt\.so|nvinfer_builder|/builder\.py|IBuilder::|Skipping tactic"
    ),
}


@dataclass
class LogProgress:
    """Of one container, or of a whole log that names none."""

    stage: Stage | None = None
    success: str = ""
    """What was achieved, unless something else has begun since."""
    stopping: bool = False
    version: str = ""
    listener: int | None = None
    ranks: set[int | None] = field(default_factory=set)
    """The processes that were loading together before any of them listened."""

    def note(self, milestone: re.Match[str], process: int | None) -> bool:
        """Whether the milestone is a success."""
        name = milestone.lastgroup or ""
        serving = self.stage is Stage.REQUEST
        if name in _SUCCESSES:
            if name not in ("converted", "built"):
                self.stage = Stage.REQUEST
            elif self.stage is not Stage.LOAD and not serving:
                self.stage = None
            else:
                return False  # A model that converts or builds as it loads.
            self.success = _SUCCESSES[name]
            if name == "listening":
                self.listener = process
            return True
        if name == "version":
            self.version = milestone[name]
        elif name == "stopping":
            self.stopping = True
        elif name == "starting" or not (serving or self.stage is Stage.LOAD):
            self.stage, self.success, self.stopping = _BEGINNINGS[name], "", False
        if self.stage is Stage.LOAD and self.listener is None and len(self.ranks) < _MOST_PROCESSES:
            self.ranks.add(process)
        return False


@dataclass
class Occurrence:
    """The first event that a rule matched, and the state of the log at that line."""

    event: Event
    reached: Stage | None
    stopping: bool
    progress: LogProgress
    """As it stands at the end of the log."""
    last: Event
    count: int = 1

    @property
    def trace(self) -> str:
        """Several handlers may report one death, and only some of them print frames."""
        return self.event.trace or self.last.trace

    @property
    def stage(self) -> Stage | None:
        if self.event.component == REPLY:
            return Stage.REQUEST
        text = f"{self.event.message}\n{self.trace}"
        programs = (stage for stage, pattern in _PROGRAMS.items() if pattern.search(text))
        functions = (stage for stage, pattern in _FUNCTIONS.items() if pattern.search(text))
        return next(programs, self.reached) or next(functions, None)
