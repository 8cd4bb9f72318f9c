"""A recipe as a shell script."""

import csv
import io
import os
import shlex
from pathlib import Path

import tritongen
from tritongen.documents import read_bytes, write_bytes
from tritongen.errors import InputError
from tritongen.recipe.plan import Recipe
from tritongen.recipe.steps import RecipeStep, steps_of

_MARK = "Written by `tritongen recipe`"
_START = f"""\
#!/usr/bin/env bash
# {_MARK}. It works in the current folder, and stops at the first failure.
# These commands have never been run on a GPU.
# Names and paths are quoted as text, whatever they hold.
# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016
set -euo pipefail
"""
_IN_IMAGE = """
image={image}
# The image has no tritongen, so this machine's package is mounted into it.
package={package}

in_image() {{
  docker run --rm --gpus all --ipc host \\
    --volume "$PWD:/workspace" --workdir /workspace \\
    --volume "${{TRITONGEN_PACKAGE:-$package}}:/opt/tritongen/tritongen:ro" \\
    --env PYTHONPATH=/opt/tritongen --env HF_TOKEN \\
    {model_and_image} "$@"
}}
"""


def write_script(path: Path, recipe: Recipe) -> None:
    if path.is_file() and _MARK.encode() not in read_bytes(path)[:200] and path.stat().st_size:
        raise InputError(f"{path} exists, and is no recipe", "delete it, or choose another name.")
    write_bytes(path, os.fsencode(_script(recipe)))
    if path.is_file():
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.


def _script(recipe: Recipe) -> str:
    steps, model = steps_of(recipe.setup), recipe.setup.wanted.model
    text = _START
    if any(step.in_image for step in steps):
        mount = [] if model.revision else ["--mount", _read_only(_with_its_blobs(model.source))]
        text += _IN_IMAGE.format(
            image=shlex.quote(recipe.setup.image),
            package=shlex.quote(str(Path(tritongen.__file__).parent)),
            model_and_image=f'{shlex.join(mount)} "$image"'.lstrip(),
        )
    return text + "".join(f"\n# {step.purpose}.\n{_command(step)}\n" for step in steps)


def _with_its_blobs(folder: str) -> str:
    """The files of a snapshot in the hub's cache are links to a folder two levels up."""
    path = Path(folder)
    return str(path.parent.parent) if path.parent.name == "snapshots" else folder


def _read_only(folder: str) -> str:
    """Docker reads --mount as CSV, which can hold any path."""
    row = io.StringIO()
    csv.writer(row).writerow(["type=bind", f"source={folder}", f"target={folder}", "readonly"])
    return row.getvalue().removesuffix("\r\n")


def _command(step: RecipeStep) -> str:
    if step.arguments[:2] == ("git", "clone"):  # It would fail when the script is run again.
        return f"[ -d {shlex.quote(step.arguments[-1])} ] || {shlex.join(step.arguments)}"
    module = ["python3", "-m"] * (step.arguments[0] == "tritongen")
    return shlex.join(["in_image", *module, *step.arguments] if step.in_image else step.arguments)
