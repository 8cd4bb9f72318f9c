"""What the gateway costs, beside the direct gRPC stream of `tensorrt_llm_bls`.

    python -m benchmarks.gateway speed [--turns N] [--seconds S]
    python -m benchmarks.gateway memory [--requests N]

The engine answers at once. In each turn the two routes take the same load one after the other, from
clients that decode every chunk, and ratios are taken within a turn.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import urlsplit

import numpy as np
from tritonclient import grpc

from benchmarks import load
from benchmarks.text_path import MODEL, ours, ratio, serving

CHECKPOINTS = 5
GATEWAY = [sys.executable, "-m", "tritongen", "gateway", "--port", "0", "--url"]
QUESTION = [{"role": "user", "content": "Tell me how a lock on a canal lifts a boat."}]


@contextmanager
def gateway_before(server, command=GATEWAY):
    """Its address and its /proc folder. Its log goes to a file, as it would in production."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*command, server.grpc], stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            if not (listening := process.stdout.readline().decode()):
                log.seek(0)
                raise RuntimeError(f"the gateway did not start: {log.read()}")
            yield urlsplit(listening.split()[-1]).netloc, Path(f"/proc/{process.pid}")
        finally:
            process.terminate()


def family(process):
    """The /proc folders of a process and of all that it has started."""
    yield process
    for listing in process.glob("task/*/children"):
        for pid in listing.read_text().split():
            yield from family(Path("/proc", pid))


@contextmanager
def direct(address):
    """A function that yields the text of each chunk of a reply. One stream carries them all."""
    events = SimpleQueue()
    values = {
        "messages": ("BYTES", np.array([[json.dumps(QUESTION)]], object)),
        "max_tokens": ("INT32", np.array([[load.OUTPUT_TOKENS]], np.int32)),
        "stream": ("BOOL", np.array([[True]])),
    }

    def reply():
        inputs = [
            grpc.InferInput(n, [1, 1], t).set_data_from_numpy(v) for n, (t, v) in values.items()
        ]
        client.async_stream_infer("tensorrt_llm_bls", inputs)
        while True:
            if isinstance(result := events.get(timeout=60), Exception):
                raise result
            yield result.as_numpy("text_output")[0].decode()
            if result.get_output("finish_reason"):
                return

    with grpc.InferenceServerClient(address) as client:
        client.start_stream(lambda result, error: events.put(error or result))
        yield reply


def post(connection, **fields):
    body = {"model": MODEL, "messages": QUESTION, "temperature": 0, **fields}
    connection.request("POST", "/v1/chat/completions", json.dumps(body).encode())
    return connection.getresponse()


@contextmanager
def through_gateway(address):
    def reply():
        for line in post(connection, max_tokens=load.OUTPUT_TOKENS, stream=True):
            if line.strip() not in (b"", b"data: [DONE]"):
                yield json.loads(line[6:])["choices"][0]["delta"].get("content", "")

    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        yield reply


def measure(route, clients, seconds, expected):
    """Tokens a second, and the median milliseconds to a reply's first text."""

    def client(_):
        waits = []
        with route() as reply:
            while (sent := time.perf_counter()) < start + seconds:
                chunks = [(time.perf_counter(), text) for text in reply() if text]
                if "".join(text for _, text in chunks) != expected:
                    raise RuntimeError(f"a reply differs: {chunks}")
                waits.append(chunks[0][0] - sent)
        return waits

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        waits = [wait for each in pool.map(client, range(clients)) for wait in each]
    rate = len(waits) * load.OUTPUT_TOKENS / (time.perf_counter() - start)
    return rate, 1000 * statistics.median(waits)


def speed(server, address, turns, seconds):
    routes = (partial(direct, server.grpc), partial(through_gateway, address))
    for route in routes:
        with route() as reply:
            expected = "".join(reply())
    for clients in (1, load.CLIENTS):
        pairs = [[measure(r, clients, seconds, expected) for r in routes] for _ in range(turns)]
        (rates, waits), (our_rates, our_waits) = np.transpose(pairs, (1, 2, 0))
        print(
            f"{clients:2} clients: direct {np.median(rates):.0f} tokens/s, the first after "
            f"{np.median(waits):.1f} ms; gateway {ratio(our_rates, rates)} of that, the first "
            f"{np.median(our_waits - waits):+.1f} ms"
        )


def one_request(address, number):
    """One in five streams, and half of those leave. One in twenty is refused by Triton."""
    stream, refused = number % 5 == 0, number % 20 == 1
    fields = {"logit_bias": {"999999": 1}} if refused else {}
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        response = post(connection, max_tokens=8, stream=stream, stop=f"w{number}", **fields)
        reply = response.readline() if number % 10 == 0 else response.read()
        response.close()
    if response.status != (400 if refused else 200) or (b'"error"' in reply) != refused:
        raise RuntimeError(f"request {number} got {reply[:300]!r}")


def memory(server, address, process, requests):
    processes = {
        "gateway": [*family(process)],
        "tritonserver": [Path(f"/proc/{server.process.pid}")],
    }
    print(f"{'resident MB after':18}" + "".join(f"{name:>14}" for name in processes))
    step = requests // CHECKPOINTS
    for done in range(0, requests, step):
        with ThreadPoolExecutor(load.CLIENTS) as pool:
            list(pool.map(partial(one_request, address), range(done, done + step)))
        sizes = "".join(f"{sum(map(load.megabytes, each)):14.1f}" for each in processes.values())
        print(f"{done + step:<18}{sizes}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("speed", "memory"))
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--requests", type=int, default=20_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(ours(Path(scratch))) as server,
        gateway_before(server) as (address, process),
    ):
        if options.measure == "speed":
            speed(server, address, options.turns, options.seconds)
        else:
            memory(server, address, process, options.requests)


if __name__ == "__main__":
    main()
