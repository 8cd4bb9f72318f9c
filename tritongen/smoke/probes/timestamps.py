"""Whether segments hold the words, in order, at the times at which they are said."""

import json
from dataclasses import dataclass

from tritongen.smoke.analysis import transcripts
from tritongen.smoke.clips import SAMPLE_RATE, Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import speech
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed

# When each of the short clips starts. The last lies past Whisper's first window.
_STARTS = (0.0, 6.0, 31.0)
_SLACK_SECONDS = 1.5
_CAUSE = (
    "Look at how timestamp tokens become seconds: each is 0.02 s, counted from the start of its "
    "own window, whose offset has to be added."
)


@dataclass(frozen=True)
class _TimedText:
    start: float
    end: float
    text: str


def timestamps(session: Session) -> ProbeVerdict:
    """Fails on segments that are malformed, overlap, lose words, or are over 1.5 s away from their
    words."""
    parts = list(zip(_STARTS, session.clips, strict=False))
    answer = session.try_ask(_spaced(parts), timestamps=True)
    if answer.refused_as_too_long:
        parts.pop()
        answer = session.try_ask(_spaced(parts), timestamps=True)
    try:
        segments = [
            _TimedText(float(each["start"]), float(each["end"]), each["text"] + "")
            for each in json.loads(answer.required().exchange.value("segments"))
        ]
    except (KeyError, RecursionError, TypeError, ValueError):
        return failed("segments is no list of start, end and text", _CAUSE, answer.exchange)
    if problem := _malformed(answer, segments) or _mistimed(parts, segments):
        return failed(problem, _CAUSE, answer.exchange)
    return passed(f"{len(segments)} segments over {answer.clip.seconds:.0f} s are on time")


def _spaced(parts: list[tuple[float, Clip]]) -> Clip:
    import numpy as np

    samples = np.zeros(int(parts[-1][0] * SAMPLE_RATE) + len(parts[-1][1].samples), "float32")
    for start, clip in parts:
        samples[int(start * SAMPLE_RATE) :][: len(clip.samples)] = clip.samples
    return Clip("the short clips, with pauses", samples, " ".join(c.transcript for _, c in parts))


def _malformed(answer: Answer, segments: list[_TimedText]) -> str | None:
    seconds, clock = answer.clip.seconds, 0.0
    for each in segments:
        if not clock <= each.start <= each.end <= seconds + _SLACK_SECONDS:
            span = f"{quoted(each.text)} runs from {each.start:g} to {each.end:g} s"
            return f"{span}, after a segment that ends at {clock:g}, in {seconds:.1f} s of audio"
        clock = each.end
    joined = " ".join(each.text for each in segments)
    if transcripts.error_rate(answer.text, joined):
        return f"the segments hold {quoted(joined)}, and the transcript {quoted(answer.text)}"
    if speech.is_wrong(answer):
        return f"with timestamps, the word error rate is {speech.error_rate(answer):.0%}"
    duration = answer.exchange.value("duration")
    if isinstance(duration, int | float) and not abs(duration - seconds) < _SLACK_SECONDS:
        return f"duration is {duration:g} s, for {seconds:.1f} s of audio"
    return None


def _mistimed(parts: list[tuple[float, Clip]], segments: list[_TimedText]) -> str | None:
    """A segment may take in the pauses around its words."""
    # Words are taken to be evenly spread over their clip.
    spoken = [
        (word, start + clip.seconds * (number + 0.5) / len(words))
        for start, clip in parts
        for words in [transcripts.normalised(clip.transcript)]
        for number, word in enumerate(words)
    ]
    every = [word for word, _ in spoken]
    times = {word: time for word, time in spoken if every.count(word) == 1}
    for each in segments:
        held = transcripts.normalised(each.text)
        for word in (word for word in held if word in times):
            if not each.start - _SLACK_SECONDS <= times[word] <= each.end + _SLACK_SECONDS:
                span = f"{each.start:g} to {each.end:g} s"
                return f"{word!r} is said at {times[word]:.0f} s, but its segment runs from {span}"
    return None
