"""The images that a stack runs. Their packages are pinned, and nothing is installed at start."""

import hashlib
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tritongen.documents import read_text
from tritongen.errors import InputError
from tritongen.runtime.gateway import ARCHIVE, REQUIREMENTS
from tritongen.templating import Templates

GATEWAY_BASE = "python:3.11-slim-bookworm"

_PINS = Path(__file__).with_name("pins")
_IN_NVIDIAS_IMAGE = {"numpy", "tokenizers", "xgrammar"}


@dataclass(frozen=True)
class Image:
    name: str
    """Also the name of its stage."""
    base: str
    context: Path
    dockerfile: str
    tag: str
    """A digest of all that goes into the image, so that a change gives a new one."""
    unpinned: list[str]

    def __str__(self) -> str:
        return f"{self.name}:{self.tag}"


def checked_reference(flag: str, reference: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", reference, re.ASCII):
        raise InputError(
            f"{flag} {reference!r:.120} is not an image reference",
            "write an image like REGISTRY/NAME:TAG, and a registry like HOST/TEAM.",
        )
    return reference


def server_image(name: str, base: str, repository: Path, templates: Templates) -> Image:
    return _image("server", name, base, rendered_file(repository, "requirements.txt"), templates)


def gateway_image(name: str, base: str, repository: Path, templates: Templates) -> Image:
    archive = rendered_file(repository, ARCHIVE).read_bytes()
    requirements = rendered_file(repository, REQUIREMENTS)
    return _image("gateway", name, base, requirements, templates, copied=archive)


def rendered_file(repository: Path, name: str) -> Path:
    if not (repository / name).is_file():
        raise InputError(f"{repository / name} is missing", "render the repository again.")
    return repository / name


def _image(
    kind: str, name: str, base: str, requirements: Path, templates: Templates, copied: bytes = b""
) -> Image:
    lines = _lines(requirements)
    options = [line for line in lines if line.startswith("-")]
    wanted = [_requirement(line, requirements) for line in lines if line not in options]
    pins = [pin for pin in map(Requirement, _lines(_PINS / f"{kind}.txt")) if _fits(pin, wanted)]
    known = {*map(_name, pins), *_IN_NVIDIAS_IMAGE}
    context = {
        "name": name,
        "base": base,
        "archive": ARCHIVE,
        "requirements": _quoted(wanted),
        "pins": _quoted(pins),
        "pip_options": _quoted(options),
    }
    dockerfile = templates.render(f"stack/{kind}.Dockerfile.j2", context)
    return Image(
        name=name,
        base=base,
        context=requirements.parent.resolve(),
        dockerfile=dockerfile,
        tag=hashlib.sha256(dockerfile.encode() + copied).hexdigest()[:16],
        unpinned=[str(each) for each in wanted if _name(each) not in known and not _version(each)],
    )


def _lines(path: Path) -> list[str]:
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in read_text(path).splitlines())
    return [line for line in lines if line]


def _requirement(line: str, path: Path) -> Requirement:
    try:
        return Requirement(line)
    except InvalidRequirement:
        raise InputError(
            f"{path}: {line!r:.120} is not a requirement", "write it like NAME==VERSION."
        ) from None


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _version(requirement: Requirement) -> str | None:
    """The one version that it allows, if it is pinned."""
    exact = (each.version for each in requirement.specifier if each.operator in ("==", "==="))
    return next((version for version in exact if "*" not in version), None)


def _fits(pin: Requirement, wanted: Sequence[Requirement]) -> bool:
    """A user's requirement for another version comes before our pin."""
    same = (each for each in wanted if _name(each) == _name(pin))
    return all(each.specifier.contains(_version(pin) or "") for each in same)


def _quoted(lines: Sequence[object]) -> list[str]:
    return [shlex.quote(str(line)) for line in lines]
