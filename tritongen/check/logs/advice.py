"""Advice that depends on more of the log than the one line."""

import re
from typing import NamedTuple

from tritongen.check.logs.progress import Occurrence, Stage
from tritongen.errors import InputError
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensorrt import tensorrt_of


class Advice(NamedTuple):
    summary: str
    fix: str


USUAL_CAUSES = {
    Stage.CONVERT: "Conversions usually fail on a model that is newer than the release, on scripts "
    "from another release, or on incomplete model files: `tritongen check MODEL_DIR` finds those.",
    Stage.BUILD: "Builds usually fail on a checkpoint from another release, on flags that exclude "
    "each other, or on an unsupported GPU: `tritongen check CHECKPOINT --build 'FLAGS' --gpu NAME` "
    "finds those.",
    Stage.LAUNCH: "Launches usually fail on mpirun's options, the number of ranks or GPUs, or a "
    "port: `tritongen serve` derives those.",
    Stage.LOAD: "Loads usually fail on an engine from another release or GPU, a wrong path or "
    "parameter, or a missing Python package: `tritongen check REPOSITORY` finds most.",
    Stage.REQUEST: "A running server usually fails on a request beyond the engine's limits, a "
    "model.py from another release, or a fault in a kernel: `tritongen smoke` finds the request.",
    None: "Parts from different releases are the commonest cause: `tritongen check` on the model, "
    "the engine and the repository finds those.",
}

_KILLED = re.compile(r"killed(?! by signal)|sigkill|signal:? \(?9\b|\b137\b|\W-9\b|9/kill")
_SEGFAULT = re.compile(
    r"segmentation|segfault|segv|general protection|signal:? \(?11\b|\b139\b|\W-11\b"
)
_BUS_ERROR = re.compile(r"bus error|sigbus|signal:? \(?7\b|\b135\b")
_ILLEGAL_INSTRUCTION = re.compile(
    r"illegal (?:hardware )?instruction|sigill|signal:? \(?4\b|\b132\b"
)
_ABORTED = re.compile(r"abort|abrt|iot instruction|terminate called|signal:? \(?6\b|\b134\b")
_HEAP_DAMAGED = re.compile(r"(?:free|alloc|chunk)\(\): |double free")
_CALLING_PACKAGE = re.compile(
    r'-packages/(?!tensorrt_llm/)(\w{1,60})/[^"\n]*", line [^\n]*(?:\n(?!File ).*)?$'
)
_OWN_TENSORRT = re.compile(r"/\S{0,200}TensorRT-(\d+\.\d+)[\d.]*(?=\S{0,80}/libnvinfer)")
# TensorRT-LLM #395, #752, #997
_MPI_HANDLE = re.compile(r"PMPI_Comm_(?:rank|size|set_errhandler)")
# Any of these in a backtrace puts the crash outside Triton's HTTP thread.
_LIBRARY = re.compile(
    r"lib(?:triton|tensorrt|nvinfer|cuda|nccl|mpi|python|torch)\w{0,40}"
    r"|(?:tensorrt_llm|inflight_batcher_llm)(?=::)|grpc(?=_)"
)


def on_death(found: Occurrence) -> Advice:
    message = found.event.message.lower()
    if "stub process" in message:
        return Advice(
            "The process of a Python model died. Triton's health endpoints can stay green over it.",
            "read the log just before this line, and restart. If nothing is there, ask the "
            f"kernel's log whether it was killed. {USUAL_CAUSES[found.stage]}",
        )
    if _SEGFAULT.search(message):
        return _on_segfault(found)
    if _BUS_ERROR.search(message):
        return Advice(
            "The process died of a bus error, which in a container most often means that its "
            "shared memory in /dev/shm is full.",
            "give the container more, with --shm-size=2g.",
        )
    if _ILLEGAL_INSTRUCTION.search(message):
        return Advice(
            "The process died of an illegal instruction: a library was built for another CPU.",
            "use an image or a wheel for this machine.",
        )
    if _HEAP_DAMAGED.search(message):
        return Advice(
            "The process aborted because its heap was damaged. That is a fault in native code, "
            "and can come from libraries of different releases or compilers.",
            "use the image of your release unchanged, or a later one. If it stays, report it.",
        )
    if _ABORTED.search(message):
        return Advice(
            "The process aborted, on an uncaught exception or a failed check of its own.",
            f"search TensorRT-LLM's issues for what it printed last. {USUAL_CAUSES[found.stage]}",
        )
    if _KILLED.search(message):
        return _on_kill(found)
    return Advice("A process died.", f"read the lines before it. {USUAL_CAUSES[found.stage]}")


