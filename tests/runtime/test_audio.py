# ruff: noqa: E402
import base64
import io
import tracemalloc
import wave
from collections import deque
from pathlib import Path

import numpy as np
import pytest

av = pytest.importorskip("av")

from tritongen.runtime.inputs import RequestError
from tritongen.runtime.speech.audio import DurationLimit, decode_file, read_audio
from tritongen.runtime.speech.features import log_mel
from tritongen.runtime.speech.windows import Window, windows

LIMIT = DurationLimit(30, "send it to whisper_bls")
FILES = Path(__file__).with_name("audio")


def read_clip(request, row, limit):
    return np.concatenate(list(read_audio(request, row, limit).blocks))


def seconds_of(data, limit=LIMIT):
    return len(decode_file(data, limit)) / 16000


def encoded(
    container,
    codec,
    seconds=10,
    rate=48000,
    samples=None,
    time_of=None,
    layout="mono",
    file=None,
    **options,
):
    """`time_of` moves each packet's timestamp."""
    with av.open(file := file or io.BytesIO(), "w", container, options) as output:
        stream = output.add_stream(codec, rate, layout=layout)
        samples = tone(rate) if samples is None else samples
        planes = np.tile(samples.astype("f"), (len(stream.layout.channels), 1))
        packets = []
        for second in range(seconds):
            frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
            frame.sample_rate, frame.pts = rate, second * rate
            packets += stream.encode(frame)
        for packet in packets + stream.encode(None):
            if time_of:
                packet.pts = packet.dts = int(time_of(packet.pts / rate) * rate)
            output.mux(packet)
    return file.getvalue()


def tone(rate=16000, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def pcm_wav(samples):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(np.round(samples * 2**15).astype("<i2").tobytes())
    return file.getvalue()


def read(data, encode=base64.b64encode):
    return read_clip({"audio": np.array([[encode(data)]], object)}, 0, LIMIT)


def assert_is_the_tone(samples):
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(16000, abs=1500)
    assert np.abs(np.fft.rfft(samples, 16000)).argmax() == 440
    assert np.abs(samples[4000:12000]).max() == pytest.approx(0.5, abs=0.05)


def without_header_lengths(container, codec):
    """As a recorder writes to a pipe or a socket."""

    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    return encoded(container, codec, file=Pipe())


@pytest.mark.parametrize(
    ("container", "codec", "rate", "layout"),
    [
        ("wav", "pcm_u8", 8000, "mono"),
        ("wav", "pcm_s24le", 44100, "stereo"),
        ("wav", "pcm_f32le", 48000, "stereo"),
        ("wav", "pcm_s24le", 16000, "5.1"),
        ("flac", "flac", 22050, "mono"),
        ("ogg", "libopus", 48000, "mono"),
        ("mp3", "libmp3lame", 44100, "stereo"),
    ],
)
def test_files_as_people_have_them_become_16_khz_mono(container, codec, rate, layout):
    assert_is_the_tone(read(encoded(container, codec, 1, rate, layout=layout)))


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("piped-vbr.mp3", 19.2),
        ("joined.mp3", 7.8),
        ("chained.ogg", 7.8),
        ("piped.flac", 3.3),
        ("size-zero.wav", 3.3),
        ("phone.m4a", 3.3),
        ("phone.webm", 3.3),
        ("antiphase.wav", 3.3),
    ],
)
def test_an_odd_file_is_read_whole(name, seconds):
    samples = decode_file((FILES / name).read_bytes(), LIMIT)
    assert len(samples) / 16000 == pytest.approx(seconds, abs=0.1)
    assert samples.std() > 0.03


@pytest.mark.parametrize("stated", [0, 1000, 16001, 32044, 0x7FFFF000, 2**32 - 1])
def test_a_wav_whose_header_has_no_true_length_is_read_whole(stated):
    wav = pcm_wav(tone())
    assert seconds_of(wav[:40] + stated.to_bytes(4, "little") + wav[44:]) == 1


def test_chunks_after_a_wavs_samples_are_not_sound():
    assert seconds_of(pcm_wav(tone()) + b"LIST\x00\x40\x00\x00" + b"x" * 0x4000) == 1


FORMATS = [
    ("flac", "flac"),
    ("mp3", "libmp3lame"),
    ("ogg", "libopus"),
    ("webm", "libopus"),
    ("mp4", "aac"),
    ("mpegts", "mp2"),
]


