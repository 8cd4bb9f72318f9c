"""For clients that call the engine themselves: up to 30 s of audio to the engine's inputs."""

from typing import Any

import numpy as np

from .. import settings
from ..hooks import Hooks
from ..inputs import RequestError, Tensors, batch_size
from ..triton import answer_each
from ..vocabulary import Vocabulary
from .audio import DurationLimit, read_audio
from .features import WINDOW_SECONDS
from .prompts import DecoderPrompts
from .settings import SpeechSettings

_LIMIT = DurationLimit(WINDOW_SECONDS, "send it to the ensemble or the BLS model")


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        speech = settings.load(SpeechSettings, folder)
        self._prompts = DecoderPrompts(Vocabulary.load(folder), speech, Hooks(folder))

    def execute(self, requests: list[Any]) -> list[Any]:
        return answer_each(requests, self._prepare)

    def _prepare(self, request: Tensors) -> Tensors:
        if batch_size(request) > 1:
            raise RequestError(f"preprocessing takes no batch of clips: {_LIMIT.advice}")
        prompt = self._prompts.prompt(request, 0)
        samples = np.concatenate(list(read_audio(request, 0, _LIMIT).blocks))
        return self._prompts.tensors(self._prompts.encoder_input(samples), prompt)
