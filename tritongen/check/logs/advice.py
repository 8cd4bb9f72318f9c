"""A signature's summary and fix for one error, with what the rest of the log adds."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tritongen.check.logs import settings
from tritongen.check.logs.matching import conditions_met_by
from tritongen.check.logs.occurrence import Occurrence
from tritongen.check.logs.progress import Stage
from tritongen.check.logs.signature import PROCESS_DIED, SETTINGS_CONFLICT, LogRole, Signature
from tritongen.trtllm.gpus import Gpu, find_gpu
from tritongen.trtllm.llm_keys import why_unknown
from tritongen.trtllm.releases import NEWEST
from tritongen.trtllm.support import gpu_conflict


class Advice(NamedTuple):
    summary: str
    fix: str


_NEXT_CHECKS = {
    Stage.CONVERT: "`tritongen check MODEL_DIR` checks the model's files.",
    Stage.BUILD: "`tritongen check CHECKPOINT --build 'FLAGS' --gpu NAME` checks the build.",
    Stage.LAUNCH: "`tritongen serve` derives the launch command.",
    Stage.LOAD: "`tritongen check REPOSITORY` checks the settings.",
    Stage.REQUEST: "`tritongen smoke` may find a request that repeats it.",
    None: "",
}

_KILLED = re.compile(r"killed(?! by signal)|sigkill|signal:? \(?9\b|\b137\b|\W-9\b|9/kill")
_SEGFAULT = re.compile(
    r"segmentation|segfault|segv|general protection|signal:? \(?11\b|\b139\b|\W-11\b"
)
_PACKAGE = re.compile(r"-packages/(\w{1,60})/")
_OWN_TENSORRT = re.compile(r"/\S{0,200}TensorRT-(\d+\.\d+)[\d.]*(?=\S{0,80}/libnvinfer)")
# TensorRT-LLM #395, #752, #997
_MPI_HANDLE = re.compile(r"PMPI_Comm_(?:rank|size|set_errhandler)")
# Any of these in a backtrace puts the crash outside Triton's HTTP thread.
_LIBRARY = re.compile(
    r"lib(?:triton|tensorrt|nvinfer|cuda|nccl|mpi|python|torch)\w{0,40}"
    r"|(?:tensorrt_llm|inflight_batcher_llm)(?=::)|grpc(?=_)"
)
# The SM of the GPU at hand, and not one that a message asks for.
_OWN_SM = re.compile(
    r"(?:(?:un|not )supported (?:on|for)|\bgot|(?:value|target) '|current\w* (?:is|gpu:?)|^\w+:)"
    r" ?sm(?:[ _]|.version:? )?(\d{2,3})(?!\d)"
)
_AMPERE, _BLACKWELL = 80, 100


def advice_for(signature: Signature, found: Occurrence) -> Advice:
    adviser = _on_gpu if signature.section == "kernels" else _ADVISERS.get(signature.id)
    advice = _from_data(signature, found)
    summary, fix = (adviser(found, advice) if adviser else None) or advice
    if signature.role is LogRole.SYMPTOM and not signature.specific:
        fix = f"{fix} {_NEXT_CHECKS[signature.stage or found.stage]}".strip()
    elif not (signature.crash or signature.section == "general"):
        return Advice(summary, fix)
    if feature := settings.feature_that_raised(found):
        summary += f" It was raised in the code for {feature}."
    if signature.role is LogRole.SYMPTOM and (options := settings.options_in_assertion(found)):
        summary += f" The failed check involves {options}."
    if signature.role is LogRole.SYMPTOM and _predates_gpu(found):
        summary += " The log also shows that the release is older than the GPU."
    return Advice(summary, fix)


def _from_data(signature: Signature, found: Occurrence) -> Advice:
    """Where the log does not show its runtime, the fix for each."""
    meets = conditions_met_by(found)
    if variant := next((each for each in signature.variants if meets(each.when)), None):
        return Advice(variant.summary or signature.summary, variant.fix or signature.fix)
    for variant in signature.variants if found.runtime is None else ():
        if variant.fix and meets(replace(variant.when, runtime=None)):
            return Advice(signature.summary, f"{signature.fix} On PyTorch, {variant.fix}")
    return Advice(signature.summary, signature.fix)


def _on_gpu(found: Occurrence, usual: Advice) -> Advice | None:
    """Tells a GPU that is too old from a release that is, where the log names the GPU."""
    gpu = _gpu(found)
    if gpu and gpu.sm < _AMPERE:
        return Advice(
            f"The GPU, {gpu}, is too old: kernels for anything before Ampere were dropped after "
            "TensorRT-LLM 0.14, and never covered every dtype.",
            "use an Ampere or newer GPU.",
        )
    if _predates_gpu(found):
        release = found.progress.release
        name = f"TensorRT-LLM {release}" if release else "This release"
        return Advice(
            f"{name}, or its PyTorch, is older than the GPU{f', {gpu},' if gpu else ''} and has no "
            "kernels for it.",
            "use a newer release's image. `tritongen check MODEL --gpu NAME --trtllm VERSION` "
            "tells whether one fits.",
        )
    return Advice(f"{usual.summary} The GPU is {gpu}.", usual.fix) if gpu else None


def _predates_gpu(found: Occurrence) -> bool:
    gpu, release = _gpu(found), found.progress.release
    if release and gpu and (conflict := gpu_conflict(release, gpu)):
        return conflict.needs_newer_release
    return found.progress.gpu_is_unknown and (gpu is None or gpu.sm >= _BLACKWELL)


def _gpu(found: Occurrence) -> Gpu | None:
    own = _OWN_SM.search(found.words.lower())
    return find_gpu(own[1] if own else found.progress.gpu)


def _on_conflict(found: Occurrence, usual: Advice) -> Advice | None:
    if rule := settings.broken_rule(found):
        return Advice(f"The settings break one of TensorRT-LLM's rules: {rule}.", usual.fix)
    return _on_feature(found, usual)


def _on_arguments(found: Occurrence, usual: Advice) -> Advice | None:
    key = settings.rejected_key(found) if found.runtime != "engine" else ""
    unknown = why_unknown(key, found.progress.release or NEWEST) if key else None
    if not (unknown and unknown.certain):
        return None
    return Advice(f"{key} {unknown.reason}.", unknown.fix)


def _on_feature(found: Occurrence, usual: Advice) -> Advice | None:
    named = settings.features_named(found)
    return Advice(f"{usual.summary} The line names {named}.", usual.fix) if named else None


def _on_interface(found: Occurrence, usual: Advice) -> Advice | None:
    package = _PACKAGE.search(found.frames[-1].path) if found.frames else None
    if not package:
        return None
    if package[1] == "tensorrt_llm":
        return Advice(
            "TensorRT-LLM's own code used a name or an argument that does not exist. Either a "
            "script, an option or a package is from another release, or this release has a fault.",
            "use the release's image unchanged, with that release's scripts and options. If it "
            "stays, search TensorRT-LLM's issues for the quoted text.",
        )
    return Advice(
        f"A call failed inside the package {package[1]}, whose version does not fit the code "
        "around it.",
        f"install the version of {package[1]} that your TensorRT-LLM release pins, and use that "
        "release's scripts.",
    )


def _on_death(found: Occurrence, usual: Advice) -> Advice | None:
    message = found.event.message.lower()
    if _SEGFAULT.search(message):
        return _on_segfault(found)
    if not _KILLED.search(message):
        return None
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
    if _MPI_HANDLE.search(found.event.trace):
        return Advice(
            f"{died} It was in one of MPI's first calls, as when mpi4py was built for another MPI "
            "than the one that is loaded, such as conda's MPICH beside Open MPI (inferred).",
            "remove the other MPI, and build mpi4py again with `pip install --force-reinstall "
            "--no-binary mpi4py mpi4py`. Or use the image of the release.",
        )
    library = _LIBRARY.search(found.event.trace)
    is_triton = "signal (11)" in found.event.message.lower()
    if is_triton and found.reached is Stage.REQUEST and not library and not found.stopping:
        return Advice(
            f"{died} One known cause fits: Triton crashes so on a body of over 4 MiB that is sent "
            "as a form, which is what plain `curl -d` does.",
            "have every client send `Content-Type: application/json`, or start Triton with "
            "`tritongen serve` or `stack`. Otherwise find the last request before this line.",
        )
    place = f", here in {library[0]}" if library else ""
    return Advice(
        f"{died} That is a fault in native code{place}, and its cause is unknown.",
        "use the image of your release unchanged, or a later one. If it stays, report it.",
    )


def _stray_tensorrt(found: Occurrence) -> str:
    """An unpacked TensorRT archive has its version in its path."""
    library, release = _OWN_TENSORRT.search(found.event.trace), found.progress.release
    if not (library and release and release.tensorrt) or library[1] in release.tensorrt:
        return ""
    return (
        f"Its backtrace runs through a separate TensorRT {library[1]}, in {library[0]}, but "
        f"TensorRT-LLM {release} needs {' or '.join(sorted(release.tensorrt))}."
    )


def _on_port(found: Occurrence, usual: Advice) -> Advice | None:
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


_ADVISERS: dict[str, Callable[[Occurrence, Advice], Advice | None]] = {
    PROCESS_DIED: _on_death,
    SETTINGS_CONFLICT: _on_conflict,
    "log-unsupported-feature": _on_feature,
    "log-llm-arguments": _on_arguments,
    "log-port-in-use": _on_port,
    "log-scripts-other-release": _on_interface,
}
