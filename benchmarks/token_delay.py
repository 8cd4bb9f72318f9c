"""How long after its engine step a streamed token reaches the client, at several loads.

python -m benchmarks.token_delay
"""

import http.client
import json
import statistics
import string
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import load
from benchmarks.text_path import ENTRIES, ours, serving

STEP_S = 0.02  # As in paced_engine.py.
LETTERS = string.ascii_lowercase
TOKENS = 250
STREAMS = (1, 8, 16, 32, 64)


def chunks_of_one_stream(address, model):
    """For each chunk, the delay of each of its tokens."""
    payload = load.body("".join(f" {letter}" for letter in LETTERS), True, max_tokens=TOKENS)
    connection, chunks = http.client.HTTPConnection(address, timeout=60), []
    for line in load.send(connection, model, True, payload):
        now = time.monotonic()
        if line.strip() and (letters := json.loads(line[len("data: ") :])["text_output"].split()):
            due = (LETTERS.index(letter) * STEP_S for letter in letters)
            chunks.append([(now - at) % (len(LETTERS) * STEP_S) for at in due])
    connection.close()
    return chunks


def main():
    print(f"{'streams':>8}  {'':18}{'median ms':>10}{'99% ms':>8}{'tokens/chunk':>14}")
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(ours(Path(scratch)), "paced_engine.py") as server,
    ):
        for count in STREAMS:
            for model in ENTRIES:
                with ThreadPoolExecutor(count) as pool:
                    streams = pool.map(chunks_of_one_stream, [server.http] * count, [model] * count)
                    chunks = [chunk for stream in streams for chunk in stream]
                delays = [1000 * delay for chunk in chunks for delay in chunk]
                percentiles = statistics.quantiles(delays, n=100)
                print(
                    f"{count:8}  {model:18}{percentiles[49]:10.1f}{percentiles[98]:8.1f}"
                    f"{len(delays) / len(chunks):14.2f}"
                )


if __name__ == "__main__":
    main()