@pytest.mark.parametrize(("container", "codec"), FORMATS)
def test_joined_files_are_read_to_the_end_though_their_rates_differ(container, codec):
    first, second = (encoded(container, codec, 3, rate) for rate in (48000, 24000))
    assert seconds_of(first + second) == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("first", [("wav", "pcm_s16le"), ("mp4", "aac")])
@pytest.mark.parametrize("second", [("wav", "pcm_s16le"), *FORMATS[:5]])
def test_a_file_of_another_format_is_heard_after_a_wav_or_an_mp4(first, second):
    assert seconds_of(encoded(*first, 3) + encoded(*second, 2)) == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("stated", [0, 1000, 2**40])
def test_an_rf64_file_whose_header_has_no_true_length_is_read_whole(stated):
    wav = encoded("wav", "pcm_s16le", 2, rf64="always")
    assert seconds_of(wav[:28] + stated.to_bytes(8, "little") + wav[36:]) == 2
    assert seconds_of(wav + wav) == 4


@pytest.mark.parametrize(("container", "codec"), FORMATS)
def test_damage_in_mid_file_is_an_error_that_says_where(container, codec):
    data = bytearray(encoded(container, codec))
    middle, eighth = len(data) // 2, len(data) // 8
    data[middle : middle + eighth] = np.random.default_rng(0).bytes(eighth)
    with pytest.raises(RequestError, match=r"decoding the audio stopped at [3-5]\.\d s"):
        seconds_of(bytes(data))


@pytest.mark.parametrize(
    "tail",
    [
        b"\r\n",
        bytes(9000),
        b"TAG" + b"x" * 125,
        b"APETAGEX" + b"x" * 9000 + b"APETAGEX" + bytes(24),
    ],
    ids=["newline", "padding", "ID3v1", "APE"],
)
def test_what_programs_append_to_an_mp3_is_no_damage(tail):
    assert seconds_of(encoded("mp3", "libmp3lame", 1) + tail) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("container", "codec", "field"), [("mp3", "libmp3lame", b"Info"), ("flac", "flac", b"fLaC")]
)
def test_too_short_a_length_in_a_compressed_files_header_is_ignored(container, codec, field):
    data = bytearray(encoded(container, codec))
    at = data.index(field) + (8 if container == "mp3" else 22)
    data[at : at + 4] = (100).to_bytes(4, "big")
    assert seconds_of(bytes(data)) == pytest.approx(10, abs=0.1)


WITH_A_LENGTH = [
    *FORMATS[:5],
    ("wav", "pcm_s16le"),
    ("aiff", "pcm_s16be"),
    ("caf", "pcm_s16le"),
    ("avi", "mp2"),
    ("asf", "mp2"),
    ("au", "pcm_s16be"),
    ("w64", "pcm_s16le"),
    ("flv", "aac"),
    ("wv", "wavpack"),
]


@pytest.mark.parametrize(("container", "codec"), WITH_A_LENGTH)
def test_a_file_that_is_cut_off_is_refused_and_the_whole_one_is_not(container, codec):
    data = encoded(
        container, codec, **({"movflags": "frag_keyframe"} if container == "mp4" else {})
    )
    assert seconds_of(data) == pytest.approx(10, abs=0.2)
    for share in (0.33, 0.61, 0.87):
        with pytest.raises(RequestError, match=r"cut off|decoding the audio stopped"):
            seconds_of(data[: int(len(data) * share)])


@pytest.mark.parametrize(
    ("container", "codec"),
    [*FORMATS[:4], ("wav", "pcm_s16le"), ("au", "pcm_s16be"), ("avi", "mp2")],
)
def test_a_recorders_stream_that_never_had_a_length_is_read(container, codec):
    assert seconds_of(without_header_lengths(container, codec)) == pytest.approx(10, abs=0.2)


@pytest.mark.parametrize("container", ["webm", "ogg"])
def test_a_recorders_stream_that_ends_within_a_block_is_cut_off(container):
    with pytest.raises(RequestError, match=r"cut off, as at least \d+ bytes are missing"):
        seconds_of(without_header_lengths(container, "libopus")[:-50])


@pytest.mark.parametrize(
    "tail", [b"\xa3", b"\r\n", b"TAG" + b"x" * 125], ids=["id", "newline", "tag"]
)
def test_what_follows_a_webm_streams_last_block_is_no_cut(tail):
    data = without_header_lengths("webm", "libopus") + tail
    assert seconds_of(data) == pytest.approx(10, abs=0.2)


def test_a_raw_wav_of_only_ascii_bytes_is_not_taken_for_base64():
    wav = encoded("wav", "pcm_s16le", 1, 0x2000, np.zeros(0x2000))
    assert wav.isascii()
    assert len(read(wav, bytes)) == 16000


