"""For clients that call the engine themselves: its tokens to a transcript."""

from typing import Any

from .. import settings
from ..hooks import Hooks
from ..inputs import Tensors, beams_of, scalar
from ..triton import answer_each
from ..vocabulary import Vocabulary
from .control import ControlTokens
from .transcripts import text_tensors


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        self._vocabulary = Vocabulary.load(folder)
        self._control = ControlTokens(self._vocabulary)
        self._hooks = Hooks(folder)

    def execute(self, requests: list[Any]) -> list[Any]:
        return answer_each(requests, self._decode)

    def _decode(self, response: Tensors) -> Tensors:
        tokens = beams_of(response)[0]
        budget = scalar(response, "request_output_len", 0)
        cut_short = None if budget is None else len(tokens) >= budget
        text = self._vocabulary.decode(self._control.text_of(tokens)).strip()
        return text_tensors(self._hooks.postprocess(text), cut_short)
