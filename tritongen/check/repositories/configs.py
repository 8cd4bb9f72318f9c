"""Reading a `config.pbtxt` as Triton would.

Triton's C++ parser is stricter than Python's about characters, numbers and escapes, and laxer
about encodings. Each difference handled here was observed on the real server.
"""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tritongen.check.findings import MAX_FINDINGS, Problem, quoted
from tritongen.documents import encoding_of, read_bytes
from tritongen.errors import did_you_mean
from tritongen.triton import pbtxt

_STRING = r""""(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?"""
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|#.*")
_ODDITY = re.compile(
    rf"(?P<string>{_STRING})"
    r"|(?:\b(?P<key>\w{1,100})[ \t]{0,100}:[ \t]{0,100})?(?P<placeholder>\$\{\w{0,200}\})"
    r"|(?P<character>[^\t-\r -~]+)"
    r"|(?<![\w.])(?P<number>\+[0-9]+|0[bBoO][0-9]+|[0-9]+_[0-9_]*)"
    r"|(?P<minus>-[ \t]+)"
)
_ESCAPE = re.compile(
    r"""\\(?:(?P<byte>x[89a-fA-F][0-9a-fA-F]|[23][0-7]{2})"""
    r"""|[abfnrtv\\?'"0-7]|x[0-9a-fA-F]|u[0-9a-fA-F]{4}|U00[01][0-9a-fA-F]{5}|(?P<bad>.))"""
)


@dataclass(frozen=True)
class Config:
    path: Path
    code: str
    """The text without its comments."""
    message: pbtxt.ModelConfig
    """None where it does not parse, even with the faults below repaired."""
    faults: tuple[Problem, ...] = ()
    placeholders: tuple[Problem, ...] = ()
    """Those outside quotes. Their fields are left out of `message`."""

    @property
    def folder(self) -> Path:
        """Not resolved: Triton knows a linked folder by the link's name."""
        return Path(os.path.normpath(self.path.absolute())).parent

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def whole(self) -> bool:
        return self.message is not None and not self.placeholders

    @property
    def may_be_completed(self) -> bool:
        """Whether its backend can fill tensors in from a model file, as that of ONNX does."""
        ours = self.message.backend in ("python", "tensorrtllm")
        return not ours and self.message.platform != "ensemble"

    @property
    def decoupled(self) -> bool:
        return bool(self.message.model_transaction_policy.decoupled)

    @property
    def instances(self) -> int:
        return pbtxt.instance_count(self.message)

    @cached_property
    def parameters(self) -> dict[str, str]:
        return pbtxt.parameters(self.message) if self.message is not None else {}

    def problem(self, key: str, message: str, fix: str, certain: bool = True) -> Problem:
        """At the line of a quoted name, or else of a field."""
        name = re.escape(key[:200])
        patterns = (rf"""["']{name}["']""", rf"\b{name}\b")
        starts = ([match.start() for match in re.finditer(each, self.code)] for each in patterns)
        found = next(filter(None, starts), None)
        # Of two parameters with one key, the later takes effect.
        line = found and _line(self.code, found[-1 if key in self.parameters else 0])
        return Problem(message, fix, key, line or None, self.path, certain)


def dtype_name(tensor: Any) -> str:
    dtypes = pbtxt.schema().DataType
    known = tensor.data_type in dtypes.values()
    return str(dtypes.Name(tensor.data_type) if known else tensor.data_type)


def read_config(path: Path) -> Config:
    text, faults = _decoded(read_bytes(path, pbtxt.MAX_BYTES))
    code = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", text)
    placeholders: list[Problem] = []

    def repair(match: re.Match[str]) -> str:
        repaired, complaint = _repaired(match)
        found = placeholders if match["placeholder"] else faults
        if complaint and len(found) < MAX_FINDINGS:
            found.append(Problem(*complaint, match["key"], _line(code, match.start())))
        return repaired

    message = None
    try:
        message = pbtxt.parse(_ODDITY.sub(repair, code))
    except pbtxt.ConfigSyntaxError as error:
        if error.line not in {placeholder.line for placeholder in placeholders}:
            faults.append(_syntax_problem(error, code))
    return Config(path, code, message, tuple(faults), tuple(placeholders))


