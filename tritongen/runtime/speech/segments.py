"""Whisper's timestamp tokens, as segments on the clock of the whole audio."""

from dataclasses import dataclass, replace

from .control import ControlTokens
from .windows import Window


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    tokens: list[int]


def segments_of(tokens: list[int], window: Window, control: ControlTokens) -> list[Segment]:
    """All the text, in order and within the window, whatever the timestamps say.

    Nothing makes the model keep the rules of timestamps. One that runs backwards is ignored, and
    text after the last usable one runs to the window's end.
    """
    spans: list[Segment] = []
    start, text = 0.0, []
    for token in tokens:
        time = control.seconds(token)
        if token < control.end:
            text.append(token)
        elif time is not None and start < time < window.seconds - 0.01:
            if text:
                spans.append(Segment(start, time, text))
            start, text = time, []
    if text:
        spans.append(Segment(start, window.seconds, text))
    return [_placed(span, window) for span in spans]


def first_tokens(segments: list[Segment], count: int) -> list[Segment]:
    kept = []
    for segment in segments:
        if count > 0:
            kept.append(replace(segment, tokens=segment.tokens[:count]))
        count -= len(segment.tokens)
    return kept


def _placed(span: Segment, window: Window) -> Segment:
    # The model counts a pause into the segment after it, and the prompt puts the first at 0.
    start, end = window.without_pauses(span.start, span.end)
    return Segment(window.start + start, window.start + end, span.tokens)
