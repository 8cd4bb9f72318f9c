"""The user's own functions on each text that comes in and each reply that goes out."""

import runpy
from collections.abc import Callable
from pathlib import Path

from .inputs import RequestError

FILE_NAME = "hooks.py"
NAMES = ("preprocess", "postprocess")


class HookError(Exception):
    """A hook crashed. Its message may quote the text, so only the log shows the cause."""


class Hooks:
    def __init__(self, folder: Path) -> None:
        """`folder` is a model's version folder, with or without the file."""
        path = folder / FILE_NAME
        defined = runpy.run_path(str(path)) if path.is_file() else {}
        self._functions: dict[str, Callable[[str], object]] = {
            name: defined[name] for name in NAMES if name in defined
        }

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def preprocess(self, text: str) -> str:
        return self._apply("preprocess", text)

    def postprocess(self, text: str) -> str:
        return self._apply("postprocess", text)

    def _apply(self, name: str, text: str) -> str:
        if name not in self._functions:
            return text
        try:
            result = self._functions[name](text)
        except ValueError as refusal:
            raise RequestError(str(refusal) or f"the {name} hook refused the request") from None
        except (Exception, SystemExit) as crash:
            raise HookError(f"the {name} hook failed: see the server's log") from crash
        if not isinstance(result, str):
            raise HookError(f"the {name} hook returned {type(result).__name__}, not text")
        return result
