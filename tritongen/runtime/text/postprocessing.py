"""The ensemble's last step: tokens to text.

Each response of the engine arrives as a request of its own. A stream's responses share the time at
which it arrived in the engine, and only its last has the time of the last token.
"""

from collections import OrderedDict
from typing import Any

import numpy as np

from .. import settings
from ..chat.formats import THOUGHTS
from ..chat.messages import Dialect
from ..inputs import Tensors, beams_of, scalar
from ..triton import answer_each
from ..vocabulary import Vocabulary
from .chat_stream import marker_tokens
from .settings import TextSettings
from .stop_words import StopWords
from .stream import TextStream

# A stream that was cancelled or failed has no last response, so the longest silent is forgotten.
_MOST_STREAMS = 2**14
_NO_STOPS = StopWords((), {})


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        text = settings.load(TextSettings, folder)
        self._vocabulary = Vocabulary.load(folder, text.end_ids, text.skips_special_tokens)
        # Nothing here knows the request's tools, so calls and thoughts stay as they were written.
        dialect = Dialect(**text.dialect)
        names = (*dialect.form.markers, *THOUGHTS.get(dialect.reasoning_format, ()))
        markers = marker_tokens(self._vocabulary, names)
        self._vocabulary.pieces.update({t: m for t, m in markers.items() if t not in text.end_ids})
        self._start = text.prefix_ids[:1]
        self._has_encoder = bool(text.decoder_start_ids)
        self._streams: OrderedDict[tuple[int, int], TextStream] = OrderedDict()

    def execute(self, requests: list[Any]) -> list[Any]:
        return answer_each(requests, self._decode)

    def _decode(self, response: Tensors) -> Tensors:
        beams = beams_of(response)
        if "arrival_time_ns" in response and len(beams) == 1:
            texts = [self._continue(response, beams[0])]
        elif scalar(response, "last_token_time_ns", 0) == 0:
            # Each response repeats every beam from its start, and only the last one holds.
            texts = [""] * len(beams)
        else:
            texts = [self._vocabulary.decode(ids, self._opens_text(ids)) for ids in beams]
        # No batch dimension: NVIDIA's clients index the beams directly.
        return {"text_output": np.array([text.encode() for text in texts], np.object_)}

    def _continue(self, response: Tensors, ids: list[int]) -> str:
        key = (response["arrival_time_ns"].item(), scalar(response, "sequence_index", 0, 0))
        stream = self._streams.pop(key, None) or TextStream(
            self._vocabulary, _NO_STOPS, self._opens_text(ids)
        )
        text = stream.feed(ids)
        if response["last_token_time_ns"].item():
            return text + stream.finish()
        self._streams[key] = stream
        if len(self._streams) > _MOST_STREAMS:
            self._streams.popitem(last=False)
        return text

    def _opens_text(self, ids: list[int]) -> bool:
        """Whether the tokens are a text of their own, and do not continue the prompt."""
        return self._has_encoder or ids[:1] == self._start != []
