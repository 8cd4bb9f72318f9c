"""Lines that show a failure and not its cause. They are tried last, since they often quote one."""

from tritongen.check.logs import advice
from tritongen.check.logs.signature import LogRole, Signature, Stage

_CHECK_REPOSITORY = "`tritongen check REPOSITORY` names the file and the line."
_SAME_IMAGE = "build the engine inside the image that serves it. `tritongen check ENGINE` names it."
_SHELL_WORD = (
    "(?:killed|aborted|bus error|illegal (?:hardware )?instruction|floating point exception"
    "|iot instruction)"
)
_SIGNAL_STATUS = r"(?:13[2-79]|-[4-9]|-11)\b"

PROCESS_DIED = Signature(
    "log-process-died",
    LogRole.SYMPTOM,
    (
        r"stub process .{1,200} is (?:not healthy|unhealthy)",
        r"(?:free|malloc|munmap_chunk|realloc)\(\): (?:invalid|corrupted|double)",
        r"double free or corruption",
        r"segmentation fault",
        r"segfault at ",
        r"traps: .{1,80}(?:general protection|trap )",
        r"core dumped",
        r"signal \(?(?!15\b|2\b|1\b)\d+\)? received",
        r"(?:exited on|exited with|caught|ed by) signal:? (?![12]\b|15|sigterm|sigint)\w",
        r"^signal (?![12] |15 )\d+ \(",  # Open MPI 5 breaks its line before this.
        r"process received signal",
        r"terminate called",
        r"unhandled exception caught in c10",
        r"fatal python error",
        # A shell's word for a signal, alone, after a progress bar, or before the command.
        rf"(?:^|[\d:] |\]\+? *){_SHELL_WORD}(?:  |$)",
        r"^(?:zsh:|\[\d+\][ +-]*\d+) abort ",
        rf"line \d+: +\d+ {_SHELL_WORD}",
        r"killed process \d",
        r"code=(?:killed|dumped), status=(?!15/|2/)",
        rf"exit(?:ed)?(?: with)? ?(?:code|status)\W{{0,9}}{_SIGNAL_STATUS}",
        rf"(?:\bexited \(|\] error |^\[\d+\][+-]? +exit ){_SIGNAL_STATUS}",
        r"died with <signals\.sig(?!term|int)",
        r"terminated abruptly",
    ),
    "A process of the server or the build died. The finding tells the signal, and what fits it.",
    "read the log just before this line. For a segmentation fault of a serving Triton, have "
    "every client send `Content-Type: application/json`.",
    "observed on Triton; TensorRT-LLM #1197, #2540, #2760; the strings of glibc and CPython "
    "3.11; the kernel's and systemd's messages, as quoted in public repositories",
    advise=advice.on_death,
)

ENGINE_ERROR = Signature(
    "log-executor-error",
    LogRole.SYMPTOM,
    (
        r"executor failed process request",
        r"encountered an error in forward(?:sync|async)",
        r"assertion failed: ",
        r"\bassertion \S{1,200} failed",
        r"cuda (?:runtime )?error",
        r"cuda initialization failure",
        r"cublas_status_(?!success)",
        r"error in (?:forward|event loop)",
    ),
    "TensorRT-LLM failed, for a reason that tritongen does not know.",
    "run `tritongen check` on the engine and the repository, and search TensorRT-LLM's "
    "issues for the quoted text.",
    "backend source",
)

JOB_ABORTED = Signature(
    "log-job-aborted",
    LogRole.SYMPTOM,
    (
        r"the job has been aborted",
        r"mpi_abort was invoked",
        r"exited with non-zero status",
        r"mpi_errors_are_fatal",
        r"exiting improperly",
        r"unable to start the specified application",
        r"exit(?:ed)?(?: with)? (?:exit )?(?:code|status)\W{0,9}(?!130|143)[1-9]",
        r"code=exited, status=(?!130|143)[1-9]",
        # `docker ps`, make, and a shell's background job.
        r"(?:\bexited \(|\*\*\* \[.{1,200}\] error |^\[\d+\][+-]? +exit )(?!130|143)[1-9]",
        r"failed with result .(?:exit-code|signal|core-dump|timeout)",
        r"(?:orte|prte) has lost communication",
        r"reason: +evicted",
        r"returned non-zero exit status",
        r"crashloopbackoff",
        r"back-off restarting failed",
        r"cancelled at .{1,40} due to",
        r"error response from daemon",
    ),
    "The job was aborted, or one of its processes ended with an error.",
    "find the first process that failed: its own lines come before this one, or are in its "
    "own log.",
    "the help texts of Open MPI 5.0; tensorrtllm_backend #459; the strings of bash, make, Docker "
    "and CPython 3.11; Kubernetes', Slurm's and systemd's messages, as quoted in public "
    "repositories",
)

