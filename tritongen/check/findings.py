"""What a rule is, and what it finds."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Generic, Literal, Protocol, TypeVar

from tritongen.errors import InputError
from tritongen.results import printable

Severity = Literal["error", "warning"]

MAX_FINDINGS = 100
"""For one rule and one file: finding each one's line takes a pass over the file."""


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    fix: str
    path: str = ""
    line: int | None = None
    key: str | None = None

    def describe(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else self.path
        heading = f"{self.severity} [{self.rule}]"
        lines = [f"{place}: {heading}" if self.path else heading, f"  {self.message}"]
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join(one_line(line) for line in lines)


@dataclass(frozen=True)
class Report:
    """All that was found in one thing that the user named."""

    path: str
    subject: str
    """What the thing turned out to be."""
    findings: Sequence[Finding]
    uses: str | None = ""
    """The option that only this kind of thing takes. None where its kind is not known."""
    conclusive: bool = True
    """False where the input does not show whether all went well."""
    converted: bool = False
    """An engine or a checkpoint, which can be compared with a Hugging Face model."""


@dataclass(frozen=True)
class Problem:
    """What a rule yields. `Rule.check` adds the rule's id and severity."""

    message: str
    fix: str
    key: str | None = None
    line: int | None = None
    path: Path | None = None
    """Where that is not the subject's own path."""
    certain: bool = True
    """False lowers an error to a warning. The message then says what is not known."""


class Subject(Protocol):
    @property
    def path(self) -> Path: ...


S = TypeVar("S", bound=Subject)


@dataclass(frozen=True)
class Rule(Generic[S]):
    id: str
    severity: Severity
    summary: str
    releases: str
    evidence: str
    find: Callable[[S], Iterable[Problem]]

    def check(self, subject: S) -> list[Finding]:
        return [
            Finding(
                self.id,
                self.severity if problem.certain else "warning",
                problem.message,
                problem.fix,
                str(problem.path or subject.path),
                problem.line,
                problem.key,
            )
            for problem in islice(self.find(subject), MAX_FINDINGS)
        ]


def rule(
    id: str, severity: Severity, evidence: str, releases: str = "all"
) -> Callable[[Callable[[S], Iterable[Problem]]], Rule[S]]:
    """Make a rule of a generator, whose docstring becomes its entry in the rule reference."""

    def make(find: Callable[[S], Iterable[Problem]]) -> Rule[S]:
        summary = " ".join((inspect.getdoc(find) or "").split())
        return Rule(id, severity, summary, releases, evidence, find)

    return make


def apply(rules: Iterable[Rule[S]], subject: S) -> list[Finding]:
    return [finding for each in rules for finding in each.check(subject)]


@dataclass(frozen=True)
class Unread:
    path: Path
    error: InputError | OSError


@rule("unreadable-input", "error", "the file itself")
def unreadable_input(subject: Unread) -> Iterable[Problem]:
    """Something could not be read, or is past a limit. The rest is still checked, the exit status
    is 2, and `--allow` does not apply."""
    error = subject.error
    if isinstance(error, InputError):
        yield Problem(error.message, error.fix or "correct the file, or restore it.")
    else:
        reason = f"{error.filename or subject.path}: {error.strerror or error}"
        yield Problem(reason, "check the path and its permissions.")


def unreadable(path: Path, error: InputError | OSError) -> list[Finding]:
    return unreadable_input.check(Unread(path, error))


def guarded(path: Path, check: Callable[[], list[Finding]]) -> list[Finding]:
    """The findings of `check`, or why it could not read `path`, so that other checks go on."""
    try:
        return check()
    except (InputError, OSError) as error:
        return unreadable(path, error)


def quoted(text: str, limit: int = 120) -> str:
    """Someone else's text, short enough for a message."""
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def one_line(text: str) -> str:
    """Printable, and unable to pass for further lines of a report."""
    return printable(text).replace("\n", "\\n")
