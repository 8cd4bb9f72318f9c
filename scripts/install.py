"""Install tritongen, with its rehearsal extra and a CPU torch, into a virtual environment.

Usage: python3 scripts/install.py FOLDER [EXTRA...]

PyPI's torch for Linux brings several GB of CUDA, so torch comes from PyTorch's CPU index where
that answers. TORCH_INDEX_URL names another index; set it empty to use pip's own.
"""

import os
import platform
import subprocess
import sys
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def objection():
    # Kept free of tritongen and of new syntax: it has to speak on the Pythons that it refuses.
    library, version = platform.libc_ver()
    if sys.platform != "linux" or library != "glibc":
        return "Triton runs only on Linux with glibc. Use `docker compose up` instead."
    if tuple(map(int, version.split(".")[:2])) < (2, 35):
        return f"Triton needs glibc 2.35 or later, not {version}. Use `docker compose up` instead."
    if not (3, 10) <= sys.version_info[:2] <= (3, 12):
        found = platform.python_version()
        return f"Triton here needs Python 3.10 to 3.12, not {found}. Try `make PYTHON=python3.12`."
    return None


def answers(index):
    try:
        urllib.request.urlopen(f"{index}/torch/", timeout=5).close()
    except OSError:
        return False
    return True


def main(folder, *extras):
    if reason := objection():
        sys.exit(f"error: {reason}")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [f"{folder}/bin/python", "-m", "pip", "install", "--quiet"]
    pip += ["--constraint", str(ROOT / "constraints.txt")]
    index = os.environ.get("TORCH_INDEX_URL")
    if index is None and answers(CPU_INDEX):
        index = CPU_INDEX
    print(f"installing into {folder}; this takes a few minutes, once", file=sys.stderr)
    if index:
        # Its dependencies come from pip's own index, which has the pinned versions.
        subprocess.run([*pip, "--no-deps", "--index-url", index, "torch"], check=True)
    subprocess.run([*pip, "--editable", f"{ROOT}[{','.join(['rehearse', *extras])}]"], check=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: the install failed at `{' '.join(error.cmd)}`")
