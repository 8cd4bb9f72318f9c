"""The processor time that a streamed token costs each process, at the pace of a GPU.

    python -m benchmarks.gateway_token_cost [--tokens N] [--rounds N] [engine] [pytorch] [limit]

An engine that answers at once hides this cost, because many tokens share a chunk. Here each of 128
chat streams gets a token every 40 ms. `engine` and `pytorch` are the two runtimes, and `limit` is a
BLS model and a gateway that only pass on a constant. The figures are medians over the rounds, and
include what it costs to begin each request. Steps well over 40 ms mean that the machine could not
keep the pace.
"""

import argparse
import http.client
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.gateway import GATEWAY, family, gateway_before, post
from benchmarks.text_path import MODEL, serving
from tritongen.render.options import Options
from tritongen.render.run import render
from tritongen.trtllm.releases import NEWEST_KNOWN

STREAMS = 128
PARTS = Path(__file__).with_name("gateway_parts")
IDLE_GATEWAY = [sys.executable, "-m", "benchmarks.gateway_parts.idle_gateway"]
SETUPS = ("engine", "pytorch", "limit")
BLS, ENGINE = "tensorrt_llm_bls", "tensorrt_llm"
COLUMNS = (BLS, "gateway", "tritonserver", ENGINE)


@contextmanager
def set_up(name, folder):
    """The gateway's address, and the ids of the server and the gateway."""
    runtime = {"runtime": "pytorch"} if name == "pytorch" else {"trtllm": NEWEST_KNOWN}
    render([Options(MODEL, folder, **runtime)])
    if name == "limit":
        shutil.copy(PARTS / "relay.py", folder / BLS / "1" / "model.py")
    with (
        serving(folder, PARTS / ("pytorch.py" if name == "pytorch" else "engine.py")) as server,
        gateway_before(server, IDLE_GATEWAY if name == "limit" else GATEWAY) as (address, gateway),
    ):
        yield address, Path(f"/proc/{server.process.pid}"), gateway


def by_role(server, gateway):
    for process in family(server):
        stub = re.search(r"\0(\w+?)_\d+_\d+\0", (process / "cmdline").read_text())
        yield stub[1] if stub else "tritonserver", process
    for process in family(gateway):
        yield "gateway", process


def seconds_used(server, gateway):
    used = Counter()
    for role, process in by_role(server, gateway):
        user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
        used[role] += (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return used


def stream(address, tokens, _):
    """How many events the reply had."""
    with closing(http.client.HTTPConnection(address, timeout=120)) as connection:
        reply = post(connection, max_tokens=tokens, stream=True, ignore_eos=True).read()
    if not reply.endswith(b"data: [DONE]\n\n"):
        raise RuntimeError(f"a stream ended with {reply[-300:]!r}")
    return reply.count(b"data: ")


def measure(address, server, gateway, tokens):
    """Microseconds a token for each kind of process, events a token, and the pace."""
    before, start = seconds_used(server, gateway), time.perf_counter()
    with ThreadPoolExecutor(STREAMS) as pool:
        events = sum(pool.map(partial(stream, address, tokens), range(STREAMS)))
    used, count = seconds_used(server, gateway) - before, STREAMS * tokens
    pace = {"events": events / count, "step_ms": 1000 * (time.perf_counter() - start) / tokens}
    return {role: 1e6 * used[role] / count for role in COLUMNS} | pace


def report(costs):
    titles = (*COLUMNS, "events a token", "ms a step")
    print(f"{'µs a token':12}" + "".join(f"{title:>18}" for title in titles))
    for name, cost in costs.items():
        figures = "".join(f"{cost[role]:18.0f}" for role in COLUMNS)
        print(f"{name:12}{figures}{cost['events']:18.2f}{cost['step_ms']:18.0f}")
    ours = {name: cost[BLS] + cost["gateway"] for name, cost in costs.items()}
    for name, cost in costs.items():
        shares = [f"{1e6 / sum(cost[role] for role in COLUMNS[:3]):.0f} tokens a second a core"]
        if "engine" in costs:
            shares.append(f"{ours[name] / costs['engine'][ENGINE]:.1f} times the sending engine")
        if "limit" in costs:
            shares.append(f"{ours[name] / ours['limit']:.2f} times the limit")
        print(f"{name}: {', '.join(shares)}")
    print("A core carries all but the engine model. The ratios are of the BLS model and gateway.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setups", nargs="*", metavar="|".join(SETUPS), default=SETUPS)
    parser.add_argument("--tokens", type=int, default=250)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.setups) - set(SETUPS):
        parser.error(f"there is no setup {unknown.pop()}")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = {n: stack.enter_context(set_up(n, scratch / n)) for n in options.setups}
        for setup in running.values():
            measure(*setup, tokens=10)
        rounds = [
            {name: measure(*setup, options.tokens) for name, setup in running.items()}
            for _ in range(options.rounds)
        ]
    figures = (*COLUMNS, "events", "step_ms")
    report({n: {f: statistics.median(r[n][f] for r in rounds) for f in figures} for n in running})


if __name__ == "__main__":
    main()
