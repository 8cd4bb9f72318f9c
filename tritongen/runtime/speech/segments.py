"""Whisper's timestamp tokens, as segments on the clock of the whole audio."""

from dataclasses import dataclass, field, replace

from .control import ControlTokens
from .windows import Window


@dataclass(frozen=True)
class Generation:
    """The engine's answer to one request."""

    tokens: list[int]
    log_probs: list[float] = field(default_factory=list)
    """Of each token, if they were asked for."""


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    tokens: list[int]
    log_probs: list[float]
    window_start: float
    no_speech_prob: float | None
    """Of its window, if log-probs were asked for."""


def segments_of(
    generation: Generation, window: Window, control: ControlTokens, no_speech_prob: float | None
) -> list[Segment]:
    """All the text, in order and within the window, whatever the timestamps say.

    Nothing makes the model keep the rules of timestamps. One that runs backwards is ignored, and
    text after the last usable one runs to the window's end.
    """
    tokens, log_probs = generation.tokens, generation.log_probs

    def segment(start: float, end: float, text: list[int]) -> Segment:
        # The model counts a pause into the segment after it, and the prompt puts the first at 0.
        start, end = window.without_pauses(start, end)
        return Segment(
            window.start + start,
            window.start + end,
            [tokens[index] for index in text],
            [log_probs[index] for index in text if log_probs],
            window.start,
            no_speech_prob,
        )

    segments = []
    start, text = 0.0, []
    for index, token in enumerate(tokens):
        time = control.seconds(token)
        if token < control.end:
            text.append(index)
        elif time is not None and start < time < window.seconds - 0.01:
            if text:
                segments.append(segment(start, time, text))
            start, text = time, []
    if text:
        segments.append(segment(start, window.seconds, text))
    return segments


def first_tokens(segments: list[Segment], count: int) -> list[Segment]:
    kept = []
    for segment in segments:
        if count > 0:
            tokens, log_probs = segment.tokens[:count], segment.log_probs[:count]
            kept.append(replace(segment, tokens=tokens, log_probs=log_probs))
        count -= len(segment.tokens)
    return kept
