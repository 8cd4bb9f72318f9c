"""A finished transcript, as the outputs of the speech models."""

import json
import re
import zlib
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from ..hooks import Hooks
from ..inputs import Array, Tensors
from ..vocabulary import Vocabulary
from .prompts import DecoderPrompt
from .segments import Segment

# A word with the space before it. In scripts without spaces, such as Thai, a character.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)")
# OpenAI's `seek` counts frames of the spectrogram.
_FRAMES_PER_SECOND = 100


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


def transcript_tensors(
    transcript: Transcript, prompt: DecoderPrompt, vocabulary: Vocabulary, hooks: Hooks
) -> Tensors:
    """The segments hold only what `postprocess` returned for the whole transcript."""
    heard = vocabulary.decode(transcript.tokens).strip()
    text = hooks.postprocess(heard)
    segments = transcript.segments if prompt.timestamps else []
    texts = [vocabulary.decode(segment.tokens) for segment in segments]
    tokens = [segment.tokens for segment in segments]
    if segments and text != heard:
        texts = redistribute(text, texts)
        tokens = list(map(vocabulary.encode, texts))
    entries = [
        {"start": round(segment.start, 3), "end": round(segment.end, 3), "text": said.strip()}
        | (_details(segment, said, ids, prompt.temperature) if prompt.segment_details else {})
        for segment, said, ids in zip(segments, texts, tokens, strict=True)
        if said.strip()
    ]
    listed = string_tensor(json.dumps(entries, ensure_ascii=False))
    return text_tensors(text, transcript.incomplete) | {"segments": listed}


def text_tensors(text: str, incomplete: bool | None) -> Tensors:
    tensors = dict.fromkeys(("TRANSCRIPTS", "text_output"), string_tensor(text))
    if incomplete is not None:
        tensors["finish_reason"] = string_tensor("length" if incomplete else "stop")
    return tensors


def redistribute(text: str, originals: list[str]) -> list[str]:
    """Cuts an edited `text` into one part for each of the texts that it was made from.

    Words that were kept stay in their part, and the others are spread evenly between those.
    """
    old, new = [_WORD.findall(original) for original in originals], _WORD.findall(text)
    before = [word.strip().casefold() for words in old for word in words]
    matcher = SequenceMatcher(None, before, [word.strip().casefold() for word in new])
    anchors = [(0, 0)]
    for start, new_start, size in matcher.get_matching_blocks():
        anchors += [(start, new_start), (start + size, new_start + size)]
    ends = np.cumsum([len(words) for words in old])[:-1]
    cuts = np.interp(ends, *np.transpose(anchors)).round().astype(int)
    return ["".join(new[start:end]) for start, end in pairwise([0, *cuts, len(new)])]


def compression_ratio(text: str) -> float:
    return len(text.encode()) / len(zlib.compress(text.encode()))


def _details(segment: Segment, text: str, tokens: list[int], temperature: float) -> dict[str, Any]:
    """The further fields of a segment in OpenAI's `verbose_json`."""
    return {
        "seek": round(segment.window_start * _FRAMES_PER_SECOND),
        "tokens": tokens,
        "temperature": round(temperature, 6),
        "avg_logprob": fmean(segment.log_probs),
        "compression_ratio": compression_ratio(text),
        "no_speech_prob": segment.no_speech_prob,
    }


def string_tensor(text: str) -> Array:
    return np.array([text.encode()], np.object_)
