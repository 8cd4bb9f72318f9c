"""Whisper's decoder prompt, and the engine's tensors for one window."""

import re
from dataclasses import dataclass

import numpy as np

from .. import wordlists
from ..inputs import Array, RequestError, Tensors, column, positive, string
from ..vocabulary import Vocabulary
from .features import FRAMES, log_mel
from .settings import SpeechSettings

_TASKS = ("transcribe", "translate")
_MAX_PREFIX_LENGTH = 8192


@dataclass(frozen=True)
class DecoderPrompt:
    ids: list[int]
    task: str
    max_tokens: int | None


class DecoderPrompts:
    def __init__(self, vocabulary: Vocabulary, settings: SpeechSettings) -> None:
        self._vocabulary = vocabulary
        self._settings = settings
        self._start = self._token("startoftranscript")
        self._end = self._token("endoftext")
        self._no_timestamps = self._token("notimestamps")

    def prompt(self, request: Tensors, row: int) -> DecoderPrompt:
        prefix = string(request, "TEXT_PREFIX", row)
        language = string(request, "language", row).strip()
        task = string(request, "task", row).strip().lower()
        if task not in ("", *_TASKS):
            raise RequestError(f"task must be transcribe or translate, not {task!r:.40}")
        ids = self._encode(prefix)
        if self._start not in ids:
            ids = self._hint(ids) + self._header(language, task or _TASKS[0])
        elif language or task:
            raise RequestError("give language and task, or a TEXT_PREFIX that holds them, not both")
        elif not self._settings.languages:
            # Clients send the multilingual prefix to every model; this one was not trained on it.
            needless = (self._token("en"), self._token("transcribe"))
            ids = [token for token in ids if token not in needless]
        prompt = DecoderPrompt(ids, task or _TASKS[0], positive(request, "max_tokens", row))
        # With the header complete, as `whisper_bls` sends it once it has detected the language.
        length = len(ids) + self.header_tokens_left(prompt)
        if length > self._settings.longest_prompt:
            raise RequestError(
                f"Prompt length ({length}) exceeds maximum input length "
                f"({self._settings.longest_prompt}): shorten TEXT_PREFIX."
            )
        return prompt

    def header_tokens_left(self, prompt: DecoderPrompt) -> int:
        """How many of language, task and "no timestamps" the model has yet to generate."""
        if self._no_timestamps in prompt.ids:
            return 0
        written = len(prompt.ids) - prompt.ids.index(self._start) - 1
        return max((3 if self._settings.languages else 1) - written, 0)

    def detects_language(self, prompt: DecoderPrompt) -> bool:
        return bool(self._settings.languages) and prompt.ids[-1] == self._start

    def in_language(self, prompt: DecoderPrompt, token: int) -> DecoderPrompt:
        """The prompt completed with a detected language, or as it was if `token` is none."""
        if token not in self._settings.languages.values():
            return prompt
        header = [token, self._token(prompt.task), self._no_timestamps]
        return DecoderPrompt(prompt.ids + header, prompt.task, prompt.max_tokens)

    def max_new_tokens(self, prompt: DecoderPrompt) -> int:
        return self._settings.max_seq_len - len(prompt.ids)

    def tensors(self, samples: Array, prompt: DecoderPrompt) -> Tensors:
        features = log_mel(samples, self._settings.n_mels).astype(self._settings.feature_dtype)
        budget = self.max_new_tokens(prompt)
        if prompt.max_tokens:
            budget = min(budget, prompt.max_tokens + self.header_tokens_left(prompt))
        return {
            "encoder_input_features": features[np.newaxis],
            "input_lengths": column([FRAMES]),
            "encoder_output_lengths": column([FRAMES // 2]),
            "decoder_input_ids": np.array([prompt.ids], np.int32),
            "request_output_len": column([budget]),
            "end_id": column([self._end]),
            "pad_id": column([self._end]),
            "bad_words_list": wordlists.pack([self._bad_words(prompt)]),
        }

    def text_tokens(self, tokens: list[int]) -> list[int]:
        """Without the control tokens and timestamps, which all follow the end token."""
        return [token for token in tokens if token < self._end]

    def _bad_words(self, prompt: DecoderPrompt) -> list[wordlists.Word]:
        """What Whisper's own decoding suppresses, and what steers a header that is left open."""
        banned = set(self._settings.suppress_ids)
        if self.header_tokens_left(prompt):
            banned |= {self._token(task) for task in _TASKS}
            banned -= {self._token(prompt.task)} if self._settings.languages else set()
            banned |= set(range(self._no_timestamps + 1, self._settings.vocab_size))
        first = [(self._no_timestamps, token) for token in self._settings.suppress_first_ids]
        return [*((token,) for token in sorted(banned)), *first]

    def _header(self, language: str, task: str) -> list[int]:
        languages = self._settings.languages
        code = re.split("[-_]", language.lower())[0]
        if not languages:
            if code not in ("", "auto", "en") or task != _TASKS[0]:
                raise RequestError("this model is English-only: it can only transcribe English")
            return [self._start, self._no_timestamps]
        if code in ("", "auto"):
            return [self._start]
        if code not in languages:
            raise RequestError(
                f"unknown language {language!r:.40}: use one of {', '.join(sorted(languages))}"
            )
        return [self._start, languages[code], self._token(task), self._no_timestamps]

    def _encode(self, prefix: str) -> list[int]:
        if len(prefix) > _MAX_PREFIX_LENGTH:
            raise RequestError(f"TEXT_PREFIX is longer than {_MAX_PREFIX_LENGTH} characters")
        for name in re.findall(r"<\|[^|<>]*\|>", prefix):
            if self._vocabulary.tokenizer.token_to_id(name) is None:
                raise RequestError(f"TEXT_PREFIX holds {name:.40}, an unknown language or token")
        ids = self._vocabulary.encode(prefix if prefix.strip() else "")
        if self._start not in ids and self.text_tokens(ids[1:]) != ids[1:]:
            raise RequestError("a TEXT_PREFIX with control tokens needs <|startoftranscript|>")
        return ids

    def _hint(self, ids: list[int]) -> list[int]:
        """A prefix of plain text is a hint at names and spelling, as Whisper's `prompt` is."""
        return [self._token("startofprev"), *self.text_tokens(ids)] if ids else []

    def _token(self, name: str) -> int:
        token: int = self._vocabulary.tokenizer.token_to_id(f"<|{name}|>")
        return token
