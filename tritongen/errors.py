"""The two ways a command fails. `tritongen.cli` turns them into a message and an exit status."""

import difflib
from collections.abc import Iterable


class TritongenError(Exception):
    exit_status: int

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix


class InputError(TritongenError):
    """Wrong usage, or input that cannot be read."""

    exit_status = 2


class Fault(TritongenError):
    """The thing under test is faulty."""

    exit_status = 1


def nearest(word: str, known: Iterable[str], cutoff: float = 0.5) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    matches = difflib.get_close_matches(word[:200], sorted(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A fix for an unknown word: the nearest known one, else all of them."""
    choices = sorted(known)
    match = nearest(word, choices)
    return f"did you mean {match}?" if match else f"use one of {', '.join(choices)}."
