"""Segments as SubRip and WebVTT files."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

Segments = Sequence[Mapping[str, Any]]


def srt(segments: Segments) -> str:
    # SubRip has no escapes, and parsers take a line with an arrow for a cue's times.
    return "".join(
        f"{number}\n{_times(segment, ',')}\n{_line(segment).replace('-->', '→')}\n\n"
        for number, segment in enumerate(segments, 1)
    )


def vtt(segments: Segments) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_times(segment, '.')}\n{html.escape(_line(segment), quote=False)}\n\n"
        for segment in segments
    )


def _line(segment: Mapping[str, Any]) -> str:
    """A blank line would end the cue."""
    return " ".join(segment["text"].split())


def _times(segment: Mapping[str, Any], decimal_mark: str) -> str:
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
        whole, fraction = divmod(milliseconds, 1000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{decimal_mark}{fraction:03}"

    return f"{clock(segment['start'])} --> {clock(segment['end'])}"
