"""The voice and the peer of `long_audio`, which runs this file in an environment of their own.

python speech_tools.py say FOLDER           each line of prose.txt, as FOLDER/NUMBER.wav
python speech_tools.py convert FOLDER       whisper-tiny for faster-whisper
python speech_tools.py hear FOLDER FILE     faster-whisper's transcript, time and memory
"""

import json
import resource
import sys
import time
import wave
from pathlib import Path

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def say(folder):
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", VOICE + s) for s in ("", ".json"))
    )
    folder.mkdir()
    for number, line in enumerate(Path(__file__).with_name("prose.txt").read_text().splitlines()):
        with wave.open(str(folder / f"{number}.wav"), "wb") as file:
            voice.synthesize_wav(line, file)


def convert(folder):
    from ctranslate2.converters import TransformersConverter

    TransformersConverter("openai/whisper-tiny", copy_files=["tokenizer.json"]).convert(str(folder))


def hear(folder, file):
    from faster_whisper import WhisperModel

    def peak_megabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    model = WhisperModel(str(folder), device="cpu", compute_type="float32")
    idle, start = peak_megabytes(), time.perf_counter()
    # Greedy, as whisper_bls is. Its other settings are its defaults.
    segments, _ = model.transcribe(str(file), beam_size=1)
    text = "".join(segment.text for segment in segments)
    took = time.perf_counter() - start
    print(json.dumps({"text": text, "seconds": took, "megabytes": peak_megabytes() - idle}))


if __name__ == "__main__":
    {"say": say, "convert": convert, "hear": hear}[sys.argv[1]](*map(Path, sys.argv[2:]))
