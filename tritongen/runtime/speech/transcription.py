"""Transcribing audio of any length, as windows that the engine takes side by side."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from ..inputs import Tensors
from .features import WINDOW_SAMPLES
from .prompts import DecoderPrompt, DecoderPrompts
from .segments import Generation, first_tokens, segments_of
from .transcripts import Transcript, compression_ratio
from .windows import Window

# Halving shorter audio than this would cut words, and would not end a loop.
_MIN_SECONDS_TO_HALVE = 2
# Text that compresses better than this repeats itself. The figure is that of Whisper's paper.
_MAX_COMPRESSION = 2.4
# How much sound may follow the last timestamp. After a closed segment there may be more, since
# the model often ends one during its last word, which another pass would then repeat.
_MAX_SOUND_AFTER_OPEN_S, _MAX_SOUND_AFTER_CLOSED_S = 0.25, 0.5
# Speech has about four tokens in a second of sound. With far fewer, a part may have been skipped.
_MIN_TOKENS_PER_SECOND = 2.5


@dataclass(frozen=True)
class _Speech:
    """A window in which the model found speech."""

    window: Window
    encoder_input: Tensors
    no_speech_prob: float | None


@dataclass
class Transcription:
    """The work on one clip."""

    prompts: DecoderPrompts
    prompt: DecoderPrompt
    generate: Callable[[Tensors], Generation]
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
                    running.append(pool.submit(self._transcribe_if_spoken, window))
                # Until the language is known, each window is probed before the next is read.
                elif speech := self._detect_speech(window):
                    running.append(pool.submit(self._transcribe, speech))
                if len(running) == concurrency:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            # Calls that outlive the reply would be sent a `stop`, and each leaks in the backend.
            wait(running)

    def _detect_speech(self, window: Window) -> _Speech | None:
        """The first window with speech also sets the language."""
        if window.is_silent:
            return None
        # Whisper is sure of hiss that fills its 30 s, and undecided if padding follows the hiss.
        # Speech is never repeated in this way: that would make it less sure of the speech.
        steady = window.is_steady
        samples = np.resize(window.samples, WINDOW_SAMPLES) if steady else window.samples
        source = self.prompts.encoder_input(samples)
        first = self.generate(self.prompts.probe_tensors(source, self.prompt, spoken=False))
        if self.prompts.control.no_speech in first.tokens:
            return None
        if self.prompts.lacks_language(self.prompt):
            self.prompt = self.prompts.completed(self.prompt, first.tokens)
        no_speech_prob = self._no_speech_prob(source, first) if first.log_probs else None
        levelled = window.levelled()
        if levelled.samples is not samples:
            source = self.prompts.encoder_input(levelled.samples)
        return _Speech(levelled, source, no_speech_prob)

    def _no_speech_prob(self, source: Tensors, first: Generation) -> float:
        """The engine gives only the chosen token's probability. Banning a token of probability p
        divides all the others by 1 - p, so asking again with "no speech" banned reveals its p."""
        again = self.generate(self.prompts.probe_tensors(source, self.prompt, spoken=True))
        return max(0.0, -math.expm1(first.log_probs[0] - again.log_probs[0]))

    def _transcribe_if_spoken(self, window: Window) -> Transcript:
        speech = self._detect_speech(window)
        return self._transcribe(speech) if speech else Transcript([])

    def _transcribe(self, speech: _Speech) -> Transcript:
        """Only timestamps show where the model stopped, but it errs less in noise without them."""
        prompt = self.prompt
        transcript = self._decode(speech, prompt)
        count = len(transcript.tokens)
        sparse = count < _MIN_TOKENS_PER_SECOND * speech.window.seconds_of_sound_after(0)
        if prompt.timestamps or not sparse or count == prompt.max_tokens:
            return transcript
        timed = self._decode(speech, self.prompts.completed(replace(prompt, timestamps=True), []))
        return timed if len(timed.tokens) > count else transcript

    def _decode(self, speech: _Speech, prompt: DecoderPrompt) -> Transcript:
        control, window = self.prompts.control, speech.window
        generation = self.generate(self.prompts.tensors(speech.encoder_input, prompt))
        tokens = generation.tokens
        failed = len(tokens) >= self.prompts.max_new_tokens(prompt) or self._loops(tokens)
        # Whisper opens a last, empty segment when it leaves speech for the next window.
        *_, before_last, last = None, None, *map(control.seconds, tokens[-2:])
        sound_left = 0 if last is None else window.seconds_of_sound_after(last)
        left_open = before_last is not None and sound_left > _MAX_SOUND_AFTER_OPEN_S
        if window.seconds >= _MIN_SECONDS_TO_HALVE and (failed or left_open):
            first, second = map(self._transcribe_if_spoken, window.halves())
            return first + second
        segments = segments_of(generation, window, control, speech.no_speech_prob)
        transcript = Transcript(segments, failed)
        if last and sound_left > _MAX_SOUND_AFTER_CLOSED_S:
            # A timestamp that ran backwards must not make segments overlap.
            resume = max([last, *(segment.end - window.start for segment in segments)])
            if window.seconds_of_sound_after(resume) > _MAX_SOUND_AFTER_CLOSED_S:
                return transcript + self._transcribe_if_spoken(window.after(resume))
        return transcript

    def _loops(self, tokens: list[int]) -> bool:
        text = self.prompts.vocabulary.decode(self.prompts.control.text_of(tokens))
        return compression_ratio(text) > _MAX_COMPRESSION
