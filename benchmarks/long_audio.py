"""Time, memory and word error rate of `whisper_bls` on 1 and 10 minutes of speech.

    python -m benchmarks.long_audio

The audio is the bundled clips in a seeded random order, and the engine is whisper-tiny, rehearsed.
"""

import base64
import io
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import requests
import soundfile

from benchmarks import load
from tests.support.engines import write_whisper
from tritongen.render.options import Options
from tritongen.render.run import render
from tritongen.serve.server import Launch, running
from tritongen.smoke.clips import SAMPLE_RATE, bundled
from tritongen.smoke.transcripts import error_rate


def recording(minutes):
    rng, clips, parts, said = random.Random(0), bundled(), [], []
    while sum(map(len, parts)) < minutes * 60 * SAMPLE_RATE:
        clip = rng.choice(clips)
        parts += [clip.samples, np.zeros(rng.randint(2000, 8000), np.float32)]
        said.append(clip.transcript)
    samples = np.concatenate(parts)
    soundfile.write(file := io.BytesIO(), samples, SAMPLE_RATE, format="FLAC")
    return base64.b64encode(file.getvalue()).decode(), " ".join(said), len(samples) / SAMPLE_RATE


def main():
    with tempfile.TemporaryDirectory() as scratch:
        repository = Path(scratch, "repository")
        render(
            [Options("openai/whisper-tiny", repository, engine=write_whisper(Path(scratch, "e")))]
        )
        with running(Launch(repository, rehearse=True)) as server:
            url = f"http://{server.http}/v2/models/whisper_bls/generate"
            stub = load.stubs(server)["whisper_bls"]
            requests.post(url, json={"audio": recording(0.01)[0]}, timeout=600)
            idle = load.megabytes(stub)
            for minutes in (1, 10):
                audio, said, seconds = recording(minutes)
                start = time.perf_counter()
                text = requests.post(url, json={"audio": audio}, timeout=600).json()["text_output"]
                took = time.perf_counter() - start
                print(
                    f"{seconds:5.0f} s of audio: {took:5.1f} s ({took / seconds:.3f} of it), "
                    f"peak {load.megabytes(stub, 'VmHWM') - idle:4.0f} MB over idle, "
                    f"word error rate {error_rate(said, text):.1%}"
                )


if __name__ == "__main__":
    main()
