"""The memory that one large upload takes in the gateway, in Triton and in `whisper_bls`.

    python -m benchmarks.upload_memory [--mib N]

The file is a silent WAV, so the engine has no work. The processes are sampled every 5 ms. Memory
that Triton shares with the model is counted once, with Triton, and the gateway's temporary file is
not counted.
"""

import argparse
import tempfile
import time
import wave
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from benchmarks import load
from benchmarks.gateway import gateway_before
from benchmarks.gateway_token_cost import by_role
from tests.support.triton import WHISPER, rendered, serving

ROLES = ("gateway", "tritonserver", "whisper_bls")


def silent_wav(path, mebibytes):
    with wave.open(str(path), "wb") as writer:
        writer.setparams((2, 2, 48_000, 0, "NONE", ""))
        for _ in range(mebibytes):
            writer.writeframes(bytes(2**20))
    return path


def transcribe(address, path):
    with path.open("rb") as file:
        url, fields = f"http://{address}/v1/audio/transcriptions", {"model": WHISPER}
        response = requests.post(url, data=fields, files={"file": file}, timeout=3600)
    if not response.ok:
        raise RuntimeError(response.text)


def mebibytes_held(processes):
    held = Counter()
    for role, process in processes:
        held[role] += load.megabytes(process, "RssAnon")
        if role == "tritonserver":
            held[role] += load.megabytes(process, "RssShmem")
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=255)
    size = parser.parse_args().mib
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(rendered(Path(scratch, "models"), WHISPER)) as server,
        gateway_before(server) as (address, gateway),
        ThreadPoolExecutor(1) as client,
    ):
        transcribe(address, silent_wav(Path(scratch, "small.wav"), 1))
        roles = by_role(Path(f"/proc/{server.process.pid}"), gateway)
        processes = [(role, process) for role, process in roles if role in ROLES]
        idle, samples = mebibytes_held(processes), []
        upload = client.submit(transcribe, address, silent_wav(Path(scratch, "large.wav"), size))
        while not upload.done():
            samples.append(mebibytes_held(processes) - idle)
            time.sleep(0.005)
        upload.result()
    peaks = {role: max(sample[role] for sample in samples) for role in ROLES}
    peaks["all at one moment"] = max(sample.total() for sample in samples)
    for name, peak in peaks.items():
        print(f"{name:20}{peak:8.0f} MiB{peak / size:6.1f} times the file")


if __name__ == "__main__":
    main()
