"""What a stack and its servers are called. Every name is valid in Compose and in Kubernetes."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from tritongen.errors import InputError

# Kubernetes allows a Service 63 characters, and we add suffixes.
_MAX_LENGTH = 50


def stack_name(chosen: str | None, repositories: Sequence[Path]) -> str:
    if chosen is None:
        return _dns_label("triton", *(repository.resolve().name for repository in repositories))
    if not (re.fullmatch("[a-z]([a-z0-9-]*[a-z0-9])?", chosen) and len(chosen) <= _MAX_LENGTH):
        raise InputError(
            f"--name {chosen!r:.120} cannot name a service",
            "use up to 50 lower-case letters, digits and inner hyphens, starting with a letter.",
        )
    return chosen


def server_names(chosen: str | None, repositories: Sequence[Path]) -> list[str]:
    """A lone server has the stack's name. Several are named after their folders."""
    stack = stack_name(chosen, repositories)
    if len(repositories) == 1:
        return [stack]
    folders = [repository.resolve() for repository in repositories]
    names: list[str] = []
    taken = {f"{stack}-gateway"}
    for position, folder in enumerate(folders):
        if folder in folders[:position]:
            raise InputError(f"{folder} is given twice", "list each repository once.")
        plain = _dns_label(chosen or "triton", folder.name)
        numbered = (f"{plain}-{number}" if number > 1 else plain for number in count(1))
        names.append(next(n for n in numbered if taken.isdisjoint(_services(n))))
        taken.update(_services(names[-1]))
    return names


def _services(server: str) -> tuple[str, str]:
    return server, f"{server}-headless"


def _dns_label(*parts: str) -> str:
    words = re.findall("[a-z0-9]+", " ".join(parts).lower())
    return "-".join(words)[:_MAX_LENGTH].rstrip("-")
