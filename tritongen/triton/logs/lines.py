"""One line of a log: who wrote it, at which level, and what it says."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Literal, NamedTuple

from tritongen.triton.logs.collectors import REPLY, STARTS_AS_JSON, messages_in, unescaped

Level = Literal["info", "warning", "error", "fatal", ""]


class Part(Enum):
    """What a line can be in a traceback or a backtrace."""

    NONE = auto()
    HEADING = auto()
    PYTHON_FRAME = auto()
    NATIVE_FRAME = auto()
    DETAIL = auto()
    """Completes the message before it, as `what():` completes `terminate called`."""


class Event(NamedTuple):
    line: int
    message: str
    level: Level = ""
    """Empty where the line states none, as with all that a shell or mpirun prints."""
    component: str = ""
    """Triton's source file, a tag such as TRT-LLM, or REPLY for an error reply."""
    process: int | None = None
    rank: int | None = None
    container: str = ""
    part: Part = Part.NONE
    trace: str = ""
    """The frames of its traceback or backtrace, one a line."""


_COLOUR = re.compile(r"(?:\x1b|\\u001b)\[[0-9;?]{0,40}[A-Za-z]")
_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIXES = (
    r"(?P<compose>[\w.-]{1,80}) {1,40}\|(?: |$)",
    r"\[(?P<kubectl>pod/[^\] ]{1,300})\] ",
    r"(?P<stern>[a-z\d-]{1,200}-[b-z2-9]{8,10}-[b-z2-9]{5}) [a-z\d-]{1,63} ",  # A Deployment's pod
    rf"{_TIME} [\w.-]{{1,80}}/[\w./-]{{1,200}} ",  # `aws logs tail`
    # `kubectl --timestamps`, the kubelet's files and Google Cloud's console.
    rf"(?:[A-Z]{{4,7}} (?={_TIME}))?{_TIME}(?: std(?:out|err) [FP])?[ \t](?![IWE] \d)",
    r"(?:\w{3} [ \d]\d [\d:.]{8,15} )?[\w.-]{1,64} [\w.@-]{1,64}\[\d{1,9}\]: ",  # syslog
    r"\[\d{1,9},(?P<mpirun>\d{1,5})\]<std(?:out|err)>:",
    r"\[rank(?P<torch>\d{1,5})\]: ?",
    r" {0,3}(?P<srun>\d{1,4}): (?!\[)",
    r"\[[\w.-]{1,64}:(?P<process>\d{1,9})(?: {0,6}:\d:\d{1,9})?\] ",  # Open MPI and UCX
    r"#\d{1,4} \d{1,6}\.\d{1,3} |> ",  # `docker build`, and a quotation
)
_PREFIX = re.compile(f"(?:{'|'.join(_PREFIXES)}){{1,5}}")

_TRITON = re.compile(
    r"(?:\b([IWEF])\d{4} \d\d:[\d:.]{0,18}|\dZ ([IWE])) {1,7}(?:(\d{1,9}) ([\w.-]{1,80}):\d+\] ?)?"
)
_TAGGED = re.compile(
    r"(?:\[(TensorRT-LLM|TRT-LLM|TRT)\] ?(?:\[RANK (\d{1,5})\] )?)?"
    r"\[([IWEVDF]|INFO|WARNING|WARN|ERROR|DEBUG|TRACE)\](?:\[(\d{1,5})\])? ?"
    r"(?(1)(?:\[[_a-z]{2,12} {0,6}\] ?)?(?:\[RANK (\d{1,5})\] ?)?)"  # Since 1.3, a module's name
)
# Python's logging and its like, after no more than a time and a few names.
_WORDED = re.compile(
    r"(?:\S{1,200} {1,9}){0,6}?(?:(?<!NCCL )(DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL)\b"
    r"|NCCL (INFO)|level=(\w+))[:\s-]*|(?:\S{1,300}: )?\w{0,40}(W)arning: "
    r"|[\d-]{10} [\d:.]{8,18}: ([IW]) "  # TensorFlow
)
_MARK_WITHIN = 400
_LEVELS: dict[str, Level] = {"W": "warning", "E": "error", "F": "fatal", "C": "error"}

