"""A client's text request, turned into the engine's tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import wordlists
from ..inputs import (
    Array,
    RequestError,
    Tensors,
    column,
    padded,
    positive,
    scalar,
    string,
    strings,
)
from ..vocabulary import Vocabulary
from ..wordlists import Word
from .settings import TextSettings
from .words import WordEncoder

IGNORE_END = -1
MAX_SEQUENCES = 256
_RENAMED = (("seed", "random_seed"), ("min_tokens", "min_length"))


@dataclass(frozen=True)
class TextPrompt:
    """One row of a request."""

    ids: list[int]
    decoder_ids: list[int]
    end_id: int
    other_ends: list[Word]
    """The engine takes one end token: the others travel as stop words."""
    stop_words: list[Word]
    bad_words: list[Word]
    bias: Array | None


class PromptBuilder:
    def __init__(self, vocabulary: Vocabulary, settings: TextSettings) -> None:
        self._vocabulary = vocabulary
        self._settings = settings
        self._words = WordEncoder(vocabulary)
        self.tokenize = vocabulary.encode_batch

    def texts(self, request: Tensors) -> list[str]:
        """The request's prompts, checked as far as is possible without tokenising them."""
        settings = self._settings
        most = settings.longest_prompt * settings.longest_token
        texts = [string(request, "text_input", row) for row in range(len(request["text_input"]))]
        for row, text in enumerate(texts):
            positive(request, "max_tokens", row)
            if len(text) > most:
                raise self._too_long(f"{len(text)} characters", settings.longest_prompt)
        return texts

    def prompt(self, request: Tensors, row: int, ids: list[int]) -> TextPrompt:
        settings = self._settings
        if not ids:
            raise RequestError("text_input is empty")
        ids = _framed(ids, settings.prefix_ids, settings.suffix_ids)
        if len(ids) > settings.longest_prompt:
            raise self._too_long(len(ids), settings.longest_prompt)
        sequences = positive(request, "num_return_sequences", row) or 1
        if sequences > MAX_SEQUENCES:
            raise RequestError(f"num_return_sequences must be at most {MAX_SEQUENCES}")
        if sequences > 1 and not settings.returns_several_sequences:
            raise RequestError("num_return_sequences needs TensorRT-LLM 0.14 or later")
        end_id, *other_ends = self._end_ids(scalar(request, "end_id", row))
        return TextPrompt(
            ids=ids,
            decoder_ids=self._decoder_ids(string(request, "decoder_text_input", row)),
            end_id=end_id,
            other_ends=[(token,) for token in other_ends],
            stop_words=self._word_list(request, "stop_words", row),
            bad_words=self._word_list(request, "bad_words", row),
            bias=self._bias(request, row),
        )

    def tensors(self, prompts: Sequence[TextPrompt], request: Tensors) -> Tensors:
        """What the engine needs beside the options that reach it unchanged."""
        tensors = {
            "input_ids": padded([prompt.ids for prompt in prompts], 0),
            "input_lengths": column([len(prompt.ids) for prompt in prompts]),
            "end_id": column([prompt.end_id for prompt in prompts]),
        }
        if prompts[0].decoder_ids:
            if len({len(prompt.decoder_ids) for prompt in prompts}) > 1:
                raise RequestError("every decoder_text_input of a batch needs the same token count")
            tensors["decoder_input_ids"] = padded([prompt.decoder_ids for prompt in prompts], 0)
        if any(stops := [prompt.other_ends + prompt.stop_words for prompt in prompts]):
            tensors["stop_words_list"] = wordlists.pack(stops)
        if any(bad_words := [prompt.bad_words for prompt in prompts]):
            tensors["bad_words_list"] = wordlists.pack(bad_words)
        if biases := [prompt.bias for prompt in prompts if prompt.bias is not None]:
            tensors["embedding_bias"] = np.stack(biases)
        if "pad_id" in request and all(map(self._in_vocabulary, request["pad_id"].flat)):
            tensors["pad_id"] = request["pad_id"]
        for spellings in _RENAMED:
            if given := [request[name] for name in spellings if name in request]:
                known = (name for name in spellings if name in self._settings.engine_spellings)
                tensors.update(dict.fromkeys(known, given[0]))
        return tensors

    def _word_list(self, request: Tensors, name: str, row: int) -> list[Word]:
        return self._words.encode(strings(request, name, row), name) if name in request else []

    def _end_ids(self, requested: int | None) -> list[int]:
        if requested == IGNORE_END:
            return [IGNORE_END]
        # An id from another model's vocabulary can never be generated, and the engine refuses it.
        first = [requested] if requested is not None and self._in_vocabulary(requested) else []
        return list(dict.fromkeys(first + self._settings.end_ids)) or [IGNORE_END]

    def _in_vocabulary(self, token: int) -> bool:
        return 0 <= token < self._settings.vocab_size

    def _decoder_ids(self, text: str) -> list[int]:
        settings = self._settings
        if not text:
            return settings.decoder_start_ids
        if not settings.decoder_start_ids:
            raise RequestError("decoder_text_input needs an encoder-decoder model")
        if len(text) > settings.longest_decoder_prompt * settings.longest_token:
            raise self._too_long(f"{len(text)} characters", settings.longest_decoder_prompt)
        ids = _framed(self._vocabulary.encode(text), settings.decoder_start_ids, [])
        if len(ids) > settings.longest_decoder_prompt:
            raise self._too_long(len(ids), settings.longest_decoder_prompt)
        return ids

    def _bias(self, request: Tensors, row: int) -> Array | None:
        words = strings(request, "embedding_bias_words", row)
        has_weights = "embedding_bias_weights" in request
        weights = request["embedding_bias_weights"][row].tolist() if has_weights else []
        if len(words) != len(weights):
            raise RequestError("give as many embedding_bias_weights as embedding_bias_words")
        if not words:
            return None
        bias = np.zeros(self._settings.vocab_size, np.float32)
        for word, weight in zip(words, weights, strict=True):
            spellings = self._words.encode([word], "embedding_bias_words")
            bias[sorted({token for ids in spellings for token in ids})] += weight
        return bias

    @staticmethod
    def _too_long(length: int | str, limit: int) -> RequestError:
        return RequestError(f"Prompt length ({length}) exceeds maximum input length ({limit}).")


def _framed(ids: list[int], prefix: list[int], suffix: list[int]) -> list[int]:
    """`ids` between exactly one prefix and suffix, though a chat template may have written them."""
    start, end = 0, len(ids)
    while prefix and ids[start : start + len(prefix)] == prefix:
        start += len(prefix)
    if suffix and ids[-len(suffix) :] == suffix:
        end -= len(suffix)
    return prefix + ids[start:end] + suffix if prefix or suffix else ids
