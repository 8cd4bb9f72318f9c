"""Bounded HTTP load on a local Triton, and what the kernel says of it."""

import http.client
import itertools
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.prompts import PROMPTS

CLIENTS = 16
OUTPUT_TOKENS = 128


def body(prompt, stream, **fields):
    return json.dumps(
        {"text_input": prompt, "max_tokens": OUTPUT_TOKENS, "stream": stream, **fields}
    )


def send(connection, model, stream, payload):
    route = "generate_stream" if stream else "generate"
    connection.request("POST", f"/v2/models/{model}/{route}", payload)
    return connection.getresponse()


class Rate(NamedTuple):
    per_second: float
    chunks_each: float


def request_rate(address, model, stream, seconds):
    """Each client sends one request after another until the time is up."""
    payloads = itertools.cycle(
        [body(prompt, stream) for prompt in random.sample(PROMPTS, len(PROMPTS))]
    )
    start = time.perf_counter()

    def client(_):
        connection, chunks = http.client.HTTPConnection(address, timeout=60), []
        while time.perf_counter() - start < seconds:
            reply = send(connection, model, stream, next(payloads)).read()
            if b'{"error":' in reply or b'"text_output"' not in reply:
                raise RuntimeError(f"{model} answered {reply[:300]!r}")
            chunks.append(reply.count(b'"text_output":'))
        connection.close()
        return chunks

    with ThreadPoolExecutor(CLIENTS) as pool:
        chunks = list(itertools.chain.from_iterable(pool.map(client, range(CLIENTS))))
    return Rate(len(chunks) / (time.perf_counter() - start), sum(chunks) / len(chunks))


def stubs(server):
    """The /proc folder of each of the server's Python processes, by model name."""
    found = {}
    for tasks in Path(f"/proc/{server.process.pid}/task").glob("*/children"):
        for pid in tasks.read_text().split():
            arguments = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            instance = next(word for word in arguments if word.endswith("_0_0"))
            found[instance.removesuffix("_0_0")] = Path(f"/proc/{pid}")
    return found


def megabytes(process, field="VmRSS"):
    line = next(x for x in (process / "status").read_text().splitlines() if x.startswith(field))
    return int(line.split()[1]) / 1024


def stolen_seconds():
    """For how long this machine's cores have wanted to run while their host ran something else."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
