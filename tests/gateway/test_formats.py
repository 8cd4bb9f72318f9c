"""Names, subtitles and errors, for what real models and servers do not produce on demand."""

import json
from types import SimpleNamespace

import pysubs2
import pytest

from tritongen.runtime.gateway import subtitles
from tritongen.runtime.gateway.catalog import by_name
from tritongen.runtime.gateway.errors import ApiError, from_triton
from tritongen.runtime.gateway.transcriptions import formatted


def test_namesakes_are_replicas_only_if_they_are_known_to_be_one_model():
    def names(*hf_models):
        return list(
            by_name(
                [
                    SimpleNamespace(
                        name="a", model="bls", hf_model=m, connection=SimpleNamespace(address=i)
                    )
                    for i, m in enumerate(hf_models)
                ]
            )
        )

    assert names("") == names("x/a", "x/a") == ["a"]
    assert names("", "") == names("x/a", "y/a") == ["a@0/bls", "a@1/bls"]


@pytest.mark.parametrize("write", [subtitles.srt, subtitles.vtt])
def test_what_is_said_cannot_break_a_cue(write):
    segments = [
        {"start": 59.9996, "end": 3723.5, "text": " 你好\n\na --> b "},
        {"start": 14_000, "end": 14_400, "text": "42"},
    ]
    first, second = pysubs2.SSAFile.from_string(write(segments))
    assert (first.start, first.end, first.text[:4]) == (60_000, 3_723_500, "你好 a")
    assert (second.end, second.text) == (14_400_000, "42")


def test_webvtt_text_is_not_markup():
    assert "a &lt;b&gt; &amp; c" in subtitles.vtt([{"start": 0, "end": 1, "text": "a <b> & c"}])


def test_an_incomplete_transcript_says_so_in_every_format():
    outputs = {"text_output": b" la la", "finish_reason": b"length", "segments": b"[]"}
    outputs |= {"detected_language": b"en", "duration": 1.0}
    for kind in ("json", "verbose_json"):
        assert json.loads(formatted(outputs, "transcribe", kind).body)["finish_reason"] == "length"
    for kind in ("text", "srt", "vtt"):
        with pytest.raises(ApiError, match="cut short"):
            formatted(outputs, "transcribe", kind)


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("Prompt length (9) exceeds maximum input length (8).", 400),
        ("audio is not a readable WAV, FLAC, OGG or MP3 file: no header", 400),
        ("Maximum queue size of 4 has been reached", 429),
        ("Stub process 'tensorrt_llm_0_0' is not healthy.", 503),
        ("CUDA runtime error", 500),
        ("audio needs a package [internal_error]", 500),
    ],
)
def test_an_error_without_a_code_is_known_by_its_text(message, status):
    assert from_triton(message).status == status
