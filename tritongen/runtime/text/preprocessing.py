"""The ensemble's first step: text to tokens, and the refusal of what would harm the engine."""

from typing import Any

from .. import settings
from ..inputs import RequestError, Tensors, scalar
from ..triton import answer_each
from ..vocabulary import Vocabulary
from .limits import check_request
from .prompts import PromptBuilder
from .settings import TextSettings
from .sources import PromptSources

# Options for outputs that the ensemble lacks. This step is given only those that it must refuse.
_ELSEWHERE = {
    "return_perf_metrics": "ask tensorrt_llm_bls, or render with --set ensemble_perf_metrics=true",
    "return_token_log_probs": "ask tensorrt_llm_bls",
}


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        self._settings = settings.load(TextSettings, folder)
        vocabulary = Vocabulary.load(folder, hidden=self._settings.end_ids)
        self._sources = PromptSources(vocabulary, self._settings, folder)
        self._prompts = PromptBuilder(vocabulary, self._settings)

    def execute(self, requests: list[Any]) -> list[Any]:
        return answer_each(requests, self._prepare)

    def _prepare(self, request: Tensors) -> Tensors:
        self._check(request)
        return self._tensors(request, self._sources.tokenize(self._sources.read(request)))

    def _check(self, request: Tensors) -> None:
        for name, advice in _ELSEWHERE.items():
            if name in request and request[name].any():
                raise RequestError(f"{name}: {advice}")
        # The backend would let the first row decide for all.
        if "stream" in request and len(set(request["stream"].flat)) > 1:
            raise RequestError("stream must be the same for every prompt of a batch")
        check_request(request, self._settings)

    def _tensors(self, request: Tensors, rows: list[list[int]]) -> Tensors:
        prompts = self._prompts.prompts(request, rows)
        for row, prompt in enumerate(prompts):
            if scalar(request, "stream", row):
                self._prompts.check_stream(prompt, scalar(request, "max_tokens", row))
        return self._prompts.tensors(prompts, request)