@pytest.mark.parametrize("name", ["two-tracks.mkv", "first-track-silent.mp4"])
def test_one_of_several_sound_tracks_must_be_chosen(name):
    def track(number=None):
        request = {"audio": np.array([[(FILES / name).read_bytes()]], object)}
        return read_clip(
            request | ({"audio_track": np.array([[number]])} if number else {}), 0, LIMIT
        )

    with pytest.raises(RequestError, match="2 sound tracks: choose one with audio_track"):
        track()
    with pytest.raises(RequestError, match="last track is 2"):
        track(3)
    assert track(2).std() > 0.03
    assert not np.array_equal(track(1), track(2))


@pytest.mark.parametrize("codec", ["mp2", "pcm_s16le"])
def test_a_gap_in_an_avi_file_is_an_error(codec):
    data = bytearray(encoded("avi", codec))
    middle, eighth = len(data) // 2, len(data) // 8
    data[middle : middle + eighth] = np.random.default_rng(0).bytes(eighth)
    with pytest.raises(RequestError, match=r"damaged, and [12]\.\d s are lost"):
        seconds_of(bytes(data))


def test_bytes_that_the_demuxer_never_reaches_are_an_error():
    with pytest.raises(RequestError, match=r"stopped at 2\.0 s: the last \d+ bytes"):
        seconds_of(encoded("caf", "pcm_s16le", 2) * 2)


def test_a_pause_in_the_timestamps_stays_on_the_clock():
    data = encoded("webm", "libopus", 4, time_of=lambda time: time + 5 * (time > 2))
    samples = decode_file(data, LIMIT)
    assert len(samples) / 16000 == pytest.approx(9, abs=0.1)
    assert not samples[3 * 16000 : 6 * 16000].any()


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile clip.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nclip.wav\n",
    ],
    ids=["concat", "HLS"],
)
def test_a_playlist_is_refused_though_its_file_exists(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clip.wav").write_bytes(pcm_wav(tone()))
    with pytest.raises(RequestError, match=r"Playlists.* are refused"):
        read(playlist.encode())


def test_a_file_without_sound_is_refused():
    with pytest.raises(RequestError, match="no sound track"):
        read(b"WEBVTT\n\n00:00.000 --> 00:01.000\nHello\n")


def test_a_small_file_that_expands_past_the_limit_is_refused_before_it_is_decoded():
    data = encoded("flac", "flac", 60, 8000, np.zeros(8000))
    with pytest.raises(RequestError, match="over the limit of 30 s"):
        read_audio({"audio": np.array([[data]], object)}, 0, LIMIT)
    assert seconds_of(data, DurationLimit(60, "")) == 60


def test_memory_does_not_grow_with_the_audios_length():
    def peak(seconds):
        request = {
            "audio": np.array([[encoded("flac", "flac", seconds, 8000, np.zeros(8000))]], object)
        }
        tracemalloc.start()
        deque(windows(read_audio(request, 0, DurationLimit(3600, "")).blocks), maxlen=0)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(900) < 1.2 * peak(120)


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
        ({"audio": [base64.b64encode(b"RIFF" + bytes(40))]}, "not a readable"),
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
    parts = list(windows(np.array_split(audio, 7 + 100 * seed)))
    assert np.array_equal(np.concatenate([part.samples for part in parts]), audio)
    assert all(audio[part.offset] == part.samples[0] for part in parts)
    assert all(1 <= part.seconds <= 30 for part in parts)
    assert all(abs(part.samples[-1]) < 0.01 for part in [*parts, parts[0].halves()[0]])


def test_a_quiet_passage_is_raised_and_its_neighbours_are_not():
    hiss = np.random.default_rng(0).normal(0, 1e-3, 3 * 16000)
    loud = np.concatenate([tone(), hiss])
    levelled = Window(0, np.concatenate([loud, tone() / 10, hiss])).levelled().samples
    assert np.array_equal(levelled[:60000], loud[:60000])
    assert levelled[66000:78000].max() == pytest.approx(0.5, abs=0.05)
    even = Window(0, np.concatenate([loud, tone() / 2, hiss]))
    assert even.levelled() is even


def test_hiss_and_hum_are_steady_until_a_faint_sound_joins_them():
    hiss = np.random.default_rng(0).normal(0, 0.01, 25 * 16000)
    for background in (hiss, hiss + 0.5 * np.sin(np.arange(len(hiss)) * 0.02)):
        assert Window(0, background).is_steady
        background[16000:20000] += tone(seconds=0.25) / 25
        assert not Window(0, background).is_steady
