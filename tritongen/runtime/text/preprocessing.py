"""The ensemble's first step: text to tokens, and the refusal of what would harm the engine."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from .. import settings
from ..chat.prompt import ChatPrompt
from ..guides.checker import GuideChecker
from ..guides.guide import GUIDE, Guide, guide_of
from ..guides.simple import is_simple
from ..inputs import RequestError, Tensors, scalar, strings
from ..triton import Reply, tensors_of
from ..vocabulary import Vocabulary
from .limits import ASK_THE_BLS, check_request, refuse_inputs
from .prompts import PromptBuilder
from .settings import TextSettings
from .sources import PromptSources, Source

# Threads that only wait for a guide to be compiled.
_MOST_WAITING = 256


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        self._settings = text = settings.load(TextSettings, folder)
        vocabulary = Vocabulary.load(folder, text.end_ids)
        self._sources = PromptSources(vocabulary, text, folder)
        self._prompts = PromptBuilder(vocabulary, text)
        self._checker = GuideChecker(folder / "tokenizer.json", text.vocab_size, text.end_ids)
        self._waiting = ThreadPoolExecutor(_MOST_WAITING)

    def execute(self, requests: list[Any]) -> None:
        accepted = []
        for request in requests:
            reply = Reply(request)
            with reply.failing_on_error():
                # Copies, since Triton reuses the memory once `execute` returns.
                given = {name: array.copy() for name, array in tensors_of(request).items()}
                accepted.append((reply, given, self._read(given)))
        ids = iter(self._sources.tokenize([each for *_, sources in accepted for each in sources]))
        for reply, given, sources in accepted:
            with reply.failing_on_error():
                tensors, guides = self._prepare(given, list(islice(ids, len(sources))))
                if all(map(self._checker.is_known, guides)):
                    self._send(reply, tensors, guides)
                else:
                    self._waiting.submit(self._send, reply, tensors, guides)

    def finalize(self) -> None:
        self._checker.close()
        self._waiting.shutdown()

    def _send(self, reply: Reply, tensors: Tensors, guides: set[Guide]) -> None:
        with reply.failing_on_error():
            for guide in guides:
                self._checker.compile(guide, GUIDE)
            reply.send(tensors, ends_part=True)

    def _read(self, request: Tensors) -> list[Source]:
        check_request(request, self._settings)
        self._check_steps(request)
        sources = self._sources.read(request)
        for tools in (source.tools for source in sources if isinstance(source, ChatPrompt)):
            if tools.strict or (tools.schemas and not tools.parallel):
                raise RequestError(f"the ensemble cannot force or check calls: {ASK_THE_BLS}")
        return sources

    def _prepare(self, request: Tensors, ids: list[list[int]]) -> tuple[Tensors, set[Guide]]:
        prompts = self._prompts.prompts(request, ids)
        tensors, guides = self._prompts.tensors(prompts, request), set()
        for row in range(len(prompts)):
            if guide := guide_of(request, row):
                if not is_simple(guide) or any(strings(request, "stop_words", row)):
                    raise RequestError(
                        f"a reply can break this {guide.kind}, and the ensemble cannot validate "
                        f"it: {ASK_THE_BLS}"
                    )
                guides.add(guide)
        # Postprocessing tells streams apart by the times among these metrics.
        if any(
            request[name].any() for name in ("stream", "return_perf_metrics") if name in request
        ):
            tensors["return_perf_metrics"] = np.ones((len(prompts), 1), np.bool_)
        return tensors, guides

    def _check_steps(self, request: Tensors) -> None:
        """What three steps cannot do, though the BLS model can."""
        refuse_inputs(request, self._settings.refused_by_steps)
        # The backend would let the first row decide for all.
        if "stream" in request and len(set(request["stream"].flat)) > 1:
            raise RequestError("stream must be the same for every prompt of a batch")
        rows, most = range(len(request["max_tokens"])), self._settings.sequences_at_once
        if scalar(request, "beam_width", 0, 1) == 1:
            count = sum(scalar(request, "num_return_sequences", row, 1) for row in rows)
        else:
            count = len(rows)
        if count > most:
            raise RequestError(
                f"the ensemble runs at most {most} sequences for one request, half the engine's "
                f"batch, not {count}: {ASK_THE_BLS}"
            )