UNREACHABLE = Signature(
    "log-server-unreachable",
    LogRole.SYMPTOM,
    (
        r"curl: \((?:7|52|56)\) ",
        r"failed to connect to all addresses",
        r"connectionrefusederror",
    ),
    "A client found no server at this address, or lost it in a request.",
    "check the server's own log. Triton takes HTTP on port 8000 and gRPC on 8001.",
    "the strings of curl, gRPC and CPython 3.11",
    stage=Stage.REQUEST,
)

# These narrow the cause down, so they are reported before other symptoms.
TELLING = (
    Signature(
        "log-engine-not-deserialized",
        LogRole.SYMPTOM,
        (r"failed to deserialize cuda engine",),
        "The engine could not be read. Most often another release built it; a cut-off file or a "
        "Git LFS pointer does the same.",
        _SAME_IMAGE,
        "tensorrtllm_backend #424; TensorRT-LLM #1038, #1324",
        stage=Stage.LOAD,
    ),
    Signature(
        "log-config-unread",
        LogRole.SYMPTOM,
        (r"failed to read text proto",),
        "A config.pbtxt does not parse, often for a ${...} placeholder left in it.",
        f"correct it. {_CHECK_REPOSITORY}",
        "tensorrtllm_backend #501",
        stage=Stage.LOAD,
    ),
    Signature(
        "log-nccl-failed",
        LogRole.SYMPTOM,
        (
            r"nccl error",
            r"nccl(?:system|internal|unhandledcuda|remote)error",
            r"failed: mpi error",
            r"watchdog caught collective operation timeout",
        ),
        "The ranks could not talk to each other. Too little shared memory and GPUs without peer "
        "access are the usual causes.",
        "run again with NCCL_DEBUG=WARN, which names the cause. Try --shm-size=2g, then "
        "NCCL_P2P_DISABLE=1.",
        "TensorRT-LLM #1826, #9263; tensorrtllm_backend #170; text-generation-inference #1559; "
        "PyTorch's messages, as quoted in public repositories",
    ),
    UNREACHABLE,
)
MODEL_RAISED = Signature(
    "log-model-raised",
    LogRole.SYMPTOM,
    (r"failed to process the request\(s\) for model",),
    "A Python model raised an exception on a request, as when its model.py and the configs "
    "are from different releases.",
    "read the model.py at the line that the log names.",
    "python_backend source; tensorrtllm_backend #316",
    stage=Stage.REQUEST,
)
LOAD_FAILED = Signature(
    "log-load-failed",
    LogRole.SYMPTOM,
    (
        r"failed to load .{1,200} version",
        r"poll failed for model",
        r"invalid argument: (?:in )?ensemble",
        r"failed to load all models",
        r"failed to (?:pre)?initialize python stub",
        r"contains models that are not available",
        r"unavailable: (?:internal|not found|invalid arg|unsupported|unavailable|unknown|already)",
        r"failed to create instance",
        r"when creating model(?:instance)?state",
        r"error: creating server",
        r"failed to load model",
    ),
    "A model did not load, for a reason that tritongen does not know.",
    "read the log around this line, and run `tritongen check REPOSITORY`.",
    "observed on Triton",
    stage=Stage.LOAD,
)
SIGNATURES = (*TELLING, PROCESS_DIED, LOAD_FAILED, ENGINE_ERROR, MODEL_RAISED, JOB_ABORTED)

# These have no patterns: an event's form, or the whole log, decides.
TRACEBACK = Signature(
    "log-traceback",
    LogRole.SYMPTOM,
    (),
    "Python ended with an exception that tritongen does not know.",
    "read the traceback from its end.",
    "the traceback itself",
)

UNEXPLAINED = Signature(
    "log-unexplained-error",
    LogRole.SYMPTOM,
    (),
    "A model, a tool or a reply reports an error that tritongen does not know.",
    "read the log around this line.",
    "the line's own level",
)

UNRECOGNISED = Signature(
    "log-unrecognized-error",
    LogRole.NOTICE,
    (),
    "Triton logged an error that tritongen does not know. Such errors do not always stop it.",
    "read the log around this line.",
    "the line's own level",
)

INCONCLUSIVE = Signature(
    "log-inconclusive",
    LogRole.NOTICE,
    (),
    "The log does not say what happened: it shows no failure, and no server that started or "
    "build that finished.",
    "give the whole log, with standard error (2>&1). A process that was killed from outside, "
    "or that hangs, logs nothing: look at its exit status, and run `tritongen smoke` on a "
    "server.",
    "the absence of any outcome",
)

TRUNCATED = Signature(
    "log-truncated",
    LogRole.NOTICE,
    (),
    "The gzip file is cut off or damaged, so only its start was read.",
    "get the whole file, in case there is more to find.",
    "the file itself",
)
