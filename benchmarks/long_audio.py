"""`whisper_bls` on a rehearsal of whisper-tiny, beside faster-whisper with the same weights.

    python -m benchmarks.long_audio accuracy|scale|memory|decoding --tools PYTHON [--minutes 6 60]

PYTHON is that of an environment with piper-tts, faster-whisper, transformers and torch. The audio
is prose.txt, spoken by piper, with seeded pauses between its sentences.
"""

import argparse
import base64
import itertools
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import requests
import soundfile

from benchmarks import load
from tests.support.engines import write_whisper
from tests.support.triton import WHISPER, rendered, serving
from tritongen.runtime.speech.audio import DurationLimit, decode_file, read_audio
from tritongen.runtime.speech.features import SAMPLE_RATE, log_mel
from tritongen.runtime.speech.windows import windows
from tritongen.smoke.analysis.transcripts import error_rate

PROSE = Path(__file__).with_name("prose.txt").read_text().splitlines()
SCRIPTED_ENGINE = Path(__file__).parents[1] / "tests/live/hears_german.py"
UNLIMITED = DurationLimit(10**6, "")


@dataclass(frozen=True)
class Recording:
    file: Path
    seconds: float
    text: str
    sentence_starts: list[float]


def tool(options, step, *arguments):
    command = [options.tools, Path(__file__).with_name("speech_tools.py"), step, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def cached(options, step, name):
    if not (folder := options.cache / name).exists():
        tool(options, step, folder)
    return folder


def recording(options, minutes=None, snr_db=np.inf):
    """The whole prose once, or as much of it as fills `minutes`."""
    folder, rng = cached(options, "say", "sentences"), np.random.default_rng(0)
    spoken = [decode_file((folder / f"{n}.wav").read_bytes(), UNLIMITED) for n in range(len(PROSE))]
    noise = np.concatenate(spoken).std() / 10 ** (snr_db / 20)
    sentences, said, starts = list(zip(PROSE, spoken, strict=True)), [], []
    path = options.cache / "recording.flac"
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
        for text, samples in itertools.cycle(sentences) if minutes else sentences:
            if minutes and file.frames >= minutes * 60 * SAMPLE_RATE:
                break
            said.append(text)
            starts.append(file.frames / SAMPLE_RATE)
            part = np.pad(samples, (0, int(rng.uniform(0.3, 2) * SAMPLE_RATE)))
            file.write((part + noise * rng.standard_normal(len(part))) / 2)
        return Recording(path, file.frames / SAMPLE_RATE, " ".join(said), starts)


@contextmanager
def whisper_bls(backend=None):
    """A function that transcribes a file, and the model's process. The limits are NVIDIA's."""
    with tempfile.TemporaryDirectory() as scratch:
        engine = write_whisper(Path(scratch, "engine"))
        with serving(rendered(Path(scratch, "models"), WHISPER, engine=engine), backend) as server:

            def transcribe(file, **fields):
                url = f"http://{server.http}/v2/models/whisper_bls/generate"
                body = {"audio": base64.b64encode(file.read_bytes()).decode(), **fields}
                return requests.post(url, json=body, timeout=3600).json()

            yield transcribe, load.stubs(server)["whisper_bls"]


def peer(options, file):
    return json.loads(tool(options, "hear", cached(options, "convert", "peer"), file))


def accuracy(options):
    with whisper_bls() as (transcribe, _):
        for snr_db in options.snr:
            audio = recording(options, snr_db=snr_db)
            plain, timed = transcribe(audio.file), transcribe(audio.file, timestamps=True)
            starts = np.array([segment["start"] for segment in json.loads(timed["segments"])])
            near = np.abs(starts[:, np.newaxis] - audio.sentence_starts).min(axis=1) <= 1
            print(
                f"{audio.seconds:.0f} s, speech {snr_db} dB over white noise: word error rate "
                f"{error_rate(audio.text, plain['text_output']):.1%}, with timestamps "
                f"{error_rate(audio.text, timed['text_output']):.1%}, faster-whisper "
                f"{error_rate(audio.text, peer(options, audio.file)['text']):.1%}; "
                f"{near.mean():.0%} of {len(near)} segments start within 1 s of a sentence",
                flush=True,
            )


def scale(options):
    for minutes in options.minutes:
        audio = recording(options, minutes)
        print(f"{minutes} minutes, {audio.file.stat().st_size / 2**20:.0f} MB of FLAC", flush=True)
        if "tritongen" in options.only:
            with whisper_bls() as (transcribe, process):
                transcribe(options.cache / "sentences/0.wav")
                idle, start = load.megabytes(process), time.perf_counter()
                assert transcribe(audio.file)["finish_reason"] == "stop"
                took, peak = time.perf_counter() - start, load.megabytes(process, "VmHWM")
            print(f"  whisper_bls     {took:4.0f} s, {peak - idle:5.0f} MB over idle", flush=True)
        if "peer" in options.only:
            run = peer(options, audio.file)
            print(
                f"  faster-whisper  {run['seconds']:4.0f} s, {run['megabytes']:5.0f} MB over idle"
            )


def memory(options):
    """Of `whisper_bls` alone, so over a scripted engine. The peak only rises: the order counts."""
    with whisper_bls(SCRIPTED_ENGINE) as (transcribe, process), ThreadPoolExecutor(10) as pool:
        transcribe(cached(options, "say", "sentences") / "0.wav")
        idle = load.megabytes(process)
        for clients, minutes in [*((1, minutes) for minutes in options.minutes), (10, 30)]:
            file = recording(options, minutes).file
            assert all(
                a["duration"] >= minutes * 60 for a in pool.map(transcribe, [file] * clients)
            )
            print(
                f"{clients} x {minutes} minutes ({file.stat().st_size / 2**20:.0f} MB of FLAC): "
                f"{load.megabytes(process, 'VmHWM') - idle:.0f} MB over idle",
                flush=True,
            )


def decoding(options):
    """Processor time for decoding, cutting and features. `ffmpeg` makes the files."""
    audio = recording(options, options.minutes[0], snr_db=30)
    for suffix in ("wav", "flac", "mp3", "m4a", "webm"):
        file = options.cache / f"stereo.{suffix}"
        convert = [
            "ffmpeg",
            "-v",
            "error",
            "-y",
            "-i",
            audio.file,
            "-ar",
            "48000",
            "-ac",
            "2",
            file,
        ]
        subprocess.run(convert, check=True)
        request = {"audio": np.array([[base64.b64encode(file.read_bytes())]], object)}
        start = time.process_time()
        for window in windows(read_audio(request, 0, UNLIMITED).blocks):
            log_mel(window.samples, 128)
        print(
            f"{suffix:5} {(time.process_time() - start) / audio.seconds:.2%} of the audio's length"
        )


def main():
    steps = {step.__name__: step for step in (accuracy, scale, memory, decoding)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=steps)
    parser.add_argument("--tools", required=True, metavar="PYTHON")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "long-audio"))
    parser.add_argument("--minutes", type=int, nargs="+", default=[6, 60])
    parser.add_argument("--snr", type=float, nargs="+", default=[np.inf, 10], metavar="DB")
    parser.add_argument("--only", nargs="+", default=["tritongen", "peer"])
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    steps[options.step](options)


if __name__ == "__main__":
    main()
