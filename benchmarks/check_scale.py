"""Time and peak memory of `tritongen check` on large and on hostile input.

    python -m benchmarks.check_scale

Each large input is measured beside a small one of its kind, in a process of its own. The
checkpoint is a sparse file.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.check.repository import PRE, add, clone, write_repository
from tests.check.support import write_checkpoint, write_safetensors
from tests.support.tokenizers import write_model
from tests.support.triton import rendered


def repository(folder, models):
    """Copies of the five models that render writes."""
    root = rendered(folder / "models", write_model(folder / "hf"), engine_path="/engines/llama")
    names = [path.name for path in root.glob("*/")]
    for number in range(models - len(names)):
        clone(names[number % len(names)], f"copy{number}")(root)
    return root


def checkpoint(folder, layers):
    """A ninth of it is scales, as with NVFP4, which has the most."""
    tensors = {}
    for layer in range(layers):
        tensors[f"{layer}.weight"] = ("U8", 2**26, 2**26)
        tensors[f"{layer}.weights_scaling_factor"] = ("F8_E4M3", 2**23, 2**23)
    write_safetensors(write_checkpoint(folder) / "rank0.safetensors", tensors)
    return folder


def config_with(text):
    return lambda folder, count: write_repository(folder, add(PRE, text * count))


TRIALS = (
    ("Models", repository, 5, 100),
    ("Checkpoint layers of 75 MB", checkpoint, 1, 56),
    ("Bytes of comment in a config", config_with("#"), 1, 10**8),
    ("Levels of nesting in a config", config_with("input {"), 1, 10**5),
)


def measure(path, checkout=None):
    """Seconds of processor time, seconds on the clock, peak MB and the exit status."""
    started = time.perf_counter()
    # A small go-between, since a child's peak memory starts at its parent's.
    check = f"[{sys.executable!r}, '-m', 'tritongen', 'check', {os.fspath(path)!r}]"
    script = (
        f"import resource, subprocess; done = subprocess.run({check}, capture_output=True);"
        "use = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(use.ru_utime + use.ru_stime, use.ru_maxrss / 1024, done.returncode)"
    )
    cpu, peak, status = subprocess.check_output(
        [sys.executable, "-Sc", script], cwd=checkout
    ).split()
    return float(cpu), time.perf_counter() - started, float(peak), int(status)


def main():
    print("| Input | CPU s | Wall s | Peak MB | Memory against the small one | Exit |")
    print("| --- | --- | --- | --- | --- | --- |")
    for unit, make, *sizes in TRIALS:
        peaks = []
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                cpu, wall, peak, status = measure(make(Path(folder), size))
            peaks.append(peak)
            figures = f"{cpu:.2f} | {wall:.2f} | {peak:.0f} | {peak / peaks[0]:.2f}x | {status}"
            print(f"| {unit}: {size:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
