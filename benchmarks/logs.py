"""Processor time and peak memory of `tritongen check` on large logs.

    python -m benchmarks.logs [--megabytes 1000] [--against CHECKOUT]

Each log is measured beside one of 1 MB, and with --against beside another checkout's tritongen.
It needs that many megabytes of free disk.
"""

import argparse
import base64
import json
import random
import tempfile
import uuid
from pathlib import Path

from benchmarks.check_scale import measure

INFO = "I0314 09:26:{s:02}.{n:06} 1 "
SERVER = (
    INFO + 'http_server.cc:45] "HTTP request: 2 /v2/models/ensemble/generate"',
    INFO + 'infer_request.cc:132] "[request id: {id}] Setting state to DONE"',
    "[TensorRT-LLM][INFO] Active request count: {s}, scheduled: {n}",
    "[TensorRT-LLM][ERROR] Encountered an error for requestId {id}: an illegal memory access",
)
PROMPTS = (INFO + 'model.py:20] "prompt: {words}"',)
KINDS = {
    "Numbers": (SERVER, lambda n, _: n, str),
    "UUIDs": (SERVER, lambda _, draw: uuid.UUID(bytes=draw(16)), str),
    "Docker's JSON": (SERVER, lambda n, _: n, lambda line: json.dumps({"log": line + "\n"})),
    "Errors only": (SERVER[-1:], lambda n, _: n, str),
    "No two lines alike": (PROMPTS, lambda n, _: n, str),
}


def write_log(path, megabytes, lines, make_id, wrap):
    draw = random.Random(0).randbytes
    block = "".join(
        wrap(line.format(s=n % 60, n=n, id=make_id(n, draw), words=base64.b64encode(draw(45))))
        + "\n"
        for n in range(10000 // len(lines))
        for line in lines
    ).encode()
    with path.open("wb") as file:
        while file.tell() < megabytes * 10**6:
            file.write(block)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--only", choices=KINDS, action="append")
    options = parser.parse_args()
    print("| Log | CPU s | Peak MB | Memory against 1 MB | Speed against the other checkout |")
    print("| --- | --- | --- | --- | --- |")
    for name in options.only or KINDS:
        with tempfile.TemporaryDirectory() as folder:
            small = measure(write_log(Path(folder, "log"), 1, *KINDS[name]))
            log = write_log(Path(folder, "log"), options.megabytes, *KINDS[name])
            cpu, _, peak, _ = measure(log)
            speed = f"{measure(log, options.against)[0] / cpu:.2f}x" if options.against else ""
        print(f"| {name} | {cpu:.1f} | {peak:.0f} | {peak / small[2]:.2f}x | {speed} |", flush=True)


if __name__ == "__main__":
    main()
