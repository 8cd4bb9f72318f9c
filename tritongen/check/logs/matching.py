"""Which signature an event of a log falls under."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from tritongen.check.logs.occurrence import Occurrence
from tritongen.check.logs.patterns import PatternIndex
from tritongen.check.logs.progress import Stage
from tritongen.check.logs.settings import broken_rule
from tritongen.check.logs.signature import (
    ENGINE_ERROR,
    PROCESS_DIED,
    SETTINGS_CONFLICT,
    UNEXPLAINED,
    UNKNOWN_EXCEPTION,
    UNRECOGNISED,
    Condition,
    LogRole,
    Signature,
    signatures,
)
from tritongen.runtime.description import Runtime
from tritongen.triton.logs import EXCEPTION, REPLY, TRACEBACK, Event

# What Triton prints on any machine without a GPU, and what other libraries print as they go on.
_HARMLESS = re.compile(
    r"CudaDriverHelper has not been initialized|unable to create stream for "
    r"|(?:Error: )?Failed to initialize NVML(?!: Driver)|.{0,120}Unable to register cu\w+ factory"
    r"|pip's dependency resolver|ld\.so: object |CU_DEVICE_ATTRIBUTE_\w+ not supported on GPU"
)
_STUB_FAILED = re.compile(r"\s*Failed to (?:pre)?initialize Python stub")
_INFER_FAILED = re.compile(r"(?:\[request id: [^\]]{0,200}\] )?Infer failed: ")
_EXPORT_FAILED = re.compile("Cannot export model")  # ModelOpt only warns of it.
_ANSWERED_500 = re.compile(r'\S{1,60} - "POST /\S{1,200} HTTP/1.1" 500')
FAILURE_AT_INFO_LEVEL = f"{_STUB_FAILED.pattern}|{_INFER_FAILED.pattern}"
_SAYS_ERROR = re.compile(
    r"(?:[\w./-]{1,80}:? ){0,3}(?:error|fatal|failed) {0,3}: (?![\d.]+%?$)|\[StatusCode\.",
    re.IGNORECASE,
)
_NAMES_EXCEPTION = re.compile(r"\b[A-Z]\w{1,40}(?:Error|Exception): ")
_ENGINES = ("TensorRT-LLM", "TRT-LLM", "libtensorrtllm.cc", "model_instance_state.cc")
_MODELS = ("pb_stub.cc", "python_be.cc", "backend_model_instance.cc", "logging.cc")
_FOLDERS = re.compile(r"/(?:[\w.+-]{1,100}/)+")

# There are more patterns than `re` keeps compiled.
_compiled = cache(re.compile)


def signature_of(event: Event, runtime: Runtime | None = None) -> Signature | None:
    """By its own words, or else by its form."""
    if event.level == "warning" and _EXPORT_FAILED.match(event.message):
        return _signature(event.message, "error", event.component, event.trace, runtime)
    if event.level != "info":
        return _signature(event.message, event.level, event.component, event.trace, runtime)
    # Routine lines can quote anything, a user's prompt included. Only these are failures.
    if _STUB_FAILED.match(event.message):
        return _signature(event.message, "error", event.component, event.trace, runtime)
    if _ANSWERED_500.match(event.message):
        return signatures()[UNEXPLAINED]
    return _of_failed_request(event.message) if _INFER_FAILED.match(event.message) else None


def cause_of(symptom: Signature, found: Occurrence) -> Signature:
    """What a failure's frames and words show its cause to be, or else the symptom itself."""
    is_bare_death = symptom.id == PROCESS_DIED and "what():" not in found.event.message
    if symptom.role is not LogRole.SYMPTOM or symptom.specific or is_bare_death:
        return symptom
    meets = conditions_met_by(found)
    for signature in _tried_on(found.runtime):
        if any(map(meets, signature.errors)):
            return signature
        if signature.id == SETTINGS_CONFLICT and broken_rule(found):
            return signature
    return symptom


def conditions_met_by(found: Occurrence) -> Callable[[Condition], bool]:
    frame = next(reversed(found.frames), None)
    place = f"{frame.path} in {frame.function}: {frame.code}" if frame else ""
    # A model's folder may have any word in its name.
    words = _FOLDERS.sub("/", found.words).lower()
    if frame and frame.code.startswith("assert "):
        words = f"{words}\n{frame.code.lower()}"

    def meets(condition: Condition) -> bool:
        return bool(
            _compiled(condition.words, re.MULTILINE).search(words)
            and _compiled(condition.raised_in).search(place)
            and _compiled(condition.within).search(found.context)
            and (condition.stage is None or condition.stage is found.stage)
            and (condition.runtime is None or condition.runtime == found.runtime)
        )

    return meets


def position(signature: Signature, message: str) -> int | None:
    """Where in the message one of the signature's patterns matches."""
    lowered = message.lower()
    matches = (pattern.search(lowered) for pattern in _patterns(signature))
    return next((match.start() for match in matches if match), None)


@cache
def _patterns(signature: Signature) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in signature.patterns]


@cache
def _tried_on(runtime: Runtime | None) -> list[Signature]:
    return [each for each in signatures().values() if each.runtime in (None, runtime or "engine")]


@cache
def _index(runtime: Runtime | None, is_warning: bool) -> PatternIndex[Signature]:
    return PatternIndex(
        (pattern, signature)
        for signature in _tried_on(runtime)
        # The runtime logs the same exceptions as warnings where it has a default to fall back on.
        if signature.role is LogRole.NOTICE or not is_warning
        for pattern in _patterns(signature)
    )


@lru_cache(maxsize=64)
def _signature(
    message: str, level: str, component: str, trace: str, runtime: Runtime | None
) -> Signature | None:
    if _HARMLESS.match(message):
        return None
    for signature in _index(runtime, level == "warning").matching(message.lower()):
        if re.search(signature.within, trace):
            return signature
    if level == "warning":
        return None
    return signatures().get(_by_form(message, level, component, trace))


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


def _of_failed_request(message: str) -> Signature:
    """A verbose Triton logs every error reply, and these quote what clients sent."""
    signature = _signature(message, "error", REPLY, "", None)
    if signature and (
        signature.role is LogRole.REQUEST
        or signature.id == PROCESS_DIED
        or (signature.section in ("serving", "hardware") and signature.stage is not Stage.LOAD)
    ):
        return signature
    return signatures()[UNEXPLAINED if _NAMES_EXCEPTION.search(message) else UNRECOGNISED]
