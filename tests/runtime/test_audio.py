import base64
import io
import sys
import wave

import numpy as np
import pytest

from tritongen.runtime.inputs import RequestError
from tritongen.runtime.speech.audio import DurationLimit, read_clip
from tritongen.runtime.speech.features import log_mel
from tritongen.runtime.speech.windows import halves, windows

LIMIT = DurationLimit(30, "send it to whisper_bls")


def tone(rate=16000, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def pcm_wav(samples, rate=16000, width=2):
    integers = np.round(samples * 2 ** (8 * width - 1)).astype("<i4") + (128 if width == 1 else 0)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, width, rate, 0, "NONE", ""))
        writer.writeframes(integers.view(np.uint8).reshape(-1, 4)[:, :width].tobytes())
    return file.getvalue()


def read(data, encode=base64.b64encode):
    return read_clip({"audio": np.array([[encode(data)]], object)}, 0, LIMIT)


def assert_is_the_tone(samples):
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(16000, abs=1500)
    assert np.abs(np.fft.rfft(samples, 16000)).argmax() == 440
    assert np.abs(samples[4000:12000]).max() == pytest.approx(0.5, abs=0.05)


@pytest.fixture
def bare_server(monkeypatch):
    monkeypatch.setitem(sys.modules, "soundfile", None)
    monkeypatch.setitem(sys.modules, "soxr", None)


@pytest.mark.parametrize(
    ("container", "subtype", "rate", "channels"),
    [
        ("WAV", "PCM_16", 8000, 1),
        ("WAV", "PCM_24", 44100, 2),
        ("WAV", "FLOAT", 48000, 2),
        ("WAVEX", "PCM_24", 16000, 6),
        ("FLAC", "PCM_16", 22050, 1),
        ("OGG", "VORBIS", 44100, 2),
        ("OGG", "OPUS", 48000, 1),
        ("MP3", "MPEG_LAYER_III", 44100, 2),
    ],
)
def test_files_as_people_have_them_become_16_khz_mono(container, subtype, rate, channels):
    soundfile = pytest.importorskip("soundfile")
    samples = np.tile(tone(rate)[:, np.newaxis], channels)
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=container)
    assert_is_the_tone(read(file.getvalue()))


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_16_khz_pcm_wav_needs_no_package(bare_server, width):
    assert_is_the_tone(read(pcm_wav(tone(), width=width)))


@pytest.mark.parametrize(
    ("data", "package"),
    [(pcm_wav(tone(8000), 8000), "soxr"), (b"fLaC" + bytes(99), "soundfile")],
    ids=["8 kHz", "FLAC"],
)
def test_other_audio_names_the_missing_package(bare_server, data, package):
    with pytest.raises(RequestError, match=f"needs the {package} package"):
        read(data)


@pytest.mark.parametrize(
    "encode",
    [
        base64.encodebytes,
        base64.urlsafe_b64encode,
        lambda data: b"data:audio/wav;base64," + base64.b64encode(data),
        bytes,
    ],
)
def test_base64_as_tools_write_it_and_raw_bytes_are_read(encode):
    assert_is_the_tone(read(pcm_wav(tone()), encode))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"audio": [b""]}, "the audio is empty"),
        ({"audio": [base64.b64encode(pcm_wav(tone()[:0]))]}, "the audio is empty"),
        ({"audio": [b"/home/me/clip.wav!"]}, "not base64"),
        ({"audio": [base64.b64encode(b"RIFF" + bytes(40))]}, "WAV"),
        ({"audio": [base64.b64encode(pcm_wav(tone(seconds=31)))]}, "31.0 s long.*whisper_bls"),
        ({"WAV": [0.0, np.nan]}, "NaN"),
        ({"WAV": [0.0, -9000.0]}, "a sample of 9000"),
        ({"WAV": [0.0], "WAV_LENS": [2]}, "WAV_LENS is 2"),
        ({"language": [b"en"]}, "give either audio"),
    ],
    ids=range(9),
)
def test_bad_audio_is_told_what_is_wrong(request_, message):
    tensors = {
        name: np.array([v], object if name == "audio" else None) for name, v in request_.items()
    }
    with pytest.raises(RequestError, match=message):
        read_clip(tensors, 0, LIMIT)


def test_wav_lens_trims_a_clients_padding_before_the_limit_applies():
    request = {"WAV": np.ones((1, 40 * 16000), np.float32), "WAV_LENS": np.array([[480000]])}
    assert len(read_clip(request, 0, LIMIT)) == 480000


def test_features_are_frames_first_and_padded_with_silence():
    features = log_mel(tone(), 80)
    assert features.shape == (3000, 80)
    assert features[-1] == pytest.approx(features.max() - 2, abs=1e-5)


def speech_like(seconds, seed):
    """Bursts of noise, with 0.4 s of near silence after each."""
    rng, parts = np.random.default_rng(seed), []
    while sum(map(len, parts)) < seconds * 16000:
        parts += [rng.uniform(0.2, 0.5, rng.integers(16000, 100000)), rng.normal(0, 1e-3, 6400)]
    return np.concatenate(parts).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_long_audio_is_cut_at_pauses_and_nothing_is_dropped(seed):
    audio = speech_like(200, seed)
    parts = list(windows(audio))
    assert np.array_equal(np.concatenate(parts), audio)
    assert all(16000 <= len(part) <= 480000 for part in parts)
    assert all(abs(part[-1]) < 0.01 for part in parts)
    assert abs(halves(parts[0])[0][-1]) < 0.01
