"""whisper-tiny through both speech entry points on real Triton."""

import base64
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import requests
import soundfile
import torch
import transformers
from openai.types.audio import TranscriptionSegment

from tests.support.engines import write_whisper
from tests.support.triton import WHISPER, generate, infer, rendered, row, serving
from tritongen.runtime.speech.features import log_mel
from tritongen.runtime.speech.windows import Window
from tritongen.smoke.analysis.transcripts import error_rate
from tritongen.smoke.clips import bundled

both = pytest.mark.parametrize("model", ["ensemble", "whisper_bls"])
CLIPS = {clip.name.removesuffix(".flac"): clip for clip in bundled()}
FILES = Path(__file__).parents[1] / "runtime/audio"
PREFIX = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
HOOKS = """
def preprocess(text):
    raise ValueError(f"no hint such as {text}")

def postprocess(text):
    return text.replace("door", "[gone]")
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("speech")
    # Without an engine the repository is for rehearsals only, and so may hold a second Whisper.
    rendered(root / "repository", WHISPER)
    small = write_whisper(root / "small", "0.15.0", decoder_build={"max_seq_len": 34})
    rendered(root / "repository", WHISPER, engine=small, name="small", streaming=True)
    (hooks := root / "hooks.py").write_text(HOOKS)
    beams = write_whisper(root / "beams", decoder_build={"max_beam_width": 2})
    rendered(
        root / "repository",
        WHISPER,
        engine=beams,
        name="hooked",
        hooks=hooks,
        settings={"max_beam_width": "2"},
    )
    with serving(root / "repository", backend=None) as server:
        yield server


def file_of(samples, rate=16000, container="WAV"):
    soundfile.write(file := io.BytesIO(), samples, rate, format=container)
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize("n_mels", [80, 128])
@pytest.mark.parametrize("samples", [1, 20001, 479900, 480000])
def test_features_match_transformers(n_mels, samples):
    audio = np.resize(CLIPS["market"].samples, samples)
    extractor = transformers.WhisperFeatureExtractor(feature_size=n_mels)
    theirs = extractor(audio, sampling_rate=16000).input_features[0]
    assert np.abs(log_mel(audio, n_mels).T - theirs).max() < 1e-3


def test_short_clips_give_the_text_of_transformers_greedy_decoding(server):
    processor = transformers.AutoProcessor.from_pretrained(WHISPER)
    weights = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER, dtype=torch.float32)
    for clip in CLIPS.values():
        # Quiet passages are amplified first, which can move a comma.
        heard = Window(0, clip.samples).levelled().samples
        features = processor(heard, sampling_rate=16000, return_tensors="pt").input_features
        tokens = weights.generate(features, do_sample=False, num_beams=1)[0]
        expected = processor.decode(tokens, skip_special_tokens=True).strip()
        for model, fields in (("ensemble", {}), ("whisper_bls", {"language": "en"})):
            answer = generate(server, model, audio=file_of(clip.samples), **fields)
            assert answer["text_output"].strip() == expected
            assert answer["finish_reason"] == "stop"


@both
def test_nvidias_client_pads_to_ten_seconds_and_reads_transcripts(server, model):
    clip = CLIPS["garden"]
    inputs = {
        "WAV": row(np.pad(clip.samples, (0, 160000 - len(clip.samples))), np.float32),
        "WAV_LENS": row(len(clip.samples)),
        "TEXT_PREFIX": row(PREFIX),
    }
    [answer] = infer(server, model, inputs, outputs=["TRANSCRIPTS"])
    assert error_rate(clip.transcript, answer["TRANSCRIPTS"][0].decode()) == 0


def test_a_stereo_mp3_at_44_khz_is_transcribed(server):
    clip = CLIPS["garden"]
    positions = np.arange(0, len(clip.samples), 16000 / 44100)
    resampled = np.interp(positions, np.arange(len(clip.samples)), clip.samples)
    stereo = np.tile(resampled[:, np.newaxis], 2)
    answer = generate(server, "ensemble", audio=file_of(stereo, 44100, "MP3"))
    assert error_rate(clip.transcript, answer["text_output"]) == 0


def test_two_minutes_are_transcribed_in_order(server):
    order = ["market", "door", "letter", "market", "garden", "market", "letter", "door"] * 2
    pause = np.zeros(6000, np.float32)
    samples = np.concatenate([part for name in order for part in (CLIPS[name].samples, pause)])
    assert len(samples) > 120 * 16000
    audio = file_of(samples, container="FLAC")
    said = " ".join(CLIPS[name].transcript for name in order)
    answer = generate(server, "ensemble", audio=audio)
    assert error_rate(said, answer["text_output"]) < 0.1
    assert (answer["detected_language"], answer["segments"]) == ("en", "[]")
    assert answer["duration"] == pytest.approx(len(samples) / 16000)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("piped-vbr.mp3", ["market"]),
        *((name, ["garden", "letter"]) for name in ("joined.mp3", "chained.ogg")),
        *(
            (name, ["garden"])
            for name in ("piped.flac", "size-zero.wav", "phone.m4a", "phone.webm", "antiphase.wav")
        ),
    ],
)
def test_files_that_decoders_get_wrong_are_heard_whole(server, name, said):
    [answer] = infer(server, "whisper_bls", {"audio": row((FILES / name).read_bytes())})
    expected = " ".join(CLIPS[clip].transcript for clip in said)
    assert error_rate(expected, answer["text_output"][0].decode()) < 0.05


def test_segments_start_with_their_sentences_on_one_clock(server):
    starts = {"garden": 6, "door": 41}
    samples = np.random.default_rng(0).normal(0, 0.002, 45 * 16000)
    for name, start in starts.items():
        samples[start * 16000 :][: len(CLIPS[name].samples)] += CLIPS[name].samples
    answer = generate(server, "whisper_bls", audio=file_of(samples), timestamps=True)
    segments = json.loads(answer["segments"])
    assert [s["start"] for s in segments] == pytest.approx(list(starts.values()), abs=0.5)
    assert " ".join(s["text"] for s in segments) == answer["text_output"]
    assert error_rate(" ".join(CLIPS[n].transcript for n in starts), answer["text_output"]) == 0


@pytest.mark.parametrize("fields", [{}, {"language": "en", "timestamps": True}])
def test_noise_gives_nothing_and_faint_speech_is_heard(server, fields):
    room, _ = soundfile.read(FILES / "room-noise.wav")
    hiss = np.random.default_rng(0).normal(0, 0.05, 28 * 16000)
    hum = 0.1 * np.sin(2 * np.pi * 50 * np.arange(5 * 16000) / 16000)
    for noise in (room, hiss, hum):
        answer = generate(server, "whisper_bls", audio=file_of(noise), **fields)
        assert (answer["text_output"], answer["segments"]) == ("", "[]")
    faint = generate(server, "whisper_bls", audio=file_of(CLIPS["door"].samples / 100), **fields)
    assert error_rate(CLIPS["door"].transcript, faint["text_output"]) == 0


@pytest.mark.parametrize("name", ["music.wav", "typing.wav"])
def test_the_ensemble_invents_no_words_for_noise_alone_or_after_speech(server, name):
    noise, _ = soundfile.read(FILES / name)
    assert generate(server, "ensemble", audio=file_of(noise))["text_output"] == ""
    audio = file_of(np.concatenate([CLIPS["door"].samples, noise / 8]))
    answer = generate(server, "ensemble", audio=audio, timestamps=True)
    assert answer["text_output"] == "Please close the door."


@pytest.mark.parametrize("timestamps", [False, True])
def test_a_second_speaker_20_db_quieter_is_heard(server, timestamps):
    audio = base64.b64encode((FILES / "quiet-second-sentence.wav").read_bytes()).decode()
    answer = generate(server, "whisper_bls", audio=audio, timestamps=timestamps)
    said = f"{CLIPS['garden'].transcript} {CLIPS['letter'].transcript}"
    assert error_rate(said, answer["text_output"]) == 0


def test_a_segments_figures_are_those_of_transformers(server):
    # Noise makes the model doubt that there is speech.
    samples = CLIPS["door"].samples
    samples = samples + np.random.default_rng(0).normal(0, 0.1, len(samples)).astype(np.float32)
    inputs = {"WAV": row(samples, np.float32), "language": row("en"), "segment_details": row(True)}
    [answer] = infer(server, "whisper_bls", inputs)
    [segment] = json.loads(answer["segments"][0])
    TranscriptionSegment(id=0, **segment)
    weights = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER, dtype=torch.float32)
    ids = torch.tensor([[50258, 50259, 50359, 50364, *segment["tokens"]]])
    with torch.no_grad():
        features = torch.from_numpy(log_mel(samples, 80).T[np.newaxis])
        log_probs = weights(features, decoder_input_ids=ids).logits[0].log_softmax(-1)
    assert segment["no_speech_prob"] == pytest.approx(log_probs[0, 50362].exp().item(), rel=0.05)
    chosen = log_probs[3:-1].gather(1, ids[0, 4:, None])
    # The engine shares out the probability of the tokens that Whisper suppresses.
    assert segment["avg_logprob"] == pytest.approx(chosen.mean().item(), abs=0.05)


def test_hooks_guard_every_route_of_a_deployment_with_beams(server):
    audio = file_of(CLIPS["door"].samples)
    for model in ("ensemble_hooked", "whisper_bls_hooked"):
        answer = generate(server, model, audio=audio, segment_details=True)
        assert answer["text_output"] == "Please close the [gone]."
        assert "door" not in str(answer)
        assert 2853 not in json.loads(answer["segments"])[0]["tokens"]
    for model in ("ensemble_hooked", "whisper_bls_hooked", "preprocessing_hooked"):
        refused = generate(server, model, audio=audio, TEXT_PREFIX="this")
        assert "no hint such as this" in refused["error"]
    tokens = {"output_ids": np.array([[[2853]]], np.int32), "sequence_length": row(1)}
    assert infer(server, "postprocessing_hooked", tokens)[0]["text_output"][0] == b"[gone]"


def test_a_hint_and_a_temperature_reach_the_engine(server):
    audio = file_of(CLIPS["door"].samples)
    hinted = generate(server, "whisper_bls", audio=audio, prompt="it is cold and i want to sleep")
    assert hinted["text_output"].islower()
    refused = generate(server, "whisper_bls_small", audio=audio, prompt="word " * 12)["error"]
    assert "(17) exceeds maximum input length (14)" in refused
    hot = [generate(server, "whisper_bls", audio=audio, temperature=2, max_tokens=8) for _ in "ab"]
    assert hot[0]["text_output"] != hot[1]["text_output"]


def test_nothing_is_dropped_at_a_small_engines_token_limit(server):
    clip = CLIPS["market"]
    whole = generate(server, "ensemble_small", audio=file_of(clip.samples))
    assert error_rate(clip.transcript, whole["text_output"]) < 0.1
    assert whole["finish_reason"] == "stop"


@both
def test_max_tokens_cuts_the_transcript_and_says_so(server, model):
    answer = generate(server, model, audio=file_of(CLIPS["garden"].samples), max_tokens=2)
    assert (answer["text_output"], answer["finish_reason"]) == ("The children", "length")


def test_the_bls_answers_a_batch_and_invents_no_words_for_silence(server):
    door = CLIPS["door"].samples
    [answer] = infer(server, "whisper_bls", {"WAV": np.stack([door, 0 * door])})
    assert answer["TRANSCRIPTS"].tolist() == [b"Please close the door.", b""]


def test_audio_past_the_limit_is_refused(server):
    audio = file_of(np.zeros(241 * 60 * 1000, np.int16), 1000, "FLAC")
    assert "over the limit of 14400 s" in generate(server, "whisper_bls", audio=audio)["error"]


@both
def test_a_bad_request_fails_alone_and_says_why(server, model):
    door = CLIPS["door"].samples
    cases = {
        "the audio is empty": {"audio": row("")},
        "not a readable": {"audio": row(base64.b64encode(b"not audio at all"))},
        "NaN": {"WAV": row(door * np.nan, np.float32)},
        "unknown language": {"WAV": row(door, np.float32), "language": row("elvish")},
        "close the door": {"WAV": row(door, np.float32)},
    }
    with ThreadPoolExecutor(5) as pool:
        answers = pool.map(lambda inputs: str(infer(server, model, inputs)), cases.values())
    for expected, answer in zip(cases, answers, strict=True):
        assert expected in answer


def test_the_language_is_detected_once_and_holds_for_every_window(tmp_path):
    """D and E: the window was told German, or English."""
    short, long = (file_of(np.full(seconds * 16000, 0.1)) for seconds in (1, 70))
    with serving(
        rendered(tmp_path, WHISPER), Path(__file__).with_name("hears_german.py")
    ) as server:
        assert generate(server, "ensemble", audio=short)["text_output"] == "D"
        detected = generate(server, "whisper_bls", audio=long)
        assert (detected["text_output"], detected["detected_language"]) == ("DDD", "de")
        assert generate(server, "whisper_bls", audio=long, language="en")["text_output"] == "EEE"
        # Replies that end while later windows run must not leak a `stop` in the backend.
        assert generate(server, "whisper_bls", audio=long, max_tokens=1)["text_output"] == "D"
        flac = base64.b64decode(
            file_of(np.resize(CLIPS["market"].samples, 100 * 16000), 16000, "FLAC")
        )
        [error] = infer(server, "whisper_bls", {"audio": row(flac[: len(flac) * 3 // 4])})
        assert "decoding the audio stopped at 7" in error
        metrics = requests.get(f"http://{server.metrics}/metrics").text
        assert re.findall(r"(?m)^tritongen_rehearsal_leaks\S* (\S+)", metrics) == ["0"]
