"""`--hooks`: the user's Python file, checked without being run."""

import ast
import symtable
from dataclasses import dataclass
from pathlib import Path

from tritongen.documents import read_text
from tritongen.errors import InputError, nearest
from tritongen.runtime.hooks import NAMES

_MAX_BYTES = 2**20
_OLDEST_PYTHON = (3, 10)
_FORM = "write `def preprocess(text: str) -> str`, `def postprocess(text: str) -> str`, or both."


@dataclass(frozen=True)
class HooksFile:
    source: bytes
    names: frozenset[str]
    """The hooks that it defines."""


def read_hooks(path: Path) -> HooksFile:
    if not path.is_file():
        raise InputError(f"--hooks {path} is not a file", "give one Python file.")
    text = read_text(path, _MAX_BYTES)
    try:
        tree = ast.parse(text.encode(), path, feature_version=_OLDEST_PYTHON)
        compile(tree, path, "exec")
    except (SyntaxError, ValueError, RecursionError) as error:
        line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise InputError(
            f"{path}{line}: {getattr(error, 'msg', error)}",
            "give a Python file that Python 3.10 can run.",
        ) from None
    symbols = symtable.symtable(text, str(path), "exec").get_symbols()
    defined = {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.level or node.names[0].name == "*"):
            raise InputError(
                f"{path}:{node.lineno}: a hooks file can have no relative import and no `import *`",
                "the file is shipped alone, so import each name from an installed package.",
            )
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            _check_function(path, node, {*NAMES} - defined)
    if not (names := frozenset(defined & {*NAMES})):
        raise InputError(f"{path} defines neither {' nor '.join(NAMES)}", _FORM)
    return HooksFile(text.encode(), names)


def _check_function(
    path: Path, function: ast.FunctionDef | ast.AsyncFunctionDef, missing: set[str]
) -> None:
    place, name, arguments = f"{path}:{function.lineno}", function.name, function.args
    if not name.startswith("_") and (meant := nearest(name.lower(), missing, cutoff=0.85)):
        raise InputError(
            f"{place}: {name} is no hook, so nothing would call it",
            f"did you mean {meant}? If it is a helper, start its name with an underscore.",
        )
    if name not in NAMES or function.decorator_list:
        return
    positional = len(arguments.posonlyargs) + len(arguments.args)
    takes_text = (positional or arguments.vararg) and positional - len(arguments.defaults) <= 1
    if isinstance(function, ast.AsyncFunctionDef) or not (
        takes_text and all(arguments.kw_defaults)
    ):
        raise InputError(f"{place}: {name} must be a plain function of one argument", _FORM)
