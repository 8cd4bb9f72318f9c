"""The ensemble's last step: tokens to text. It sees each streamed chunk alone."""

from typing import Any

import numpy as np

from .. import settings
from ..inputs import Tensors, beams_of
from ..triton import answer_each
from ..vocabulary import Vocabulary
from .settings import TextSettings


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        text = settings.load(TextSettings, folder)
        self._vocabulary = Vocabulary.load(folder, hidden=text.end_ids)
        self._start = (text.decoder_start_ids or text.prefix_ids)[:1]
        # Where nothing streams, an encoder-decoder's tokens are known to be a text of their own.
        self._always_opens = bool(text.decoder_start_ids) and not text.decoupled

    def execute(self, requests: list[Any]) -> list[Any]:
        return answer_each(requests, self._decode)

    def _decode(self, response: Tensors) -> Tensors:
        texts = [
            self._vocabulary.decode(ids, self._always_opens or ids[:1] == self._start).encode()
            for ids in beams_of(response)
        ]
        # No batch dimension: NVIDIA's clients index the beams directly.
        return {"text_output": np.array(texts, np.object_)}
