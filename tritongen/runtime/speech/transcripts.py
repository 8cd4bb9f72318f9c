"""The outputs of both speech entry points."""

import json
from dataclasses import dataclass

import numpy as np

from ..inputs import Array, Tensors
from ..vocabulary import Vocabulary
from .segments import Segment


@dataclass(frozen=True)
class Transcript:
    segments: list[Segment]
    incomplete: bool = False
    """It was cut short, or holds a repetition loop."""

    @property
    def tokens(self) -> list[int]:
        return [token for segment in self.segments for token in segment.tokens]

    def __add__(self, later: "Transcript") -> "Transcript":
        return Transcript(self.segments + later.segments, self.incomplete or later.incomplete)


def text_tensors(vocabulary: Vocabulary, tokens: list[int], incomplete: bool | None) -> Tensors:
    text = string_tensor(vocabulary.decode(tokens).strip())
    tensors = {"TRANSCRIPTS": text, "text_output": text}
    if incomplete is not None:
        tensors["finish_reason"] = string_tensor("length" if incomplete else "stop")
    return tensors


def segments_json(vocabulary: Vocabulary, segments: list[Segment]) -> str:
    entries = [
        {"start": round(segment.start, 3), "end": round(segment.end, 3), "text": text}
        for segment in segments
        if (text := vocabulary.decode(segment.tokens).strip())
    ]
    return json.dumps(entries, ensure_ascii=False)


def string_tensor(text: str) -> Array:
    return np.array([text.encode()], np.object_)
