"""The folders that a server reads: where each is on the host, and where the configs expect it."""

import hashlib
import os
import shlex
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tritongen.errors import InputError
from tritongen.triton.deployments import Deployed

HOME = PurePosixPath("/opt/tritongen")
"""In the container. Not /models, which people choose for their engines."""
REPOSITORY = HOME / "repository"

_SAMPLE_BYTES = 2**20


@dataclass(frozen=True)
class Mount:
    label: str
    """A relative path that says what it is."""
    source: Path
    target: PurePosixPath
    is_file: bool = False

    @property
    def is_here(self) -> bool:
        return os.access(self.source, os.F_OK)


def mounts_of(repository: Path, deployments: Sequence[Deployed]) -> tuple[Mount, ...]:
    wanted = [
        Mount(f"{each.placement.model}/{path.label}", path.source, path.target, path.is_file)
        for each in deployments
        for path in each.host_paths
    ]
    kept: list[Mount] = []
    # Outer folders first, so that what lies inside one is not mounted again.
    for mount in sorted(wanted, key=lambda mount: mount.target):
        _refuse_unmountable(mount)
        outer = next((other for other in kept if mount.target.is_relative_to(other.target)), None)
        if outer is None:
            kept.append(mount)
        elif outer.source / mount.target.relative_to(outer.target) != mount.source:
            raise InputError(
                f"{outer.source} and {mount.source} would both be mounted over {mount.target}",
                "render them again, each with an --engine-path of its own.",
            )
    return (Mount("repository", repository.resolve(), REPOSITORY), *kept)


def fingerprint(mounts: Sequence[Mount]) -> str:
    """A digest of the files' names, sizes, and first and last MiB: an engine is too large to read.

    What this user cannot read adds only its name.
    """
    digest = hashlib.sha256()
    for mount in mounts:
        for path in (mount.source, *_contents(mount.source)):
            digest.update(os.fsencode(path.relative_to(mount.source)) + b"\0" + _sample(path))
    return digest.hexdigest()[:12]


def _contents(folder: Path) -> list[Path]:
    """Without what no server needs: byte code, and hidden files such as a download's records."""

    def is_needed(path: Path) -> bool:
        return not any(p[0] == "." or p == "__pycache__" for p in path.relative_to(folder).parts)

    return sorted(filter(is_needed, folder.rglob("*")))


def _sample(path: Path) -> bytes:
    if not (os.access(path, os.R_OK) and path.is_file()):
        return b""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        file.seek(max(size - _SAMPLE_BYTES, len(head)))
        return b"%d\0" % size + head + file.read()


def _refuse_unmountable(mount: Mount) -> None:
    target = mount.target
    if not target.is_absolute() or ".." in target.parts:
        reason = "it is not a plain absolute path"
    elif target.is_relative_to(HOME) or HOME.is_relative_to(target):
        reason = f"the container keeps the repository in {HOME}"
    else:
        return
    raise InputError(
        f"{mount.label} cannot be mounted at {target}: {reason}",
        "render again with a path such as /engines/llama.",
    )


def access_warnings(mounts: Sequence[Mount]) -> Iterator[str]:
    """What would keep a container from reading them, if this machine is the host."""
    return (f"warning: {problem}" for mount in mounts for problem in _access_problems(mount))


def _access_problems(mount: Mount) -> Iterator[str]:
    if not mount.is_here:
        yield f"{mount.source} is not on this machine. It must be where the server runs."
        return
    paths = [mount.source.resolve(), *_contents(mount.source)]
    if link := next((path for path in paths if _is_unreachable_link(path, mount)), None):
        yield (
            f"{link} is a link that the container cannot follow. "
            "Mount a copy without links (`cp -rL`)."
        )
    if private := next(filter(_is_private, paths), None):
        yield (
            f"{private} is not readable by other users, so a container that does not run as root "
            f"cannot read it. Run `chmod -R a+rX {shlex.quote(str(mount.source))}`."
        )


def _is_unreachable_link(path: Path, mount: Mount) -> bool:
    if not path.is_symlink():
        return False
    inside = mount.source.resolve()
    moved = path.readlink().is_absolute() and mount.target != PurePosixPath(inside)
    return moved or not Path(os.path.realpath(path)).is_relative_to(inside)


def _is_private(path: Path) -> bool:
    mode = path.lstat().st_mode
    needed = stat.S_IROTH | (stat.S_IXOTH if stat.S_ISDIR(mode) else 0)
    return mode & needed != needed
