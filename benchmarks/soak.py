"""Whether memory stays flat over many requests, abandoned streams among them.

python -m benchmarks.soak [--requests N] [--abandon MODEL...]
"""

import argparse
import http.client
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import load
from benchmarks.text_path import ENTRIES, ours, serving

CHECKPOINTS = 5


def one_request(address, abandon, number):
    """Both entry points, with ever new stop words. One in five streams; half of those leave."""
    model, stream = ENTRIES[number // 10 % 2], number % 5 == 0
    payload = load.body(
        load.PROMPTS[number % len(load.PROMPTS)][:200],
        stream,
        max_tokens=12,
        stop_words=f"w{number}",
    )
    connection = http.client.HTTPConnection(address, timeout=60)
    response = load.send(connection, model, stream, payload)
    reply = response.readline() if number % 10 == 0 and model in abandon else response.read()
    response.close()
    connection.close()
    if b'"text_output"' not in reply:
        raise RuntimeError(f"request {number} got {reply[:300]!r}")


def main(requests, abandon):
    step = requests // CHECKPOINTS
    with tempfile.TemporaryDirectory() as scratch, serving(ours(Path(scratch))) as server:
        processes = {"tritonserver": Path(f"/proc/{server.process.pid}"), **load.stubs(server)}
        print(f"{'resident MB after':18}" + "".join(f"{name:>18}" for name in processes))
        totals = []
        for done in range(0, requests, step):
            with ThreadPoolExecutor(load.CLIENTS) as pool:
                list(pool.map(partial(one_request, server.http, abandon), range(done, done + step)))
            sizes = [load.megabytes(process) for process in processes.values()]
            totals.append(sum(sizes))
            print(f"{done + step:<18}" + "".join(f"{size:18.1f}" for size in sizes))
    print(f"last over first: {totals[-1] / totals[0]:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=50_000)
    parser.add_argument("--abandon", nargs="*", choices=ENTRIES, default=ENTRIES)
    main(**vars(parser.parse_args()))