def _on_kill(found: Occurrence) -> Advice:
    if found.stopping:
        return Advice(
            "The process was killed (SIGKILL) after it had been asked to stop: its grace ran out. "
            "mpirun gives its ranks about a second.",
            "give the container a longer grace than --exit-timeout-secs. `tritongen serve` and "
            "`stack` also let the ranks drain.",
        )
    offline = found.stage in (Stage.CONVERT, Stage.BUILD)
    return Advice(
        "The process was killed from outside (SIGKILL). Most often the host or the container ran "
        "out of memory; the log itself cannot show that.",
        "look for an OOM kill in `dmesg`, `docker inspect` or `kubectl describe pod`. If there is "
        f"one, give it more RAM{', or use --workers 1' * offline}.",
    )


def _on_segfault(found: Occurrence) -> Advice:
    died = "The process died of a segmentation fault."
    if stray := _stray_tensorrt(found):
        return Advice(
            f"{died} {stray}",
            "take that TensorRT out of LD_LIBRARY_PATH, or use the image of the release.",
        )
    if _MPI_HANDLE.search(found.trace):
        return Advice(
            f"{died} It was in one of MPI's first calls, as when mpi4py was built for another MPI "
            "than the one that is loaded, such as conda's MPICH beside Open MPI (inferred).",
            "remove the other MPI, and build mpi4py again with `pip install --force-reinstall "
            "--no-binary mpi4py mpi4py`. Or use the image of the release.",
        )
    from_triton = "signal (11)" in found.event.message.lower()
    was_serving = found.reached is Stage.REQUEST or (found.reached is None and from_triton)
    library = _LIBRARY.search(found.trace)
    if was_serving and not library and not found.stopping:
        return Advice(
            f"{died} One known cause fits: Triton crashes so on a body of over 4 MiB that is sent "
            "as a form, which is what plain `curl -d` does.",
            "have every client send `Content-Type: application/json`. If they all do, find the "
            "last request before this line.",
        )
    place = f", here in {library[0]}" if library else ""
    return Advice(
        f"{died} That is a fault in native code{place}. It often comes from libraries of "
        "different releases, or from a GPU that the release does not support.",
        "use the image of your release unchanged, or a later one. If it stays, report it.",
    )


def _stray_tensorrt(found: Occurrence) -> str:
    """An unpacked TensorRT archive has its version in its path."""
    library = _OWN_TENSORRT.search(found.trace)
    if not library:
        return ""
    seen = f"Its backtrace runs through a separate TensorRT {library[1]}, in {library[0]}"
    try:
        needed = tensorrt_of(Release.parse(found.progress.version))
    except InputError:
        needed = set()
    if not needed:
        return f"{seen}, which may not be the one that TensorRT-LLM was built for."
    wanted = f"TensorRT-LLM {found.progress.version} needs {' or '.join(sorted(needed))}"
    return "" if library[1] in needed else f"{seen}, but {wanted}."


def on_port(found: Occurrence) -> Advice | None:
    process, progress = found.event.process, found.progress
    if process is None or progress.listener in (None, process) or process not in progress.ranks:
        return None
    return Advice(
        f"The port is held by process {progress.listener}, which loaded beside this one: a sibling "
        "MPI rank of the same server (inferred from the process ids). Other ports will not help, "
        "since every rank would ask for those too.",
        "let only rank 0 listen: start the others with --allow-http=false --allow-grpc=false "
        "--allow-metrics=false, and check that the engine has as many ranks as mpirun starts.",
    )


def on_interface(found: Occurrence) -> Advice | None:
    package = _CALLING_PACKAGE.search(found.trace)
    if not package:
        return None
    return Advice(
        f"A call failed inside the package {package[1]}, whose version does not fit the code "
        "around it.",
        f"install the version of {package[1]} that your TensorRT-LLM release pins, and use that "
        "release's scripts.",
    )


def on_gpu_memory(found: Occurrence) -> Advice | None:
    if found.stage is Stage.CONVERT:
        fix = "convert with --load_model_on_cpu, or quantise on more GPUs with --batch_size 1."
    elif found.stage is Stage.BUILD:
        fix = (
            "free the GPU of other work, lower --max_batch_size, --max_num_tokens and "
            "--max_seq_len, or split the model over more GPUs."
        )
    else:
        return None
    return Advice("GPU memory ran out.", fix)


def on_kernel_crash(found: Occurrence) -> Advice | None:
    if found.stage is not Stage.CONVERT:
        return None
    return Advice(
        "A GPU kernel crashed while the model was converted or calibrated. CUDA reports that late, "
        "so the traceback may name another operation.",
        "run again with CUDA_LAUNCH_BLOCKING=1 to find the operation.",
    )


ADVISERS = {
    "log-process-died": on_death,
    "log-port-in-use": on_port,
    "log-scripts-other-release": on_interface,
    "log-out-of-memory": on_gpu_memory,
    "log-illegal-memory-access": on_kernel_crash,
}
