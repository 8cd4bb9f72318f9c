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
from .audio import DurationLimit, read_clip
from .features import SAMPLE_RATE
from .prompts import DecoderPrompt, DecoderPrompts
from .settings import SpeechSettings
from .transcripts import transcript_tensors
from .windows import halves, is_silent, windows

LIMIT = DurationLimit(30 * 60, "split it into shorter files")
_MAX_CONCURRENT_WINDOWS = 8
# Audio this short reaches the token limit only in a repetition loop, which halving would not end.
_MIN_SAMPLES_TO_HALVE = 2 * SAMPLE_RATE


@dataclass(frozen=True)
class Transcript:
    tokens: list[int]
    cut_short: bool


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        speech = settings.load(SpeechSettings, folder)
        self._vocabulary = Vocabulary.load(folder)
        self._prompts = DecoderPrompts(self._vocabulary, speech)
        self._concurrency = min(speech.max_batch_size, _MAX_CONCURRENT_WINDOWS)
        self._orchestrator = Orchestrator(settings.load(EngineLink, folder), self._answer)

    def execute(self, requests: list[Any]) -> None:
        self._orchestrator.execute(requests)

    def finalize(self) -> None:
        self._orchestrator.close()

    def _answer(self, exchange: Exchange, request: Tensors) -> None:
        rows = range(batch_size(request))
        clips = [(read_clip(request, r, LIMIT), self._prompts.prompt(request, r)) for r in rows]
        result = [self._transcribe(exchange, samples, prompt) for samples, prompt in clips]
        tensors = transcript_tensors(
            self._vocabulary, [r.tokens for r in result], [r.cut_short for r in result]
        )
        exchange.reply.send(tensors, ends_part=True)

    def _transcribe(self, exchange: Exchange, samples: Array, prompt: DecoderPrompt) -> Transcript:
        parts = [window for window in windows(samples) if not is_silent(window)]
        # A single window detects its own language. Several are given that of the first.
        if len(parts) > 1 and self._prompts.detects_language(prompt):
            tensors = self._prompts.tensors(parts[0], prompt) | {"request_output_len": column([1])}
            for token in self._generate(exchange, tensors):
                prompt = self._prompts.in_language(prompt, token)
        tokens: list[int] = []
        cut_short = False
        for result in self._in_order(exchange, parts, prompt):
            tokens += result.tokens
            cut_short |= result.cut_short
            if prompt.max_tokens and len(tokens) >= prompt.max_tokens:
                return Transcript(tokens[: prompt.max_tokens], cut_short=True)
        return Transcript(tokens, cut_short)

    def _in_order(
        self, exchange: Exchange, parts: list[Array], prompt: DecoderPrompt
    ) -> Iterator[Transcript]:
        """Only the windows in flight have features, which keeps the memory flat."""
        running: deque[Future[Transcript]] = deque()
        for part in parts:
            if len(running) == self._concurrency:
                yield running.popleft().result()
            running.append(exchange.pool.submit(self._window, exchange, part, prompt))
        while running:
            yield running.popleft().result()

    def _window(self, exchange: Exchange, samples: Array, prompt: DecoderPrompt) -> Transcript:
        if is_silent(samples):
            return Transcript([], cut_short=False)
        tokens = self._generate(exchange, self._prompts.tensors(samples, prompt))
        engine_full = len(tokens) >= self._prompts.max_new_tokens(prompt)
        if not engine_full or len(samples) < _MIN_SAMPLES_TO_HALVE:
            return Transcript(self._prompts.text_tokens(tokens), engine_full)
        first, second = (self._window(exchange, half, prompt) for half in halves(samples))
        return Transcript(first.tokens + second.tokens, first.cut_short or second.cut_short)

    @staticmethod
    def _generate(exchange: Exchange, tensors: Tensors) -> list[int]:
        return list(chain.from_iterable(exchange.call(tensors, []).tokens()))
