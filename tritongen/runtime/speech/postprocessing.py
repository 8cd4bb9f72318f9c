"""The ensemble's last step: tokens to a transcript."""

from typing import Any

from .. import settings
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

    def execute(self, requests: list[Any]) -> list[Any]:
        return answer_each(requests, self._decode)

    def _decode(self, response: Tensors) -> Tensors:
        tokens = beams_of(response)[0]
        # After a decoupled engine, no step can be told the budget.
        budget = scalar(response, "request_output_len", 0)
        cut_short = None if budget is None else len(tokens) >= budget
        return text_tensors(self._vocabulary, self._control.text_of(tokens), cut_short)
