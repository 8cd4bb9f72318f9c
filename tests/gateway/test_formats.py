"""Subtitles and incomplete transcripts, for what real models do not produce on demand."""

import json

import pysubs2
import pytest

from tritongen.runtime.gateway import subtitles
from tritongen.runtime.gateway.errors import ApiError
from tritongen.runtime.gateway.transcriptions import formatted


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
