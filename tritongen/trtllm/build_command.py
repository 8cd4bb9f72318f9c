"""Reading a `trtllm-build` command line the way the argparse of one release would."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from tritongen.errors import InputError
from tritongen.trtllm.build_flags import ALIASES, FLAGS, Flag
from tritongen.trtllm.releases import Series

PROGRAM = "trtllm-build"
MAX_LENGTH = 2**16

_CONTINUATION = re.compile(r"\\[ \t]*(?:\n|\Z)|(?<=\s)\\(?=\s)")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
_EXPANSION = re.compile(r"\$\(\([^()]*\)\)|\$\([^()]*\)|`[^`]*`|<\w[\w ./-]*>")
_END_OF_COMMAND = re.compile(r"\n(?=[ \t]*[^\s-])|(?<=\s)[0-9](?=>)")
_FLAG = re.compile(r"--?[A-Za-z]")
# What web pages and word processors make of spaces, quotes and two hyphens.
_TYPOGRAPHY = str.maketrans(
    {"\xa0": " ", "\ufeff": "", "\u2013": "--", "\u2014": "--"}
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2018\u2019", "'")
)


@dataclass(frozen=True)
class Given:
    """One flag as typed, with the words after it."""

    name: str
    """Empty for words that come before any flag."""
    values: tuple[str, ...]
    matches: tuple[Flag, ...]
    """The release's flags that `name` is, or else is the start of."""

    @property
    def flag(self) -> Flag | None:
        return self.matches[0] if len(self.matches) == 1 else None


@dataclass(frozen=True)
class BuildCommand:
    given: tuple[Given, ...]
    values: Mapping[str, str]
    """By each accepted flag's full name. One that takes no value has "enable"."""

    def switch(self, name: str, default: bool = False) -> bool:
        return self.values[name] != "disable" if name in self.values else default

    def number(self, name: str, default: int | None = None) -> int | None:
        """None where the value is a shell variable, or no number."""
        if name not in self.values:
            return default
        return int(self.values[name]) if is_integer(self.values[name]) else None


def is_integer(text: str) -> bool:
    return re.fullmatch(r"[-+]?[0-9][0-9_]{0,30}", text) is not None and not re.search(
        "__|_$", text
    )


def split_command(text: str) -> list[str]:
    """The flags of a pasted command, without the program and the shell syntax around it."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"--build is longer than the limit of {MAX_LENGTH} characters")
    text = re.sub(r"\r\n?", "\n", text).translate(_TYPOGRAPHY)
    text = _CONTINUATION.sub(" ", _COMMENT.sub("", _EXPANSION.sub("$_", text)))
    lexer = shlex.shlex(
        _END_OF_COMMAND.sub(" ; ", text.strip()), posix=True, punctuation_chars=True
    )
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise InputError(f"--build cannot be read: {error}", "check its quotes.") from error
    programs = [index for index, word in enumerate(words) if word.split("/")[-1] == PROGRAM]
    if len(programs) > 1:
        raise InputError(f"--build holds {len(programs)} commands", "check one at a time.")
    flags = words[programs[0] + 1 :] if programs else words
    return list(takewhile(lambda word: not word.startswith(tuple("|&;<>")), flags))


def parse_command(words: Sequence[str], series: Series) -> BuildCommand:
    groups: list[list[str]] = [[""]]
    for word in words:
        if _FLAG.match(word):
            groups.append(word.split("=", 1))
        else:
            groups[-1].append(word)
    known = [flag for flag in FLAGS if flag.exists_in(series)]
    given = tuple(
        Given(name, tuple(values), _matches(name, known))
        for name, *values in groups
        if name or values
    )
    values = {
        ALIASES.get(each.flag.name, each.flag.name): each.values[0] if each.values else "enable"
        for each in given
        if each.flag
    }
    return BuildCommand(given, values)


def _matches(typed: str, known: Sequence[Flag]) -> tuple[Flag, ...]:
    typed = "--help" if typed == "-h" else typed
    exact = tuple(flag for flag in known if f"--{flag.name}" == typed)
    if exact or not typed.startswith("--"):
        return exact
    return tuple(flag for flag in known if f"--{flag.name}".startswith(typed))