def _decoded(data: bytes) -> tuple[str, list[Problem]]:
    encoding = encoding_of(data)
    text = data.decode(encoding, errors="replace")
    faults = []
    if encoding != "utf-8":
        what = "starts with a byte order mark" if "sig" in encoding else f"is {encoding.upper()}"
        fix = "save it as UTF-8 without a byte order mark."
        faults.append(Problem(f"The file {what}, which Triton's parser refuses.", fix, line=1))
    if (nul := text.find("\0")) >= 0:
        message = "The file holds a NUL byte, which Triton's parser refuses."
        faults.append(Problem(message, "save it as UTF-8 text.", line=_line(text, nul)))
    if re.search(r"\r(?![\r\n])", text) and (
        hidden := re.search(r"#[^\r\n]{0,999}\r+[^\r\n]", text)
    ):
        message = "A comment ends in a lone carriage return, so Triton reads on as if within it."
        line = _line(text, hidden.start())
        faults.append(Problem(message, "save it with LF line endings.", line=line, certain=False))
    return text.replace("\0", ""), faults


def _repaired(match: re.Match[str]) -> tuple[str, tuple[str, str] | None]:
    """What Python's parser should see, and what Triton would complain of, with its fix."""
    text = match[0]
    if match["string"]:
        bad = next((escape[0] for escape in _ESCAPE.finditer(text) if escape["bad"]), None)
        text = _ESCAPE.sub(lambda each: "?" if each["bad"] or each["byte"] else each[0], text)
        fix = "use forward slashes in paths, or double each backslash."
        return text, (f"{bad} is no escape that Triton's parser knows.", fix) if bad else None
    if placeholder := match["placeholder"]:
        where = f"{match['key']} is still" if match["key"] else "This line still has"
        reason = f"{where} {placeholder}. Outside quotes, that does not parse."
        return "", (reason, "fill it in, or write the repository with `tritongen render`.")
    if match["character"]:
        reason = f"Triton's parser refuses the character U+{ord(text[0]):04X} outside quotes."
        return " ", (reason, "type it again as a plain space or a straight quote.")
    if match["number"]:
        return text, (f"Triton's parser refuses the number {text[:40]}.", "write plain digits.")
    return "-", None


def _syntax_problem(error: pbtxt.ConfigSyntaxError, code: str) -> Problem:
    lines = code.rstrip().split("\n")
    number = min(error.line or len(lines), len(lines))
    line = lines[number - 1].strip()
    # Python's parser quotes the line in some reasons only.
    reason = re.sub(r"^'.*?': ", "", error.reason).replace("inference.", "")
    unknown = re.search(r'no field named "(\w+)"|should not have multiple "(\w+)"', reason)
    field = re.match(r"\w{1,100}(?=\s*[:{\[])", line)
    key = (unknown[1] or unknown[2]) if unknown else (field and field[0])
    return Problem(
        f"This does not parse: {reason[:200].rstrip('.')}. The line: {quoted(line)}",
        _suggestion(reason) or "correct this line, or a bracket or comma just before it.",
        key,
        number,
    )


def _suggestion(reason: str) -> str | None:
    match = re.search(r'type "([\w.]+)" has no (field|value) named "?(\w+)', reason)
    if match is None:
        return None
    pool, name = pbtxt.schema().DESCRIPTOR.pool, f"inference.{match[1]}"
    if match[2] == "field":
        return did_you_mean(match[3], pool.FindMessageTypeByName(name).fields_by_name)
    return did_you_mean(match[3], pool.FindEnumTypeByName(name).values_by_name)


def _line(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
