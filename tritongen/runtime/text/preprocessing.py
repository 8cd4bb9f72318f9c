"""The ensemble's first step: text to tokens."""

from itertools import islice
from typing import Any

from .. import settings
from ..inputs import RequestError, Tensors
from ..triton import response_for, tensors_of
from ..vocabulary import Vocabulary
from .prompts import PromptBuilder
from .settings import TextSettings

# This step is given the input only where the ensemble lacks the outputs.
_NO_METRICS = (
    "return_perf_metrics: ask tensorrt_llm_bls, or render with --set ensemble_perf_metrics=true"
)


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        self._prompts = PromptBuilder(Vocabulary.load(folder), settings.load(TextSettings, folder))

    def execute(self, requests: list[Any]) -> list[Any]:
        outcomes: dict[int, Tensors | Exception] = {}
        accepted: dict[int, tuple[Tensors, list[str]]] = {}
        for index, request in enumerate(map(tensors_of, requests)):
            try:
                if "return_perf_metrics" in request and request["return_perf_metrics"].any():
                    raise RequestError(_NO_METRICS)
                accepted[index] = request, self._prompts.texts(request)
            except Exception as error:
                outcomes[index] = error

        # One call for all the requests, which `tokenizers` can spread over its threads.
        ids = iter(self._prompts.tokenize([t for _, texts in accepted.values() for t in texts]))
        for index, (request, texts) in accepted.items():
            rows = list(islice(ids, len(texts)))
            try:
                prompts = [self._prompts.prompt(request, *row) for row in enumerate(rows)]
                outcomes[index] = self._prompts.tensors(prompts, request)
            except Exception as error:
                outcomes[index] = error
        return [response_for(outcomes[index]) for index in range(len(requests))]
