"""What smoke's default suite costs, against an engine that answers at once.

python -m benchmarks.smoke [ROUNDS]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.smoke.fault_server import HERE, FaultServer, render_llama
from tests.support.triton import serving

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 7


def seconds(*arguments):
    command = [sys.executable, "-m", "tritongen", "smoke", *arguments]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        repository = render_llama(Path(folder))
        with serving(repository, HERE / "backend.py") as server:
            fault_server = FaultServer(repository, server)
            rows = {
                "one model, HTTP": ("--url", server.http, "--model", "ensemble"),
                "both entry models, HTTP": ("--url", server.http),
                "both entry models, gRPC": ("--url", server.grpc, "--protocol", "grpc"),
            }
            for name, arguments in rows.items():
                fault_server.plant()
                median = statistics.median(seconds(*arguments) for _ in range(ROUNDS))
                tokens_in, tokens_out, _ = (total // ROUNDS for total in fault_server.ledger())
                print(f"{name:26}{median:5.2f} s {tokens_in:6} tokens in {tokens_out:5} out")


if __name__ == "__main__":
    main()
