"""What `render` derives for the runtime, stored as `settings.json` beside each `model.py`."""

import json
from pathlib import Path
from typing import Any, TypeVar

FILE_NAME = "settings.json"
# Set by `serve --rehearse` alone, to the `model.py` of its backend.
REHEARSAL_VARIABLE = "TRITONGEN_REHEARSAL_BACKEND"
S = TypeVar("S")


def version_folder(args: dict[str, str]) -> Path:
    """The folder of the `model.py` whose `initialize` was given `args`."""
    return Path(args["model_repository"], args["model_version"])


def read_section(folder: Path, name: str) -> Any:
    return json.loads((folder / FILE_NAME).read_text(encoding="utf-8"))[name]


def load(kind: type[S], folder: Path) -> S:
    return kind(**read_section(folder, kind.__name__))
