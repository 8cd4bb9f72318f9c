"""One error in a log, with what its frames and the lines before it say about it."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tritongen.check.logs.progress import LogProgress, Stage
from tritongen.runtime.description import Runtime
from tritongen.triton.logs import REPLY, Event
from tritongen.trtllm import features

# Scripts and functions in a traceback, a backtrace or a shell's message.
_PROGRAMS = {
    Stage.CONVERT: re.compile(r"convert_checkpoint|quantize\.py|hf_ptq\.py|/modelopt/"),
    Stage.BUILD: re.compile(r"trtllm-build|(?<!bench/build)[/ \"]build\.py"),
    Stage.LAUNCH: re.compile(r"launch_triton_server"),
}
_FUNCTIONS = (
    (Stage.LOAD, re.compile(r"create_py_executor|initialize executor|in _build_model")),
    (
        Stage.REQUEST,
        re.compile(r"(?:in|\):) execute\b|forward(?:Async|Sync)|event.loop|[rR]equest(?!s/)"),
    ),
    (
        Stage.LOAD,
        re.compile(
            r"/model\.py|tritonserver|from_dir|ModelConfig|to load|UNAVAILABLE|_start_executor"
            r'|llmapi/llm\.py", line \d+, in __init__'
        ),
    ),
    (
        Stage.BUILD,
        re.compile(r"/tensorrt\.so|nvinfer_builder|/builder\.py|IBuilder::|Skipping tactic"),
    ),
)
# Importing tensorrt_llm runs the modules in _torch/ on either runtime.
_PYTORCH = re.compile(
    r'/_torch/[^"\n]{1,200}", line \d+, in (?!<module>)|TorchLlmArgs|_TorchLLM|torch_ext::'
    r"|with PyTorch backend|Error in event loop"
)
_LLM_WORKER = re.compile(r"initialize executor on rank|Executor worker|executor/worker\.py")
_IN_GENERATE = re.compile(r'llmapi/llm\.py", line \d+, in generate')
_PYTHON_FRAME = re.compile(r'File "(?!<unknown>)(.*)", line (\d+), in (\S+)(?:\n *(?!File ")(.*))?')
_NATIVE_FRAMES = re.compile(r"\s\d +0x[0-9a-f]{6}")
_LONGEST = 2000


class Frame(NamedTuple):
    path: str
    line: str
    function: str
    code: str


@dataclass
class Occurrence:
    """The first event that a signature matched, and the state of the log at that line."""

    event: Event
    progress: LogProgress
    """This goes on changing until the log ends."""
    fatal: bool = False
    """Whether the event ends the process, the load or the job."""
    count: int = 1
    last: Event = field(init=False)
    reached: Stage | None = field(init=False)
    stopping: bool = field(init=False)
    logged_runtime: Runtime | None = field(init=False)

    def __post_init__(self) -> None:
        self.last, self.logged_runtime = self.event, self.progress.runtime
        self.reached, self.stopping = self.progress.stage, self.progress.stopping

    def add(self, later: "Occurrence") -> None:
        """One error is often logged several times, and only some of them come with frames."""
        if not self.event.trace and (not later.frames or later.repeats(self)):
            self.event = self.event._replace(trace=later.event.trace)
        self.last = max(self.last, later.last, key=lambda event: event.line)
        self.fatal |= later.fatal
        self.count += later.count

    def repeats(self, other: "Occurrence") -> bool:
        """Whether one's message quotes the other's, with or without the exception's name."""
        short, long = sorted((self.words, other.words), key=len)
        text = short.partition(": ")[2] or short
        return short == long or (" " in text and text in long)

    @property
    def words(self) -> str:
        """The message, without a native backtrace."""
        return _NATIVE_FRAMES.split(self.event.message[:_LONGEST], maxsplit=1)[0].strip()

    @property
    def context(self) -> str:
        return f"{self.event.message}\n{self.event.trace}"

    @property
    def frames(self) -> list[Frame]:
        """Of its Python traceback, the innermost last."""
        return [Frame(*each) for each in _PYTHON_FRAME.findall(self.event.trace)]

    @property
    def runtime(self) -> Runtime | None:
        if _PYTORCH.search(self.context):
            return "pytorch"
        if self.logged_runtime or self._program():
            return self.logged_runtime or "engine"
        release = self.progress.release
        is_default = release and release.series in features.PYTORCH_BY_DEFAULT
        return "pytorch" if is_default and _LLM_WORKER.search(self.context) else None

    @property
    def stage(self) -> Stage | None:
        if self.event.component == REPLY or _IN_GENERATE.search(self.last.trace):
            return Stage.REQUEST
        functions = (stage for stage, pattern in _FUNCTIONS if pattern.search(self.context))
        program = self._program() if self.runtime != "pytorch" else None
        return program or self.reached or next(functions, None)

    def _program(self) -> Stage | None:
        return next((stage for stage, each in _PROGRAMS.items() if each.search(self.context)), None)
