"""--cases and --audio."""

import json
import textwrap
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from tests.smoke import proxies
from tests.smoke.fault_server import failures
from tritongen.errors import InputError
from tritongen.formats.cases import read_cases
from tritongen.smoke import clips

DOOR = Path(clips.__file__).with_name("door.flac")
PARIS = "- prompt: The capital of France is\n"


@pytest.fixture
def cases(tmp_path):
    def write(text):
        path = tmp_path / "cases.yaml"
        path.write_text(f"version: 1\ncases:\n{textwrap.dedent(text)}")
        return path

    return write


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_cases_that_meet_their_expectations_pass(fault_server, cases, protocol):
    path = cases(r"""
        - prompt: The capital of France is
          request: {max_tokens: 2, stream: yes, temperature: 1}
          expect: {equals: Paris., contains: Paris, not_contains: [Rome, no], matches: '\bP\w+'}
        - prompt: 1, 2, 3,
          request: {stop_words: ["6", 007]}
          expect: {equals: "4, 5,"}
        - {prompt: "What is machine learning?", expect: {equals: ""}}
    """)
    records = fault_server.smoke("tensorrt_llm_bls", cases=path, only=["cases"], protocol=protocol)
    assert records["cases"]["message"] == "all 3 cases meet their expectations"


@pytest.mark.parametrize(
    ("rest", "says"),
    [
        ("expect: {contains: [Paris, Rome]}", 'lacks "Rome"'),
        ("expect: {not_contains: Paris}", 'holds "Paris"'),
        ("expect: {equals: Paris}", 'is not "Paris"'),
        ("expect: {matches: ^Rome}", "does not match"),
        ("request: {temprature: 1}", "did you mean temperature?"),
        ("request: {top_k: many}", "top_k is INT32"),
        ("request: {beam_width: 99}", "error under HTTP"),
        ("request: {stop_words: Paris}", "the reply is only whitespace"),
        ("model: another", "no model takes case 1"),
    ],
)
def test_a_case_that_is_not_met_fails_with_the_reason(fault_server, cases, rest, says):
    records = fault_server.smoke(
        "tensorrt_llm_bls", cases=cases(f"{PARIS}  {rest}"), only=["cases"]
    )
    assert says in failures(records)["cases"]


def test_the_users_clips_replace_the_bundled_ones(fault_server, cases, tmp_path):
    stereo = np.stack([np.repeat(clips.read(DOOR), 3)] * 2, axis=1)
    soundfile.write(tmp_path / "my clip.wav", stereo, 48_000, "PCM_24")
    path = cases("""
        - {audio: my clip.wav, request: {language: en}, expect: {transcript: please CLOSE the door}}
        - {name: other, audio: my clip.wav, expect: {transcript: Open a window, max_wer: 0.5}}
    """)
    fault_server.plant(network="float32")
    records = fault_server.smoke("whisper_bls_speech", cases=path, bundled_clips=False)
    assert records["transcript"]["status"] == "skip"
    assert list(failures(records)) == ["cases"]
    assert "1 of 2 cases fail\nother:" in records["cases"]["message"]


def test_a_clip_for_a_server_without_a_speech_model_does_not_pass_in_silence(fault_server):
    assert (
        "--audio"
        in failures(fault_server.smoke("ensemble", audio=[DOOR], only=["blank"]))["generate"]
    )


def test_a_clip_over_30_s_is_sent_to_an_ensemble_that_takes_it(fault_server, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.pad(clips.read(DOOR), (0, 30 * 16_000)), 16_000)
    fault_server.plant(network="float32")
    records = fault_server.smoke("ensemble_speech", audio=[tmp_path / "long.wav"], only=["blank"])
    assert failures(records) == {}
    assert "close the door" in records["generate"]["message"]


@pytest.mark.parametrize(
    ("error", "is_excused"), [("the audio exceeds 3000 frames", True), ("out of memory", False)]
)
def test_a_clip_over_30_s_may_be_refused_for_its_length(fault_server, tmp_path, error, is_excused):
    seen = []

    def refuse_the_last(handler):
        if len(seen) != len(clips.bundled()) + 1:
            return proxies.PASS_ON
        return handler.reply(400, json.dumps({"error": error}).encode())

    soundfile.write(tmp_path / "long.wav", np.resize(clips.read(DOOR), 31 * 16_000), 16_000)
    fault_server.plant(network="float32")
    options = {"audio": [tmp_path / "long.wav"], "only": ["blank"]}
    with proxies.gateway(fault_server.server.http, seen=seen, intercept=refuse_the_last) as url:
        record = fault_server.smoke("ensemble_speech", url=url, **options)["generate"]
    assert record["status"] == ("pass" if is_excused else "fail")
    assert ("long.wav is refused" if is_excused else error) in record["message"]


