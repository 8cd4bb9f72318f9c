"""The ensemble's first step: one clip of up to 30 s to features and a decoder prompt."""

from typing import Any

import numpy as np

from .. import settings
from ..inputs import RequestError, Tensors, batch_size
from ..triton import answer_each
from ..vocabulary import Vocabulary
from .audio import DurationLimit, decoder, read_blocks
from .features import WINDOW_SECONDS
from .prompts import DecoderPrompts
from .settings import SpeechSettings


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        speech = settings.load(SpeechSettings, folder)
        self._prompts = DecoderPrompts(Vocabulary.load(folder), speech)
        self._limit = DurationLimit(WINDOW_SECONDS, f"send it to {speech.long_audio_model}")
        decoder()  # Its import is slow, and the first request should not wait for it.

    def execute(self, requests: list[Any]) -> list[Any]:
        return answer_each(requests, self._prepare)

    def _prepare(self, request: Tensors) -> Tensors:
        if batch_size(request) > 1:
            raise RequestError(f"the ensemble takes no batch of clips: {self._limit.advice}")
        prompt = self._prompts.prompt(request, 0)
        samples = np.concatenate(list(read_blocks(request, 0, self._limit)))
        return self._prompts.tensors(self._prompts.encoder_input(samples), prompt)
