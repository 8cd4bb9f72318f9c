"""Whisper's decoder prompt, and the engine's tensors for one window."""

import re
import secrets
from dataclasses import dataclass, replace

import numpy as np

from .. import wordlists
from ..hooks import Hooks
from ..inputs import Array, PromptTooLong, RequestError, Tensors, column, positive, scalar, string
from ..vocabulary import Vocabulary
from .control import TASKS, ControlTokens
from .features import FRAMES, log_mel
from .settings import SpeechSettings

_MAX_CHARACTERS = 8192
_CONTROL_TOKEN = re.compile(r"(<\|[^|<>]*\|>)")
_MAX_TEMPERATURE = 2
# Dividing logits by less than this can overflow, and sampling would be greedy anyway.
_MIN_TEMPERATURE = 1e-3


@dataclass(frozen=True)
class DecoderPrompt:
    ids: list[int]
    task: str
    max_tokens: int | None
    timestamps: bool
    temperature: float
    segment_details: bool


class DecoderPrompts:
    """A prompt is a hint, the start token and a header: language, task, and timestamps or none."""

    def __init__(self, vocabulary: Vocabulary, settings: SpeechSettings, hooks: Hooks) -> None:
        self.vocabulary = vocabulary
        self.control = ControlTokens(vocabulary)
        self._settings = settings
        self._hooks = hooks

    def prompt(self, request: Tensors, row: int) -> DecoderPrompt:
        task = string(request, "task", row).strip().lower()
        if task not in ("", *TASKS):
            raise RequestError(f"task must be transcribe or translate, not {task!r:.40}")
        temperature = scalar(request, "temperature", row, 0)
        if not 0 <= temperature <= _MAX_TEMPERATURE:
            raise RequestError(
                f"temperature must be from 0 to {_MAX_TEMPERATURE}, not {temperature:g}"
            )
        if temperature >= _MIN_TEMPERATURE and self._settings.beam_width > 1:
            raise RequestError("temperature must be 0: this deployment searches beams")
        details = bool(scalar(request, "segment_details", row))
        if details and (reason := self._settings.no_log_probs):
            raise RequestError(f"segment_details and verbose_json need log-probs, but {reason}")
        prompt = DecoderPrompt(
            self._ids(request, row, task),
            task or TASKS[0],
            positive(request, "max_tokens", row),
            bool(scalar(request, "timestamps", row)) or details,
            temperature,
            details,
        )
        self._check_length(prompt, "prompt" if string(request, "prompt", row) else "TEXT_PREFIX")
        return prompt if self.lacks_language(prompt) else self.completed(prompt, [])

    def lacks_language(self, prompt: DecoderPrompt) -> bool:
        return bool(self._settings.languages) and prompt.ids[-1] == self.control.start

    def language(self, prompt: DecoderPrompt) -> str:
        codes = self._settings.languages
        return next((code for code in codes if codes[code] in prompt.ids), "") if codes else "en"

    def completed(self, prompt: DecoderPrompt, detected: list[int]) -> DecoderPrompt:
        """With the whole header. It stays open if it lacks a language and `detected` is none."""
        control, ids = self.control, prompt.ids
        if self.lacks_language(prompt):
            if not detected or detected[0] not in self._settings.languages.values():
                return prompt
            prompt = replace(prompt, ids=[*ids, detected[0]])
        rest = [control.tasks[prompt.task], control.no_timestamps]
        ids = prompt.ids + rest[len(rest) - self._header_tokens_left(prompt) :]
        if prompt.timestamps:
            ids = [control.first_timestamp if t == control.no_timestamps else t for t in ids]
        return replace(prompt, ids=ids)

    def max_new_tokens(self, prompt: DecoderPrompt) -> int:
        return self._settings.max_seq_len - len(prompt.ids)

    def tensors(self, source: Tensors, prompt: DecoderPrompt) -> Tensors:
        budget = self.max_new_tokens(prompt)
        # `max_tokens` counts text, and how many timestamps come with that is not known.
        if prompt.max_tokens and not prompt.timestamps:
            budget = min(budget, prompt.max_tokens + self._header_tokens_left(prompt))
        tensors = source | self._decoder_input(prompt, prompt.ids, budget)
        tensors["bad_words_list"] = wordlists.pack([self._bad_words(prompt)])
        if prompt.temperature >= _MIN_TEMPERATURE:
            # Without a top-p the backend is greedy at any temperature, and its seed is always 0.
            tensors["temperature"] = column([prompt.temperature], np.float32)
            tensors["runtime_top_p"] = column([1], np.float32)
            seed = column([secrets.randbits(32)], np.uint64)
            tensors |= dict.fromkeys(self._settings.seed_inputs, seed)
        return tensors

    def probe_tensors(self, source: Tensors, prompt: DecoderPrompt, spoken: bool) -> Tensors:
        """For the token after the start token: a language, or unless `spoken`, "no speech"."""
        tensors = source | self._decoder_input(prompt, [self.control.start], 1)
        if spoken:
            tensors["bad_words_list"] = wordlists.pack([[(self.control.no_speech,)]])
        return tensors

    def encoder_input(self, samples: Array) -> Tensors:
        if not (dtype := self._settings.feature_dtype):
            waveform = samples[np.newaxis].astype(np.float32)
            return {"encoder_input_waveform": waveform, "input_lengths": column([len(samples)])}
        features = log_mel(samples, self._settings.n_mels).astype(dtype)
        return {
            "encoder_input_features": features[np.newaxis],
            "input_lengths": column([FRAMES]),
            "encoder_output_lengths": column([FRAMES // 2]),
        }

    def _decoder_input(self, prompt: DecoderPrompt, ids: list[int], budget: int) -> Tensors:
        log_probs = {"return_log_probs": column([True], np.bool_)} if prompt.segment_details else {}
        return log_probs | {
            "beam_width": column([self._settings.beam_width]),
            "decoder_input_ids": np.array([ids], np.int32),
            "request_output_len": column([budget]),
            "end_id": column([self.control.end]),
            "pad_id": column([self.control.end]),
        }

    def _header_tokens_left(self, prompt: DecoderPrompt) -> int:
        if self.control.no_timestamps in prompt.ids:
            return 0
        written = len(prompt.ids) - prompt.ids.index(self.control.start) - 1
        return max((3 if self._settings.languages else 1) - written, 0)

    def _bad_words(self, prompt: DecoderPrompt) -> list[wordlists.Word]:
        """What Whisper's own decoding suppresses, and what steers a header that is left open."""
        control, banned = self.control, set(self._settings.suppress_ids)
        if self._header_tokens_left(prompt):
            banned |= set(control.tasks.values())
            banned -= {control.tasks[prompt.task]}
            banned |= set(range(control.first_timestamp, self._settings.vocab_size))
        last = control.first_timestamp if prompt.timestamps else control.no_timestamps
        first = [(last, token) for token in self._settings.suppress_first_ids]
        return [*((token,) for token in sorted(banned)), *first]

    def _check_length(self, prompt: DecoderPrompt, name: str) -> None:
        """An overflow of the decoder's step would end the requests of all clients."""
        on_engine, limit = self._settings.feature_dtype, self._settings.longest_prompt
        if not on_engine and prompt.ids[0] != self.control.start:
            raise RequestError(
                f"a hint in {name} cannot be honoured: the PyTorch runtime takes only a prompt "
                "that starts with <|startoftranscript|>"
            )
        if (length := len(prompt.ids) + self._header_tokens_left(prompt)) > limit:
            source = "the decoder engine's max_input_len" if on_engine else "max_target_positions"
            rebuild = ", or build the decoder with a larger --max_input_len" if on_engine else ""
            note = f"That is {source}, and control tokens count: shorten {name}{rebuild}."
            raise PromptTooLong.of(length, limit, note)

    def _ids(self, request: Tensors, row: int, task: str) -> list[int]:
        control, language = self.control, string(request, "language", row).strip()
        hint, prefix = (self._text(request, name, row) for name in ("prompt", "TEXT_PREFIX"))
        hint = self._preprocess(hint)
        # The split leaves text and control tokens in turn.
        parts = _CONTROL_TOKEN.split(prefix)
        parts[::2] = map(self._preprocess, parts[::2])
        ids = self._encode_prefix("".join(parts))
        if hint and ids and ids[0] != control.start:
            raise RequestError("give a hint as prompt or in TEXT_PREFIX, not both")
        if control.start not in ids:
            # A prefix of plain text is a hint at names and spelling, as `prompt` is.
            earlier = [control.previous, *control.text_of(ids)] if ids else []
            ids = [*earlier, control.start, *self._header(language, task or TASKS[0])]
        elif language or task:
            raise RequestError("give language and task, or a TEXT_PREFIX that holds them, not both")
        elif not self._settings.languages:
            # Clients send the multilingual prefix to every model; this one was not trained on it.
            ids = [t for t in ids if t not in (control.english, control.tasks["transcribe"])]
        return [control.previous, *self._encode_hint(hint), *ids] if hint else ids

    def _header(self, language: str, task: str) -> list[int]:
        languages = self._settings.languages
        code = re.split("[-_]", language.lower())[0]
        if not languages and (code not in ("", "auto", "en") or task != TASKS[0]):
            wrong = f"language {language!r:.40}" if task == TASKS[0] else f"task {task!r}"
            raise RequestError(f"{wrong}: this model is English-only and can only transcribe")
        if not languages or code in ("", "auto"):
            return []
        if code not in languages:
            raise RequestError(
                f"unknown language {language!r:.40}: use one of {', '.join(sorted(languages))}"
            )
        return [languages[code]]

    @staticmethod
    def _text(request: Tensors, name: str, row: int) -> str:
        text = string(request, name, row)
        if len(text) > _MAX_CHARACTERS:
            raise RequestError(f"{name} is longer than {_MAX_CHARACTERS} characters")
        return text if text.strip() else ""

    def _preprocess(self, text: str) -> str:
        return self._hooks.preprocess(text) if text.strip() else text

    def _encode_hint(self, hint: str) -> list[int]:
        # Cut within each "<|", so that the name of a control token stays text.
        pieces = re.split(r"(?<=<)(?=\|)", f" {hint.strip()}")
        return [token for piece in pieces for token in self.vocabulary.encode(piece)]

    def _encode_prefix(self, prefix: str) -> list[int]:
        for name in _CONTROL_TOKEN.findall(prefix):
            if self.vocabulary.tokenizer.token_to_id(name) is None:
                raise RequestError(f"TEXT_PREFIX holds {name:.40}, an unknown language or token")
        ids = self.vocabulary.encode(prefix)
        if self.control.start not in ids and self.control.text_of(ids[1:]) != ids[1:]:
            raise RequestError("a TEXT_PREFIX with control tokens needs <|startoftranscript|>")
        return ids
