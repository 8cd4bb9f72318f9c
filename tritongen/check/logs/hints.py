"""The probable cause of a failure that no rule's own patterns know.

These patterns are loose: a family's words, or the source file that an assertion names. They are
tried only on lines that show a failure already, once the log has been read, so they can neither
fail a healthy log nor slow the reading.
"""

import re
from typing import NamedTuple

from tritongen.check.logs.progress import Occurrence
from tritongen.check.logs.signature import (
    PROCESS_DIED,
    Signature,
    signatures,
)
from tritongen.triton.logs import TRACEBACK


class Hint(NamedTuple):
    rule: str
    pattern: str = ""
    """Searched for in lower case, in the message and in the `assert` statement that raised it."""
    within: str = ""
    """What the message or its traceback must hold as well."""


_GPU = (
    r"(?:\bsm[ _]?(?:[<>=]{1,2} ?)?\d\d|volta|turing|ampere|\bada\b|hopper|blackwell|compute cap)"
)
_NEEDS = r"(?:support|requir|only|needs)"

# The first that matches wins. The words are those of TensorRT-LLM 0.16 and 1.3.0rc3 and of
# tensorrtllm_backend 0.19, unless a report is named.
HINTS = (
    Hint("log-dependency-version", r"importerror: cannot import name"),
    Hint(
        "log-engine-not-deserialized",
        r"engine is not none|code 1: serialization",
    ),
    Hint("log-gpu-unsupported", rf"{_NEEDS}.{{0,80}}{_GPU}|{_GPU}.{{0,80}}{_NEEDS}"),
    Hint("log-gpu-without-kernels", r"arch unsupported|invalid architecture"),
    Hint("log-kv-cache-too-small", r"kv cache memory is insufficient|fit even a single sequence"),
    Hint(
        "log-out-of-memory",
        r"(?:insufficient|not enough) (?:gpu |device |free )?memory|gpu memory.{0,40}insufficient"
        r"|failed to create an execution context",
    ),
    Hint("log-no-peer-access", r"access peer|peer access|ipcutils\.cpp"),
    Hint("log-uneven-split", r"multiples? of|divisible|assert.{0,200} % .{1,100}== 0|tp size$"),
    Hint(
        "log-world-size", r"parallelism mismatch|mpi world size|world_?size ==|== \S{0,40}world_s"
    ),
    Hint(
        "log-speculative-mismatch",
        r"medusa|eagle|lookahead|speculative|draft[ _]?(?:len|tok|mod)|decodingconfig\.cpp",
    ),
    Hint("log-lora-request", r"lora(?:utils|cache|manager)\.cpp|peftcache|lora (?:rank|weights)"),
    # TensorRT-LLM #1279
    Hint("log-kv-cache-fault", r"kvcachemanager\.(?:cpp|h)|freeblock|not enough (?:blocks|pages)"),
    Hint("log-cublas-failed", r"\bcublas"),
    Hint(
        "log-dtype",
        r"scalar ?type|not implemented for \W(?:half|bfloat|float8)|same dtype"
        r"|(?:unsupported|unexpected|wrong) (?:\w+ )?(?:data ?type|dtype)"
        r"|(?:data type|dtype).{0,30}(?:not supported|must be)",
    ),
    Hint("log-attention-kernel", r"fmha|mmha|xqa|head[ _]size"),
    Hint("log-gemm-unsupported", r"fpa_intb|cutlass|only group size|\bgemm\b|gemmplugin"),
    # TensorRT-LLM #220
    Hint("log-tensor-too-large", r"shape calculation overflow|kv cache is too large"),
    # TensorRT-LLM #1635, #1784
    Hint("log-step-overflow", r"setinputshape|set_input_shape"),
    Hint("log-engine-input-mismatch", r"dimensions with name|input (?:shapes?|dim\w+) not spec"),
    Hint("log-network-invalid", r"error code 4: (?:internal|api usage)|tensor dimension ranges"),
    Hint("log-engine-config-skew", r"gptjsonconfig\.cpp"),
    Hint(
        "log-parameter-refused",
        r"value of \W.{0,60} is not supported|parameters? (?:was not found|are not specified)"
        r"|should only be used with|participant ids|(?:executor|kvcache)config\.cpp",
    ),
    Hint(
        "log-quantization-unsupported", r"quant.{0,80}(?:support|only|should)|support.{0,80}quant"
    ),
    Hint("log-limit-exceeded", r"exceeds |(?:larger|greater) than (?:the )?max"),
    Hint(
        "log-unsupported-feature",
        r"(?:not|n.t) (?:yet |currently )?(?:support(?!ed between| item| index)|implemented)"
        r"|unsupported (?!operand|format)|only (?:support|implemented)|at the same time",
    ),
    Hint("log-file-missing", r"^assert .{0,100}(?:exists|is_?dir|is_?file)\(|file does not exist"),
    Hint("log-malformed-request", r"(?:fetching|cannot process) new request|the input values for"),
    Hint("log-tokenizer", r"error: ", within=r"tokenization_\w+\.py"),
    Hint("log-quantization-unsupported", r"error", within=r"/(?:modelopt|ammo)/torch/export/"),
)

# For a key or an attribute that is missing. Its name says nothing; the code that wanted it does.
LOOKUP_HINTS = (
    Hint("log-dependency-version", r"attributeerror: module \W"),
    # NVIDIA/TensorRT #3805
    Hint("log-engine-not-deserialized", r"attribute \W{1,2}create_execution_context"),
    Hint("log-model-config-mismatch", r"attribute \W{1,2}as_numpy"),
    Hint("log-tokenizer", within=r"tokenization_\w+\.py"),
    Hint("log-quantization-unsupported", within=r"/(?:modelopt|ammo)/torch/"),
    Hint("log-model-config-mismatch", within=r"/\d+/(?:model|lib/\w+)\.py|process the request"),
    Hint("log-checkpoint-mismatch", within=r"commands/build\.py|from_checkpoint"),
    # TensorRT-LLM #607
    Hint("log-weight-not-in-model", within=r"convert_checkpoint|/weight\.py|/convert\.py"),
    Hint("log-engine-config-skew", r"keyerror", within=r"read_config|from_dir"),
    Hint("log-scripts-other-release", r"(?:config|runner\w{0,9}|namespace)\W{1,2} object has no"),
)

_FRAMES = re.compile(r"\d +0x[0-9a-f]{8}")
_FOLDERS = re.compile(r"/(?:[\w.+-]{1,100}/)+")
_LOOKUP_FAILED = re.compile(r"(?:Key|Attribute)Error: \W{0,2}[A-Za-z_]")
_LONGEST = 2000


def probable_cause(symptom: Signature, found: Occurrence) -> Signature | None:
    message = found.event.message
    if symptom.id == PROCESS_DIED and "what():" not in message:
        return None
    # The names of folders, and those in a native backtrace, say nothing of the cause.
    text = _FOLDERS.sub("/", _FRAMES.split(message[:_LONGEST], maxsplit=1)[0])
    code = found.event.trace.rpartition("\n")[2].strip()
    if TRACEBACK in found.event.trace and code.startswith("assert "):
        text = f"{text}\n{code}"
    context = f"{message}\n{found.event.trace}"
    for hint in LOOKUP_HINTS if _LOOKUP_FAILED.search(text) else HINTS:
        if re.search(hint.pattern, text.lower(), re.MULTILINE) and re.search(hint.within, context):
            return signatures()[hint.rule]
    return None
