"""Trying hundreds of regular expressions on a line, without running each one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_KEY_LENGTH = 5


class PatternIndex(Generic[T]):
    """Each pattern is filed under a few characters that all its matches hold."""

    def __init__(self, entries: Iterable[tuple[re.Pattern[str], T]]) -> None:
        self._entries = list(entries)
        self._numbers: dict[str, list[int]] = defaultdict(list)
        for number, (pattern, _) in enumerate(self._entries):
            text = required_text(pattern.pattern)
            self._numbers[text[-_KEY_LENGTH:] if len(text) >= _KEY_LENGTH else ""].append(number)

    def matching(self, line: str) -> Iterator[T]:
        """The values whose patterns match, in the order of the entries."""
        pieces = {line[start : start + _KEY_LENGTH] for start in range(len(line))}
        keys = self._numbers.keys() & (pieces | {""})
        for number in sorted(number for key in keys for number in self._numbers[key]):
            pattern, value = self._entries[number]
            if pattern.search(line):
                yield value


def required_text(pattern: str) -> str:
    """The longest plain text that every match of the pattern holds. It may be empty."""
    rest = re.sub(r"\[[^\]]*\]", ".", re.sub(r"\\.", ".", pattern))
    while (outside := re.sub(r"\([^()]*\)", ".", rest)) != rest:
        rest = outside
    if "|" in rest:
        return ""
    return max(re.split(r".[?*]|.\{[^}]*\}|[.+?^$]", rest), key=len)
