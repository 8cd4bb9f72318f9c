"""Transcribing audio of any length, as windows that the engine takes side by side."""

import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..inputs import Tensors
from .features import WINDOW_SAMPLES
from .prompts import DecoderPrompt, DecoderPrompts
from .segments import first_tokens, segments_of
from .transcripts import Transcript
from .windows import Window

# Halving shorter audio than this would cut words, and would not end a loop.
_MIN_SECONDS_TO_HALVE = 2
# Text that compresses better than this repeats itself. The figure is that of Whisper's paper.
_MAX_COMPRESSION = 2.4


@dataclass
class Transcription:
    """The work on one clip."""

    prompts: DecoderPrompts
    prompt: DecoderPrompt
    generate: Callable[[Tensors], list[int]]
    """One request to the engine."""
    seconds: float = 0
    """How much of the audio has been read."""

    def run(self, windows: Iterable[Window], pool: Executor, concurrency: int) -> Transcript:
        transcript, limit = Transcript([]), self.prompt.max_tokens
        windows = self._counted(windows)
        with closing(self._in_order(windows, pool, concurrency)) as parts:
            for part in parts:
                transcript += part
                if limit and len(transcript.tokens) >= limit:
                    transcript = Transcript(first_tokens(transcript.segments, limit), True)
                    break
        deque(windows, maxlen=0)  # The duration is that of all the audio.
        return transcript

    def _counted(self, windows: Iterable[Window]) -> Iterator[Window]:
        for window in windows:
            self.seconds = window.start + window.seconds
            yield window

    def _in_order(
        self, windows: Iterable[Window], pool: Executor, concurrency: int
    ) -> Generator[Transcript, None, None]:
        """A window is read only when there is room for it, which keeps the memory flat."""
        running: deque[Future[Transcript]] = deque()
        try:
            for window in windows:
                if not self.prompts.lacks_language(self.prompt):
                    running.append(pool.submit(self._if_spoken, window))
                # Until the language is known, each window is probed before the next is read.
                elif source := self._probe(window):
                    running.append(pool.submit(self._transcribe, window, source))
                if len(running) == concurrency:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            # Calls that outlive the reply would be sent a `stop`, and each leaks in the backend.
            wait(running)

    def _probe(self, window: Window) -> Tensors | None:
        """The encoder's input, if the window has speech. The first that has sets the language."""
        if window.is_silent:
            return None
        # Whisper is sure of hiss that fills its 30 s, and undecided if padding follows the hiss.
        # Speech is never repeated in this way: that would make it less sure of the speech.
        steady = window.is_steady
        samples = np.resize(window.samples, WINDOW_SAMPLES) if steady else window.samples
        source = self.prompts.encoder_input(samples)
        tokens = self.generate(self.prompts.probe_tensors(source))
        if self.prompts.control.no_speech in tokens:
            return None
        if self.prompts.lacks_language(self.prompt):
            self.prompt = self.prompts.completed(self.prompt, tokens)
        return self.prompts.encoder_input(window.samples) if steady else source

    def _if_spoken(self, window: Window) -> Transcript:
        source = self._probe(window)
        return self._transcribe(window, source) if source else Transcript([])

    def _transcribe(self, window: Window, source: Tensors) -> Transcript:
        prompt = self.prompt
        tokens = self.generate(self.prompts.tensors(source, prompt))
        failed = len(tokens) >= self.prompts.max_new_tokens(prompt) or self._loops(tokens)
        if window.seconds >= _MIN_SECONDS_TO_HALVE and (failed or self._left_off(tokens, window)):
            first, second = map(self._if_spoken, window.halves())
            return first + second
        return Transcript(segments_of(tokens, window, self.prompts.control), failed)

    def _loops(self, tokens: list[int]) -> bool:
        text = self.prompts.vocabulary.decode(self.prompts.control.text_of(tokens)).encode()
        return len(text) > _MAX_COMPRESSION * len(zlib.compress(text))

    def _left_off(self, tokens: list[int], window: Window) -> bool:
        """Whisper opens a last, empty segment when it leaves speech for the next window."""
        times = [self.prompts.control.seconds(token) for token in tokens[-2:]]
        return bool(times) and None not in times and window.has_sound_after(times[-1] or 0)
