"""Rules for the one file a rank that an engine or a checkpoint holds beside its config."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Finding, Problem, Unread, apply, rule, unreadable_input
from tritongen.documents import LFS_POINTER
from tritongen.errors import InputError

MAX_RANKS = 4096


@dataclass(frozen=True)
class RankFile:
    path: Path
    size: int
    head: bytes

    @property
    def has_content(self) -> bool:
        return self.size > 0 and not self.head.startswith(LFS_POINTER)


@dataclass(frozen=True)
class Ranks:
    path: Path
    count: int
    present: tuple[RankFile, ...]
    missing: tuple[str, ...]
    unread: tuple[Unread, ...]
    only_config: bool


def read_ranks(folder: Path, suffix: str, count: int) -> Ranks:
    if count > MAX_RANKS:
        raise InputError(f"{folder}: {count} ranks are more than the limit of {MAX_RANKS}")
    return read_files(folder, [f"rank{rank}{suffix}" for rank in range(count)])


def read_files(folder: Path, names: Sequence[str]) -> Ranks:
    paths = [folder / name for name in names]
    visible = {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")}
    present, errors = [], []
    for path in filter(Path.is_file, paths):
        try:
            with path.open("rb") as file:
                present.append(RankFile(path, path.stat().st_size, file.read(32)))
        except OSError as error:
            errors.append(Unread(path, error))
    missing = tuple(path.name for path in paths if not path.is_file())
    return Ranks(
        folder, len(paths), tuple(present), missing, tuple(errors), visible == {"config.json"}
    )


def check_ranks(ranks: Ranks) -> list[Finding]:
    return unread(ranks) + apply(RULES, ranks)


def unread(ranks: Ranks) -> list[Finding]:
    return [finding for each in ranks.unread for finding in unreadable_input.check(each)]


@rule("config-only", "warning", "the folder's layout")
def config_only(ranks: Ranks) -> Iterator[Problem]:
    """The folder holds nothing but `config.json`, so its weights were not checked."""
    if ranks.only_config:
        yield Problem(
            f"The folder holds only config.json, so {listed(ranks.missing)} went unchecked.",
            "nothing, if the full folder is elsewhere: run `tritongen check` on it there.",
        )


@rule("rank-file-missing", "error", "builder source; TensorRT-LLM #1038")
def rank_file_missing(ranks: Ranks) -> Iterator[Problem]:
    """A rank's `.engine` or `.safetensors` file is missing or empty."""
    fix = "copy the whole folder again. If the step that wrote it failed, run that again."
    if ranks.missing and not ranks.only_config:
        yield Problem(
            f"Missing: {listed(ranks.missing)}. config.json's mapping needs {ranks.count} rank "
            f"file{'s' * (ranks.count > 1)}.",
            fix,
        )
    for file in ranks.present:
        if file.size == 0:
            yield Problem("The file is empty.", fix, path=file.path)


@rule("git-lfs-pointer", "error", "the file's first bytes")
def git_lfs_pointer(ranks: Ranks) -> Iterator[Problem]:
    """A file of weights or of a tokenizer is a Git LFS pointer, not the file itself."""
    for file in ranks.present:
        if file.head.startswith(LFS_POINTER):
            yield Problem(
                f"This is a Git LFS pointer of {file.size} bytes, not the file itself.",
                "run `git lfs install && git lfs pull`.",
                path=file.path,
            )


def listed(names: tuple[str, ...]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


RULES = (config_only, rank_file_missing, git_lfs_pointer)
