"""A recipe as a shell script."""

import csv
import io
import os
import shlex
from math import ceil
from pathlib import Path

import tritongen
from tritongen.documents import read_bytes, write_bytes
from tritongen.errors import InputError
from tritongen.recipe.setup import Setup
from tritongen.recipe.steps import RecipeStep, pytorch_options, steps_of, written_bytes
from tritongen.trtllm.memory import GIB, reserve_bytes

_MARK = "Written by `tritongen recipe`"
# An estimate: Triton's compatibility table lists 14 to 30 GB, and layers grow when unpacked.
_IMAGE_GIB = 40
_START = f"""\
#!/usr/bin/env bash
# {_MARK}. It works in the current folder, and stops at the first failure.
# These commands have never been run on a GPU.
# Names and paths are quoted as text, whatever they hold.
# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016
set -euo pipefail

"""
_TOKEN = """
{download} >/dev/null ||
  stop token "The model cannot be downloaded. If it is gated, accept its licence on the hub, and \\
set HF_TOKEN or run 'hf auth login'."
"""
_FILES = """
{check} >&2 || stop model "The model's folder is not whole."
"""
_MODEL = """
# A fault in the model's tokenizer or config would otherwise show only after the long steps.
{render} --dry-run -o "$(mktemp -u)" >/dev/null ||
  stop model "tritongen cannot write a repository for this model."
"""
_IN_IMAGE = """
# The image has no tritongen, so this machine's package is mounted into it.
package={package}

in_image() {{
  docker run --rm --gpus all --ipc host \\
    --user "$user" --env USER=tritongen --env HOME=/tmp \\
    --volume "$PWD:/workspace" --workdir /workspace \\
    --volume "${{TRITONGEN_PACKAGE:-$package}}:/opt/tritongen/tritongen:ro" \\
    --env PYTHONPATH=/opt/tritongen --env HF_TOKEN \\
    {model_and_image} "$@"
}}

# Pull the image, and see that Docker can give it the GPUs.
in_image nvidia-smi --list-gpus ||
  stop docker "The image does not start with GPUs. Is the NVIDIA Container Toolkit installed?"
"""


def write_script(path: Path, setup: Setup) -> None:
    if path.is_file() and _MARK.encode() not in read_bytes(path)[:200] and path.stat().st_size:
        raise InputError(f"{path} exists, and is no recipe", "delete it, or choose another name.")
    write_bytes(path, os.fsencode(_script(setup)))
    if path.is_file():
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.


def _script(setup: Setup) -> str:
    steps, model = steps_of(setup), setup.wanted.model
    text = _START + _needs(setup, steps) + Path(__file__).with_name("checks.sh").read_text()
    text += _model_checks(setup)
    mount = [] if model.revision else ["--mount", _read_only(_folder_to_mount(model.source))]
    text += _IN_IMAGE.format(
        package=shlex.quote(str(Path(tritongen.__file__).parent)),
        model_and_image=f'{shlex.join(mount)} "$image"'.lstrip(),
    )
    return text + "".join(f"\n# {step.purpose}.\n{_command(step)}\n" for step in steps)


def _needs(setup: Setup, steps: list[RecipeStep]) -> str:
    """The variables that checks.sh reads."""
    image, outputs = setup.release.shipped_in, written_bytes(setup)
    programs = {"docker", "nvidia-smi", *(s.arguments[0] for s in steps if not s.in_image)}
    variables = {
        "image": shlex.quote(setup.image),
        "image_gib": _IMAGE_GIB if image else 0,
        "driver": image.driver if image else 0,
        "gpus": setup.decoder.world_size,
        "gpu_mib": _least_gpu_bytes(setup) // 2**20,
        "programs": f"({shlex.join(sorted(programs))})",
        "outputs": f"({shlex.join(outputs)})",
        "disk_gib": ceil(sum(outputs.values()) / GIB),
    }
    return "".join(f"{name}={value}\n" for name, value in variables.items()) + "\n"


def _least_gpu_bytes(setup: Setup) -> int:
    """A card of the same name may be smaller than the one that the recipe assumed."""
    fit, gpus = setup.fit, setup.decoder.world_size
    one_request = setup.max_seq_len * fit.kv_bytes_per_token if fit else 0
    serving = (setup.footprint.weight_bytes or 0) + one_request
    quantising = setup.unquantized_bytes // gpus if setup.calibrates else 0
    return max(serving, quantising) + reserve_bytes(setup.max_num_tokens)


def _model_checks(setup: Setup) -> str:
    model = setup.wanted.model
    if model.revision:
        # Without --force-download a cached file would do, and the token would go untried.
        download = ("hf", "download", model.source, "config.json", "--revision", model.revision)
        options = ("--local-dir", setup.weights, "--force-download")
        text = _TOKEN.format(download=shlex.join((*download, *options)))
    else:
        text = _FILES.format(check=shlex.join(("tritongen", "check", model.source)))
    name = f"{model.source}@{model.revision}" if model.revision else model.source
    on_pytorch = setup.runtime == "pytorch"
    settings = pytorch_options(setup) if on_pytorch else ["--trtllm", str(setup.release)]
    render = ("tritongen", "render", "--hf-model", name, *settings)
    return text + _MODEL.format(render=shlex.join(render))


def _folder_to_mount(folder: str) -> str:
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
