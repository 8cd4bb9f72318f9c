"""The Triton in `nvidia-pytriton`, with a backend folder that stands in for TensorRT-LLM."""

import importlib.util
import json
import os
import platform
import shutil
import sys
import sysconfig
import venv
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import tritongen
from tritongen.errors import InputError
from tritongen.rehearsal.settings import RehearsedEngine
from tritongen.runtime import settings

_BACKEND = "from tritongen.rehearsal.backend import TritonPythonModel  # noqa: F401\n"
_INSTALL = (
    "in tritongen's checkout, `python3 scripts/install.py FOLDER` makes an environment with a CPU "
    "torch. `pip install '.[rehearse]'` adds to this one, with several GB of CUDA."
)


@dataclass(frozen=True)
class Installation:
    """How to start a Triton that loads the rehearsal backend."""

    executable: Path
    backends: Path
    environment: dict[str, str]


def find_triton(needs_torch: bool) -> Path:
    """The folder of the Triton that `nvidia-pytriton` holds."""
    if reason := _unsupported_platform():
        raise InputError(f"cannot rehearse here: {reason}", "use `docker compose up` instead.")
    package = importlib.util.find_spec("pytriton")
    if not (package and package.submodule_search_locations):
        raise InputError("a rehearsal needs nvidia-pytriton, which is not installed", _INSTALL)
    if needs_torch and importlib.util.find_spec("torch") is None:
        raise InputError("a rehearsal needs torch, which is not installed", _INSTALL)
    if not metadata.version("numpy").startswith("1."):
        raise InputError("the rehearsal's Triton aborts under NumPy 2", "pip install 'numpy<2'.")
    return Path(package.submodule_search_locations[0], "tritonserver")


def install(
    triton: Path, engines: Mapping[str, RehearsedEngine], backend: Path | None, scratch: Path
) -> Installation:
    """Writes the backend folder into `scratch`. `backend` is a `model.py` in place of ours."""
    backends = scratch / "backends"
    (backends / "python").mkdir(parents=True)
    # Copies, since Triton refuses links that lead out of the backend folder.
    for file in (
        "backends/python/libtriton_python.so",
        "backends/python/triton_python_backend_utils.py",
        f"python_backend_stubs/{sysconfig.get_python_version()}/triton_python_backend_stub",
    ):
        shutil.copy(triton / file, backends / "python")
    model = backends / "tensorrtllm" / "model.py"
    model.parent.mkdir()
    model.write_text(backend.read_text() if backend else _BACKEND)
    (model.parent / settings.FILE_NAME).write_text(json.dumps(engines, default=asdict))
    libraries = [sysconfig.get_config_var("LIBDIR"), triton.parents[1] / "nvidia_pytriton.libs"]
    environment = {
        "LD_LIBRARY_PATH": _search_path(*libraries, os.environ.get("LD_LIBRARY_PATH")),
        "PATH": _search_path(_mirror_interpreter(scratch / "python"), os.environ.get("PATH")),
        # Each engine has a thread for every core. Long spins would starve the others.
        "GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "5000"),
        settings.REHEARSAL_VARIABLE: str(model),
    }
    return Installation(triton / "bin/tritonserver", backends, environment)


def _unsupported_platform() -> str | None:
    library, version = platform.libc_ver()
    if sys.platform != "linux" or library != "glibc":
        return "Triton runs only on Linux with glibc"
    if tuple(map(int, version.split(".")[:2])) < (2, 35):
        return f"Triton needs glibc 2.35 or later, and this system has {version}"
    if not (3, 10) <= sys.version_info[:2] <= (3, 12):
        return "this Triton needs NumPy 1, and so Python 3.10 to 3.12"
    return None


def _mirror_interpreter(folder: Path) -> Path:
    """A `bin` folder whose `python3` imports what this process imports.

    Triton's stub ignores PYTHONPATH and PYTHONHOME, and takes the environment of the first
    `python3` on PATH.
    """
    venv.create(folder, symlinks=True)
    paths = [Path(path).resolve() for path in sys.path if path]
    paths.append(Path(tritongen.__file__).parents[1])
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "parent.pth").write_text("".join(f"{path}\n" for path in paths), "utf-8")
    return folder / "bin"


def _search_path(*paths: object) -> str:
    return os.pathsep.join(dict.fromkeys(str(path) for path in paths if path))
