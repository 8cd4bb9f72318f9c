"""Applying a revision so that a failure or an interruption leaves the old repository whole.

New content is first written beside the models as plain files, which Triton ignores. Only renames
follow, with signals held back, and they are undone if one fails.
"""

import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tritongen.errors import InputError
from tritongen.render.repository import Change, Revision

_SCRATCH = ".tritongen-scratch-"


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and keeps other renders out of it."""
    with ExitStack() as stack:
        _make_folders(folder, stack)
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            # Some network file systems have no locks.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def apply(revision: Revision) -> None:
    folder, changes = revision.folder, revision.pending
    try:
        _clear_scratch(folder)
        for index, change in enumerate(changes):
            if change.new is not None:
                _write(folder / f"{_SCRATCH}new-{index}", change.new)
        with _signals_held():
            _swap_in(folder, changes)
            for change in changes:
                if change.new is None:
                    _prune((folder / change.path).parent, folder)
    except OSError as error:
        raise InputError(
            f"could not write {folder}: {error.strerror or error}. It is as it was"
        ) from error
    finally:
        _clear_scratch(folder)
    _remove_if_empty(folder)


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        # Network and copy-on-write file systems report a full disk only here.
        os.fsync(file.fileno())


def _swap_in(folder: Path, changes: list[Change]) -> None:
    with ExitStack() as undo:
        for index, change in enumerate(changes):
            target = folder / change.path
            _make_folders(target.parent, undo)
            if change.old is not None:
                backup = folder / f"{_SCRATCH}old-{index}"
                target.replace(backup)
                undo.callback(backup.replace, target)
            if change.new is not None:
                (folder / f"{_SCRATCH}new-{index}").replace(target)
                undo.callback(target.unlink)
        undo.pop_all()


def _make_folders(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folders(folder.parent, undo)
        folder.mkdir(exist_ok=True)
        undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _prune(folder: Path, root: Path) -> None:
    """Triton would try to load a model folder that holds nothing but its own `__pycache__`."""
    while folder != root:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        _remove_if_empty(folder)
        folder = folder.parent


def _clear_scratch(folder: Path) -> None:
    for path in folder.glob(f"{_SCRATCH}*"):
        path.unlink()


@contextmanager
def _signals_held() -> Iterator[None]:
    held: list[int] = []
    names = [name for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [getattr(signal, name) for name in names]
    previous = [signal.signal(number, lambda caught, _: held.append(caught)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
        for number in held:
            signal.raise_signal(number)
