"""Which modules of `runtime` a rendered model needs: those that it imports, and no others."""

import ast
import functools
from collections.abc import Iterator
from pathlib import Path

from tritongen import runtime

_RUNTIME = Path(runtime.__file__).parent


def runtime_files(module: str) -> dict[str, bytes]:
    """`module` is named from within `runtime`, as `text.bls`. The paths start with `runtime/`."""
    needed: set[Path] = set()
    waiting = [_RUNTIME.joinpath(*module.split(".")).with_suffix(".py")]
    while waiting:
        if (path := waiting.pop()) not in needed and path.is_file():
            needed.add(path)
            waiting += [path.with_name("__init__.py"), _RUNTIME / "__init__.py", *_imports(path)]
    return {p.relative_to(_RUNTIME.parent).as_posix(): p.read_bytes() for p in sorted(needed)}


@functools.cache
def _imports(path: Path) -> tuple[Path, ...]:
    """The files that its relative imports may mean: an imported name may be a module or not."""

    def targets() -> Iterator[Path]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                yield source.with_suffix(".py")
                yield from (source / f"{alias.name}.py" for alias in node.names)

    return tuple(targets())