EXCEPTION = re.compile(r"(?:\w+\.)*\w*(?:Error|Exception|Interrupt)(?::|$)")
_EXCEPTION_LINE = re.compile(rf"\n(?={EXCEPTION.pattern})", re.MULTILINE)
# What an application prints of its users' text or its settings. It may hold any words at all.
_USERS_TEXT = re.compile(
    r"(?:[\w\[\]]{1,30} ){0,3}[{'\"\s]*(?:prompts?|text_(?:in|out)put|question|answer"
    r"|transcript\w*|content|messages|string_value|(?:in|out)put \[text[^\]]{0,20}\])['\"]?\s?[:=]"
    # These also stand before a program's own error, so only the start of a line counts.
    r"|(?:input|output|response|reply|query|completion|generated text|user|assistant)\s?[:=]"
    r"(?!.{0,9}\berror\W{1,2}:)|(?:\S{0,200}[$#+] )?curl -|\s*(?:-d|--data\S{0,9}) ['\"]",
    re.IGNORECASE,
)
# A launcher may log its server's output at a level of its own, after a name or two.
_RELAYED = re.compile(
    r"(?:(?:\[[\w. -]{1,60}\]:?|[\w.-]{1,60}(?::| -)) ?){0,2}"
    r"(?=[IWEF]\d{4} \d\d:|\[(?:TensorRT-LLM|TRT-LLM|TRT)\]|Signal \(\d+\) received\.$"
    r"|Traceback \(most recent call last\):$"
    r"|terminate called |error: creating server|(?:Segmentation fault|Aborted) \(core dumped\)$)"
)
_USERS_FIELD = re.compile(r'"(?:prompt|text_input|text_output|content|text)"\s*:')
_PARTS = re.compile(
    # TensorRT-LLM's handler for segmentation faults writes native frames as Python does.
    r"(?P<PYTHON_FRAME>File \"(?!<unknown>)[^\"]*\", line \d+,)"
    r"|(?P<NATIVE_FRAME>\d{1,3}# |\d{1,3} +(?:0x|/)|\[ ?\d{1,3}\] \S*[/(\[]|frame #\d|#\d+ +0x"
    r"|File \"<unknown>|=+ backtrace|At:$|\S+\(\d+\): \S+$)"
    r"|(?P<DETAIL>what\(\):|Signal(?: code)?: |Failing at address|\| +\| +\| )"
    r"|(?P<HEADING>Exception ignored |--- Logging error)"
)
TRACEBACK = "Traceback (most recent call last)"

# The commonest lines by far, up to the start of their message.
INFO_HEADER = re.compile(
    rf'(?:{_PREFIX.pattern}|\{{"log": ?")??'
    r'(?:I\d{4} [\d:.]{8,18} \d{1,9} [\w.]{1,80}:\d+\] (?:\\?")?|\[TensorRT-LLM\]\[INFO\] (?!\[))'
)


def parse(number: int, line: str, stated: str = "", depth: int = 0) -> Iterator[Event]:
    """The events of a line: one, or as many as its JSON holds."""
    text = line.rstrip()
    if "[" in text:
        text = _COLOUR.sub("", text)
    origin: tuple[int | None, int | None, str] = None, None, ""
    if prefix := _PREFIX.match(text):
        text = text[prefix.end() :]
        rank = prefix["mpirun"] or prefix["torch"] or prefix["srun"]
        container = prefix["compose"] or prefix["kubectl"] or prefix["stern"] or ""
        origin = _number(prefix["process"]), _number(rank), container
    if STARTS_AS_JSON.match(text):
        # A collector may carry another collector's records, and those a reply.
        messages = list(messages_in(text)) if depth < 3 else []
        for message, level in messages:
            for inner in [" ".join(message.split())] if level == REPLY else message.split("\n"):
                for event in parse(number, inner, level, depth + 1):
                    yield event._replace(container=origin[2]) if origin[2] else event
        if messages or _USERS_FIELD.search(text):
            return
    if text.strip(" \t{}[],"):
        yield _event(number, text, stated, *origin)


