"""The demo's smoke run, beside that of the first release, on the same weights and packages.

    python -m benchmarks.demo [--released CHECKOUT] [--rounds 1]

Each side renders its own tritongen.yaml, and is timed from the start of the command to its end.
Run it on an idle machine, after `make demo` has downloaded the weights. The ratio depends on the
processor: part of the gain is oneDNN's over MKL, which some processors do not show.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASED = "ede5c0d"
TARGET = 0.4


def tritongen(checkout, folder, *arguments):
    command = [sys.executable, "-m", "tritongen", *arguments]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{checkout}: {' '.join(arguments)} failed\n{done.stdout}{done.stderr}")
    return done.stdout


def timed_smoke(checkout, folder):
    """Of each repository in turn, as `make demo` does it."""
    start, results = time.perf_counter(), []
    for repository in sorted((folder / "model_repos").glob("demo*")):
        arguments = ("smoke", "--launch", repository, "--rehearse", "--format", "json")
        results += json.loads(tritongen(checkout, folder, *map(str, arguments)))["results"]
    return time.perf_counter() - start, results


def judged(results):
    return {(r["model"], r["id"]) for r in results if r["status"] != "skip"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--released", type=Path, help=f"default: {RELEASED}, taken from git")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        released = arguments.released or scratch / "checkout"
        if not arguments.released:
            git = ["git", "-C", ROOT, "archive", "-o", scratch / "released.tar", RELEASED]
            subprocess.run(git, check=True)
            shutil.unpack_archive(scratch / "released.tar", released)
        sides = {"released": released.resolve(), "now": ROOT}
        times, results = {side: [] for side in sides}, {}
        for side, checkout in sides.items():
            (scratch / side).mkdir()
            shutil.copy(checkout / "tritongen.yaml", scratch / side)
            tritongen(checkout, scratch / side, "render")
        for _ in range(arguments.rounds):
            for side, checkout in sides.items():
                seconds, results[side] = timed_smoke(checkout, scratch / side)
                times[side].append(seconds)
                print(
                    f"{side:10}{seconds:7.1f} s, {len(judged(results[side]))} verdicts", flush=True
                )

    print("\nThe longest probes now. Many overlap, so their times do not add up.")
    for result in sorted(results["now"], key=lambda result: -result["seconds"])[:12]:
        print(f"{result['seconds']:7.1f} s  {result['model']}: {result['id']}")
    lost = judged(results["released"]) - judged(results["now"])
    ratio = statistics.median(now / old for old, now in zip(*times.values(), strict=True))
    print(
        f"\nratio {ratio:.2f} (target {TARGET}); verdicts lost: {sorted(lost, key=str) or 'none'}"
    )
    return bool(lost) or ratio > TARGET


if __name__ == "__main__":
    sys.exit(main())
