"""How long `--help` and a local render take, as multiples of a bare Python start.

python -m benchmarks.startup
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.text_path import MODEL
from tests.support.engines import write_engine
from tritongen.hub import find_model

ROUNDS = 15
BARE = "python -c pass"


def main():
    tritongen = Path(sys.executable).with_name("tritongen")
    # An installed package has its bytecode; a checkout gets it on the first run.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        sources = [
            "--hf-model",
            find_model(MODEL).folder,
            "--engine",
            write_engine(Path(scratch, "e")),
        ]
        for round_ in range(ROUNDS):
            commands = {
                BARE: [sys.executable, "-c", "pass"],
                "tritongen --help": [tritongen, "--help"],
                "tritongen render": [tritongen, "render", *sources, "-o", f"{scratch}/{round_}"],
            }
            for label, command in commands.items():
                start = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True, env=environment)
                samples[label].append(time.perf_counter() - start)
    medians = {label: statistics.median(values) for label, values in samples.items()}
    for label, median in medians.items():
        print(f"{label:18}{median * 1000:7.0f} ms{median / medians[BARE]:7.1f} x")


if __name__ == "__main__":
    main()
