"""The folders that a server reads: where each is on the host, and where the configs expect it."""

import os
import shlex
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tritongen.errors import InputError
from tritongen.formats.manifest import Deployment, Manifest

HOME = PurePosixPath("/opt/tritongen")
"""In the container. Not /models, which people choose for their engines."""
REPOSITORY = HOME / "repository"

_FILE_SETTING = "xgrammar_tokenizer_info_path"
_PATH_SETTINGS = (_FILE_SETTING, "lora_prefetch_dir")


@dataclass(frozen=True)
class Mount:
    label: str
    """A relative path that says what it is. Its place in a Kubernetes volume claim."""
    source: Path
    target: PurePosixPath

    @property
    def is_file(self) -> bool:
        return self.label.endswith(_FILE_SETTING)


def has_local_weights(deployment: Deployment) -> bool:
    return PurePosixPath(deployment.weights).is_absolute()


def mounts_of(repository: Path, manifest: Manifest) -> tuple[Mount, ...]:
    wanted = [mount for deployment in manifest.deployments for mount in _read_by(deployment)]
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


def _read_by(deployment: Deployment) -> Iterator[Mount]:
    paths = {key: deployment.settings.get(key) for key in _PATH_SETTINGS}
    paths["engine"] = deployment.engine_path
    if deployment.runtime == "pytorch" and has_local_weights(deployment):
        paths["weights"] = deployment.weights
    for role, path in paths.items():
        # Triton runs in the repository, so a setting's relative path lies inside that mount.
        if path and not (role in _PATH_SETTINGS and _stays_inside(PurePosixPath(path))):
            source = (deployment.engine_source or path) if role == "engine" else path
            yield Mount(f"{deployment.models['engine']}/{role}", Path(source), PurePosixPath(path))


def _stays_inside(path: PurePosixPath) -> bool:
    return not path.is_absolute() and ".." not in path.parts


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


def access_problems(mount: Mount) -> Iterator[str]:
    """What would keep the container from reading it, if this machine is the host."""
    if not os.access(mount.source, os.F_OK):
        yield f"{mount.source} is not on this machine. It must be where the server runs."
        return
    paths = [mount.source.resolve(), *mount.source.rglob("*")]
    if link := next((path for path in paths if _is_lost_link(path, mount)), None):
        yield (
            f"{link} is a link that the container cannot follow. "
            "Mount a copy without links (`cp -rL`)."
        )
    if private := next(filter(_is_private, paths), None):
        yield (
            f"{private} is not readable by other users, so a container that does not run as root "
            f"cannot read it. Run `chmod -R a+rX {shlex.quote(str(mount.source))}`."
        )


def _is_lost_link(path: Path, mount: Mount) -> bool:
    if not path.is_symlink():
        return False
    inside = mount.source.resolve()
    moved = path.readlink().is_absolute() and mount.target != PurePosixPath(inside)
    return moved or not Path(os.path.realpath(path)).is_relative_to(inside)


def _is_private(path: Path) -> bool:
    mode = path.lstat().st_mode
    needed = stat.S_IROTH | (stat.S_IXOTH if stat.S_ISDIR(mode) else 0)
    # Triton writes its byte code caches into the repository, and Python does without them.
    return mode & needed != needed and "__pycache__" not in path.parts