def _event(
    number: int, text: str, stated: str, process: int | None, rank: int | None, container: str
) -> Event:
    letter = component = ""
    if stated == REPLY:
        letter, component = "E", REPLY
    elif EXCEPTION.match(text) or text.lstrip().startswith(("what():", "|")):
        pass  # It may quote a line with a level, which is not its own.
    elif (mark := _first_mark(text)) and not _USERS_TEXT.match(text, 0, mark.end()):
        rest = text[mark.end() :]
        if mark.re is _TRITON:
            letter, component, process = mark[1] or mark[2], mark[4] or "Triton", _number(mark[3])
            text = unescaped(rest[1:].removesuffix('"')) if rest.startswith('"') else rest
        elif mark.re is _TAGGED:
            letter, component = mark[3][0], mark[1] or ""
            # A traceback's frames follow its heading without the tag.
            if (tagged := mark[2] or mark[4] or mark[5]) and TRACEBACK not in rest:
                rank = int(tagged)
            is_quoted = letter == "E" and text[: mark.start()].endswith(": ")
            text = text if is_quoted else rest
        elif (relayed := _relayed(rest)) and not _is_warnings_traceback(mark, relayed):
            return _event(number, relayed, "", process, rank, container)
        else:
            letter, text = mark[mark.lastindex or 0][0].upper(), rest
    elif stated and (relayed := _relayed(text)):
        text = relayed
    elif stated:
        letter = stated[0].upper()
    elif _USERS_TEXT.match(text):
        letter = "I"
    level = _LEVELS.get(letter, "info") if letter else ""
    trace = ""
    if TRACEBACK in text:
        text = text.strip(" ╭─╮") if text.endswith("╮") else text  # Rich draws a box around it.
        if exceptions := list(_EXCEPTION_LINE.finditer(text)):
            text, trace = text[exceptions[-1].end() :], text[: exceptions[-1].start()]
    return Event(number, text, level, component, process, rank, container, _part(text), trace)


def _relayed(message: str) -> str:
    names = _RELAYED.match(message)
    labels = re.split(r"(?<=:)", names[0]) if names else []
    is_users = any(_USERS_TEXT.match(label.strip()) for label in labels)
    return message[names.end() :] if names and not is_users else ""


def _is_warnings_traceback(mark: re.Match[str], message: str) -> bool:
    return mark[mark.lastindex or 0].upper().startswith("W") and message.startswith(TRACEBACK)


def _first_mark(text: str) -> re.Match[str] | None:
    """The first level mark in a line is its own, whatever prefix stands before it."""
    mark = _TRITON.match(text) or _TAGGED.match(text)
    if mark:
        return mark
    mark = _TRITON.search(text, 0, _MARK_WITHIN)
    end = mark.start() if mark else _MARK_WITHIN
    mark = _TAGGED.search(text, 0, end) or mark
    # A collector's own word for standard error or output may stand right before the real mark.
    worded = _WORDED.match(text, 0, mark.start() if mark else _MARK_WITHIN)
    if worded and not (mark and not re.search("[a-z]", text[worded.end() : mark.start()])):
        return worded
    return mark


def _part(message: str) -> Part:
    if message.removesuffix(":").endswith(TRACEBACK):
        return Part.HEADING
    match = _PARTS.match(message.lstrip())
    return Part[match.lastgroup or "NONE"] if match else Part.NONE


def _number(digits: str | None) -> int | None:
    return int(digits) if digits else None
