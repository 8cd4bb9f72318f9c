"""`whisper_bls`: audio of any length, as windows that the engine transcribes side by side."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import chain
from typing import Any

from .. import settings
from ..bls.orchestration import Exchange, Orchestrator
from ..bls.settings import EngineLink
from ..inputs import Array, Tensors, batch_size, column
from ..vocabulary import Vocabulary
from .audio import Limit, read_clip
from .features import SAMPLE_RATE
from .prompts import Prompt, Prompter
from .settings import SpeechSettings
from .transcripts import transcript_tensors
from .windows import halves, is_silent, windows

LIMIT = Limit(30 * 60, "split it into shorter files")
_MOST_WINDOWS_AT_ONCE = 8
# Speech this short that fills the engine's token limit is a loop, which cutting would not end.
_SHORTEST_TO_HALVE = 2 * SAMPLE_RATE


@dataclass(frozen=True)
class Heard:
    tokens: list[int]
    cut_short: bool


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        speech = settings.load(SpeechSettings, folder)
        self._vocabulary = Vocabulary.load(folder)
        self._prompter = Prompter(self._vocabulary, speech)
        self._at_once = min(speech.max_batch_size, _MOST_WINDOWS_AT_ONCE)
        self._orchestrator = Orchestrator(settings.load(EngineLink, folder), self._answer)

    def execute(self, requests: list[Any]) -> None:
        self._orchestrator.execute(requests)

    def finalize(self) -> None:
        self._orchestrator.close()

    def _answer(self, exchange: Exchange, request: Tensors) -> None:
        rows = range(batch_size(request))
        clips = [(read_clip(request, r, LIMIT), self._prompter.prompt(request, r)) for r in rows]
        heard = [self._transcribe(exchange, samples, prompt) for samples, prompt in clips]
        tensors = transcript_tensors(
            self._vocabulary, [h.tokens for h in heard], [h.cut_short for h in heard]
        )
        exchange.reply.send(tensors, ends_part=True)

    def _transcribe(self, exchange: Exchange, samples: Array, prompt: Prompt) -> Heard:
        parts = [window for window in windows(samples) if not is_silent(window)]
        # One window detects its language as it goes. Several must agree on one.
        if len(parts) > 1 and self._prompter.detects_language(prompt):
            tensors = {
                **self._prompter.tensors(parts[0], prompt),
                "request_output_len": column([1]),
            }
            for token in self._generate(exchange, tensors):
                prompt = self._prompter.in_language(prompt, token)
        tokens: list[int] = []
        cut_short = False
        for heard in self._in_order(exchange, parts, prompt):
            tokens += heard.tokens
            cut_short |= heard.cut_short
            if prompt.max_tokens and len(tokens) >= prompt.max_tokens:
                return Heard(tokens[: prompt.max_tokens], cut_short=True)
        return Heard(tokens, cut_short)

    def _in_order(self, exchange: Exchange, parts: list[Array], prompt: Prompt) -> Iterator[Heard]:
        """Only the windows in flight have features, which keeps the memory flat."""
        running: deque[Future[Heard]] = deque()
        for part in parts:
            if len(running) == self._at_once:
                yield running.popleft().result()
            running.append(exchange.pool.submit(self._window, exchange, part, prompt))
        while running:
            yield running.popleft().result()

    def _window(self, exchange: Exchange, samples: Array, prompt: Prompt) -> Heard:
        if is_silent(samples):
            return Heard([], cut_short=False)
        tokens = self._generate(exchange, self._prompter.tensors(samples, prompt))
        engine_full = len(tokens) >= self._prompter.room(prompt)
        if not engine_full or len(samples) < _SHORTEST_TO_HALVE:
            return Heard(self._prompter.spoken(tokens), engine_full)
        first, second = (self._window(exchange, half, prompt) for half in halves(samples))
        return Heard(first.tokens + second.tokens, first.cut_short or second.cut_short)

    @staticmethod
    def _generate(exchange: Exchange, tensors: Tensors) -> list[int]:
        return list(chain.from_iterable(exchange.call(tensors, []).tokens()))
