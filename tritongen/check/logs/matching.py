"""Which rule an event of a log falls under."""

import re
from functools import cache, lru_cache

from tritongen.check.logs.progress import Stage
from tritongen.check.logs.signature import (
    ENGINE_ERROR,
    PROCESS_DIED,
    UNEXPLAINED,
    UNKNOWN_EXCEPTION,
    UNRECOGNISED,
    LogRole,
    Signature,
    signatures,
)
from tritongen.triton.logs import EXCEPTION, REPLY, TRACEBACK, Event

# What Triton prints on any machine without a GPU, and what other libraries print as they go on.
_HARMLESS = re.compile(
    r"CudaDriverHelper has not been initialized|unable to create stream for "
    r"|(?:Error: )?Failed to initialize NVML(?!: Driver)|.{0,120}Unable to register cu\w+ factory"
    r"|pip's dependency resolver|ld\.so: object "
)
_STUB_FAILED = re.compile(r"\s*Failed to (?:pre)?initialize Python stub")
_INFER_FAILED = re.compile(r"(?:\[request id: [^\]]{0,200}\] )?Infer failed: ")
FAILURE_AT_INFO_LEVEL = f"{_STUB_FAILED.pattern}|{_INFER_FAILED.pattern}"
_SAYS_ERROR = re.compile(
    r"(?:[\w./-]{1,80}:? ){0,3}(?:error|fatal|failed): (?![\d.]+%?$)|\[StatusCode\.", re.IGNORECASE
)
_NAMES_EXCEPTION = re.compile(r"\b[A-Z]\w{1,40}(?:Error|Exception): ")
_ENGINES = ("TensorRT-LLM", "TRT-LLM", "libtensorrtllm.cc", "model_instance_state.cc")
_MODELS = ("pb_stub.cc", "python_be.cc", "backend_model_instance.cc", "logging.cc")


def signature_of(event: Event) -> Signature | None:
    if event.level != "info":
        return _signature(event.message, event.level, event.component, event.trace)
    # Routine lines can quote anything, a user's prompt included. Only these two are failures.
    if _STUB_FAILED.match(event.message):
        return _signature(event.message, "error", event.component, event.trace)
    return _of_failed_request(event.message) if _INFER_FAILED.match(event.message) else None


def position(signature: Signature, message: str) -> int | None:
    """Where in the message the rule matches."""
    lowered = message.lower()
    matches = (pattern.search(lowered) for pattern in _compiled(signature))
    return next((match.start() for match in matches if match), None)


@cache
def _compiled(signature: Signature) -> tuple[re.Pattern[str], ...]:
    return tuple(map(re.compile, signature.patterns))


@lru_cache(maxsize=512)
def _signature(message: str, level: str, component: str, trace: str) -> Signature | None:
    if _HARMLESS.match(message):
        return None
    lowered = message.lower()
    for signature in signatures().values():
        # The runtime logs the same exceptions as warnings where it has a default to fall back on.
        if level == "warning" and signature.role is not LogRole.NOTICE:
            continue
        for pattern in _compiled(signature):
            if pattern.search(lowered) and re.search(signature.within, trace):
                return signature
    return (
        None if level == "warning" else signatures().get(_by_form(message, level, component, trace))
    )


def _by_form(message: str, level: str, component: str, trace: str) -> str:
    # A pasted traceback may have lost its line breaks.
    if TRACEBACK in trace or f"{TRACEBACK}: File " in message:
        return UNKNOWN_EXCEPTION
    if EXCEPTION.match(message) and not _SAYS_ERROR.match(message):
        return UNKNOWN_EXCEPTION
    if component in _ENGINES:
        return ENGINE_ERROR
    is_core = component.endswith((".cc", ".h", "Triton")) and component not in _MODELS
    if is_core and level != "fatal":
        return UNRECOGNISED
    return UNEXPLAINED if level or _SAYS_ERROR.match(message) else ""


def _of_failed_request(message: str) -> Signature | None:
    """A verbose Triton logs every error reply, and these quote what clients sent."""
    signature = _signature(message, "error", REPLY, "")
    if signature and signature.role is LogRole.REQUEST:
        return signature
    if signature and (signature.id == PROCESS_DIED or signature.section == "serving"):
        return signature
    if signature and signature.section == "hardware" and signature.stage is not Stage.LOAD:
        return signature
    return signatures()[UNEXPLAINED if _NAMES_EXCEPTION.search(message) else UNRECOGNISED]
