"""Which Python files of an old pipeline are not as NVIDIA published them."""

import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tritongen.check.against.pipelines import Pipeline
from tritongen.documents import read_text
from tritongen.errors import InputError

_DIGESTS = Path(__file__).with_name("stock_digests.txt")


def digest(source: str) -> str:
    """Blind to line endings, trailing spaces, empty lines and lines that are only a comment."""
    lines = (line.rstrip() for line in source.split("\n"))
    code = "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))
    return hashlib.sha256(code.encode()).hexdigest()[:16]


@cache
def stock_digests() -> frozenset[str]:
    lines = _DIGESTS.read_text(encoding="utf-8").splitlines()
    return frozenset(line for line in lines if not line.startswith("#"))


def edited_files(pipeline: Pipeline) -> Iterator[Path]:
    """They are read as text, and never run."""
    for config in pipeline.models.values():
        if config.message.backend != "python":
            continue
        folder = config.path.parent
        for path in sorted([*folder.glob("[0-9]*/*.py"), *folder.glob("[0-9]*/lib/*.py")]):
            if path.is_file() and not _is_stock(path):
                yield path


def _is_stock(path: Path) -> bool:
    try:
        return digest(read_text(path)) in stock_digests()
    except InputError:
        return False