@pytest.mark.parametrize(
    ("samples", "says"),
    [([], "empty"), ([0, np.nan] * 4000, "NaN"), (np.zeros(301 * 8000), "limit of 300 s")],
)
def test_unusable_audio_is_refused(tmp_path, samples, says):
    soundfile.write(tmp_path / "a.wav", samples, 8000, "FLOAT")
    with pytest.raises(InputError, match=says):
        clips.read(tmp_path / "a.wav")


def test_the_bundled_clips_stay_under_1_mb():
    assert 0 < sum(path.stat().st_size for path in DOOR.parent.glob("*.flac")) < 10**6


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_and_yaml_from_a_windows_editor_read_the_same(tmp_path, cases, encoding):
    case = {
        "prompt": "Grüße",
        "request": {"max_tokens": 5, "top_p": 0.5},
        "expect": {"contains": 7},
    }
    text = json.dumps({"version": 1, "cases": [case]}, indent="\t", ensure_ascii=False)
    (tmp_path / "c.json").write_text(text, encoding, newline="\r\n")
    yaml = cases("- prompt: Grüße\n  request: {max_tokens: 5, top_p: 0.5}\n  expect: {contains: 7}")
    assert read_cases(tmp_path / "c.json") == read_cases(yaml)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "must be a mapping"),
        ("cases: []", "version is missing"),
        ("version: 2\ncases: []", "format version '2' is unknown"),
        ("version: 1\ncase: []", "did you mean cases?"),
        ("version: 1\ncases: []", "cases: is empty"),
        ("version: 1\ncases: [hello]", "item 1 must be a mapping"),
        ("version: 1\ncases: [{name: a}]", "either a prompt or audio"),
        ("version: 1\ncases: [{prompt: {a: b}}]", "put the value in quotes"),
        ("version: 1\ncases: [{prompt: a, expect: {contain: b}}]", "did you mean contains?"),
        ("version: 1\ncases: [{prompt: a, expect: {contains: }}]", "contains: is empty"),
        ("version: 1\ncases: [{prompt: a, expect: {equals: []}}]", "equals: is empty"),
        ("version: 1\ncases: [{audio: a, expect: {transcript: a, max_wer: x}}]", "max_wer must"),
        ('version: 1\ncases: [{audio: "a\\0"}]', "audio: holds a NUL"),
        ("version: 1\ncases: [{audio: ~nosuchuser/a.wav}]", "no user's home"),
        ("version: 1\ncases: [{prompt: a, expect: {matches: (}}]", "no regular expression"),
        ("version: 1\ncases: [{prompt: a, expect: {transcript: b}}]", "go with audio"),
        ("version: 1\ncases: [{prompt: a, request: {max_tokens: 0}}]", "1 or more"),
        ("version: 1\ncases: [{prompt: a, request: {text_input: b}}]", "comes from prompt"),
        ("version: 1\ncases: [{audio: missing.wav}]", "missing.wav"),
        (f"version: 1\ncases: [{'a,' * 1001}]", "limit of 1,000"),
    ],
    ids=lambda value: value[:40],
)
def test_a_faulty_case_file_is_refused_with_the_cause(smoke, tmp_path, text, says):
    (tmp_path / "c.yaml").write_text(text)
    result = smoke("--launch", tmp_path, "--cases", tmp_path / "c.yaml")
    assert result.exit_code == 2
    assert says in result.stderr


def test_merge_keys_work_and_null_means_no_value(cases):
    first, second = read_cases(
        cases("""
            - &base {prompt: a, model: null, request: ~, expect: {contains: null}}
            - {<<: *base, prompt: b}
        """)
    )
    assert second == first.model_copy(update={"prompt": "b"})
    assert (first.model, first.request, first.expect.contains) == ((), {}, ("null",))


def test_a_pattern_that_backtracks_without_end_fails_its_case(fault_server, cases):
    path = cases(r"""
        - {prompt: The history of bread begins, expect: {matches: '^(.|.|..)+\1\d$'}}
    """)
    records = fault_server.smoke("ensemble", cases=path, only=["cases"])
    assert "backtracks" in failures(records)["cases"]


def test_a_case_file_of_the_first_release_passes(fault_server):
    path = Path(__file__).with_name("released") / "cases.yaml"
    record = fault_server.smoke("tensorrt_llm_bls", cases=path, only=["cases"])["cases"]
    assert record["message"] == "all 3 cases meet their expectations"


@pytest.mark.parametrize(("suffix", "codec"), [("m4a", "aac"), ("webm", "libopus")])
def test_a_clip_from_a_phone_or_a_browser_is_read(tmp_path, suffix, codec):
    with av.open(DOOR) as source, av.open(tmp_path / f"a.{suffix}", "w") as target:
        stream = target.add_stream(codec, rate=48_000)
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    assert len(clips.read(tmp_path / f"a.{suffix}")) == pytest.approx(
        len(clips.read(DOOR)), rel=0.05
    )
