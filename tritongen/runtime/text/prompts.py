"""A client's text request, turned into the engine's tensors."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import wordlists
from ..inputs import (
    Array,
    PromptTooLong,
    RequestError,
    Tensors,
    column,
    padded,
    scalar,
    string,
    strings,
)
from ..sampling_limits import NO_TOKEN_LIMIT
from ..vocabulary import Vocabulary
from ..wordlists import Word
from .limits import WORD_LISTS
from .sampling import sampling_tensors
from .settings import TextSettings
from .sources import framed
from .words import Spellings, spellings_of

IGNORE_END = -1


@dataclass(frozen=True)
class TextPrompt:
    """One row of a request."""

    ids: list[int]
    decoder_ids: list[int]
    budget: int
    """How many tokens the engine is asked for."""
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

    def prompts(self, request: Tensors, ids: list[list[int]]) -> list[TextPrompt]:
        """`ids` has the tokens of each row."""
        rows = range(len(ids))
        words = [word for name in WORD_LISTS for r in rows for word in strings(request, name, r)]
        spellings = spellings_of(words, self._vocabulary) if words else {}
        return [self._prompt(request, row, ids[row], spellings) for row in rows]

    def _prompt(self, request: Tensors, row: int, ids: list[int], words: Spellings) -> TextPrompt:
        if not ids:
            raise RequestError("text_input is empty")
        if len(ids) > self._settings.longest_prompt:
            raise PromptTooLong.of(len(ids), self._settings.longest_prompt)
        end_id, *other_ends = self._end_ids(scalar(request, "end_id", row))
        decoder_ids = self._decoder_ids(string(request, "decoder_text_input", row))
        return TextPrompt(
            ids=ids,
            decoder_ids=decoder_ids,
            budget=self._budget(request, row, len(decoder_ids or ids)),
            end_id=end_id,
            other_ends=[(token,) for token in other_ends],
            stop_words=_word_list(strings(request, "stop_words", row), words),
            bad_words=_word_list(strings(request, "bad_words", row), words),
            bias=self._bias(request, row, words),
        )

    def _budget(self, request: Tensors, row: int, length: int) -> int:
        wanted: int = scalar(request, "max_tokens", row)
        budget = min(wanted, self._settings.max_seq_len - length)
        longest = self._settings.longest_stream
        if not scalar(request, "stream", row) or length + budget <= longest:
            return budget
        if wanted >= NO_TOKEN_LIMIT:
            return longest - length
        raise RequestError(
            f"A streamed request takes at most {longest} tokens, and this prompt has {length} "
            f"beside max_tokens of {wanted}. The limit comes from batch_scheduler_policy "
            "max_utilization without enable_chunked_context."
        )

    def tensors(self, prompts: Sequence[TextPrompt], request: Tensors) -> Tensors:
        """What the engine needs beside the options that reach it unchanged."""
        tensors = {
            "input_ids": padded([prompt.ids for prompt in prompts], 0),
            "input_lengths": column([len(prompt.ids) for prompt in prompts]),
            "request_output_len": column([prompt.budget for prompt in prompts]),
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
        if self._settings.has_prompt_table_ids:
            # With KV reuse, a prompt table needs an id for each token. That of a text's token is 0.
            tensors["prompt_table_extra_ids"] = np.zeros_like(tensors["input_ids"], np.uint64)
        if "pad_id" in request and all(map(self._in_vocabulary, request["pad_id"].flat)):
            tensors["pad_id"] = request["pad_id"]
        return tensors | sampling_tensors(request, self._settings)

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
        ids = settings.decoder_start_ids
        if text:
            ids = framed(self._vocabulary.encode(text), ids, []) or ids
        if len(ids) > settings.longest_decoder_prompt:
            source = (
                "This is the decoder's prompt, with its start tokens. The limit is the "
                "--max_input_len of the decoder's build."
            )
            raise PromptTooLong.of(len(ids), settings.longest_decoder_prompt, source)
        return ids

    def _bias(self, request: Tensors, row: int, spellings: Spellings) -> Array | None:
        words = _weighted(request, "embedding_bias_words", "embedding_bias_weights", row)
        tokens = _weighted(request, "logit_bias_ids", "logit_bias_weights", row)
        if not (words or tokens):
            return None
        totals: defaultdict[int, float] = defaultdict(float)
        bias = np.zeros(self._settings.vocab_size, np.float32)
        for word, weight in words:
            for token in set().union(*spellings[word]):
                totals[token] += weight
        for token, weight in tokens:
            if not self._in_vocabulary(token):
                raise RequestError(f"logit_bias_ids must be from 0 to {len(bias) - 1}, not {token}")
            totals[token] += weight
        bias[list(totals)] = list(totals.values())
        return bias


def _word_list(words: list[str], spellings: Spellings) -> list[Word]:
    return list(dict.fromkeys(ids for word in words for ids in spellings[word]))


def _weighted(request: Tensors, name: str, weights_name: str, row: int) -> list[tuple[Any, float]]:
    if name not in request and weights_name not in request:
        return []
    items = request[name][row].tolist() if name in request else []
    weights = request[weights_name][row].tolist() if weights_name in request else []
    if len(items) != len(weights):
        raise RequestError(f"give as many {weights_name} as {name}")
    if not all(weight < math.inf for weight in weights):
        raise RequestError(f"{weights_name} must be numbers, and none may be +inf")
    if name.endswith("words"):
        items = strings(request, name, row)
    return list(zip(items, weights, strict=True))
