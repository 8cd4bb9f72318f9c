"""A double of the parts of `tensorrt_llm` that the adapter uses, written from reading its source.

It says the prompt back. It keeps the real one's traps, so that an adapter that fell into one would
fail here. tests/upstream runs the adapter on the real classes, where their source is at hand.
"""

import asyncio
import json
import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from .llmapi import RequestError

__version__ = "1.2.1"
NO_SPEECH = 50362


def _record(event, value):
    if journal := os.environ.get("DOUBLE_JOURNAL"):
        with Path(journal).open("a") as file:
            file.write(json.dumps({event: value}) + "\n")


@dataclass(slots=True, kw_only=True)
class SamplingParams:
    max_tokens: int = 32
    end_id: int | None = None
    pad_id: int | None = None
    n: int = 1
    best_of: int | None = None
    use_beam_search: bool = False
    length_penalty: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    temperature: float | None = None
    seed: int | None = None
    min_tokens: int | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    embedding_bias: object = None
    logprobs: int | None = None
    guided_decoding: object = None
    stop: list | None = None
    bad: list | None = None
    include_stop_str_in_output: bool = False
    detokenize: bool = True
    _stop_word_ids: list | None = field(default=None, init=False)
    _bad_word_ids: list | None = field(default=None, init=False)

    def __post_init__(self):
        if self.greedy and (self.best_of or self.n) > 1:
            raise ValueError("Greedy decoding in the LLM API does not allow multiple returns.")

    @property
    def greedy(self):
        unset = self.temperature is None and self.top_p is None and self.top_k is None
        return not self.use_beam_search and (
            unset or self.top_k == 1 or self.top_p == 0 or self.temperature == 0
        )


class _Result:
    """Iterating yields this same object, mutated, with cumulative token ids."""

    def __init__(self, llm, prompt, parameters, streaming):
        self.llm, self.parameters, self.streaming = llm, parameters, streaming
        self.script = [*llm.forced, *(token for token in prompt if token > 2)]
        self.finished = self._aborted = False
        # A test sets one of these to end the request from the executor's side.
        self.error = self.ends_as = None
        certain = [{token: SimpleNamespace(logprob=0.0, rank=1)} for token in llm.forced]
        self.outputs = [
            SimpleNamespace(token_ids=[*llm.forced], logprobs=[*certain], finish_reason=None)
            for _ in range(parameters.n)
        ]

    def aborted(self):
        return self._aborted

    def abort(self):
        self.llm.require_one_thread()
        self._aborted = True
        _record("abort", len(self.outputs[0].token_ids))
        if self in self.llm.waiting:
            self.llm.waiting.remove(self)
            self.llm.unanswered.append(self)
        else:
            self.llm.release(self)

    async def __aiter__(self):
        while self in self.llm.waiting or self in self.llm.unanswered:
            await asyncio.sleep(0.001)
        while not self.finished:
            # With several sequences, a response advances only one.
            for output in [output for output in self.outputs if not output.finish_reason]:
                await asyncio.sleep(0.001)
                self._fail_if_told()
                self._step(output)
                self.finished = all(output.finish_reason for output in self.outputs)
                if self.finished:
                    self.llm.release(self)
                if self.streaming or self.finished:
                    yield self

    def _fail_if_told(self):
        if self.error:
            self.llm.release(self)
            # Each sequence sends the error, and the proxy does not survive the second.
            self.llm.shut_down |= self.parameters.n > 1 and not self.parameters.use_beam_search
            raise RequestError(self.error)

    def _step(self, output):
        p, ids, cpp = self.parameters, output.token_ids, self.llm.cpp_sampler
        if self._aborted or self.ends_as:
            output.finish_reason = self.ends_as or "cancelled"
            return
        ended = len(ids) >= len(self.script) and p.end_id != -1
        token = p.end_id if ended else self.script[len(ids) % len(self.script)]
        honours_bad_words = p.bad is not None and (cpp or __version__ >= "1.3")
        if honours_bad_words and any(_ends([*ids, token], word) for word in p._bad_word_ids):
            token += 1
        if not (ended and cpp):
            ids.append(token)
            if p.logprobs is not None and (p.logprobs or __version__ >= "1.3"):
                output.logprobs.append({token + cpp: SimpleNamespace(logprob=-0.25, rank=1)})
        stops = [w for w in (p._stop_word_ids if p.stop is not None else []) if _ends(ids, w)]
        if stops and not p.include_stop_str_in_output:
            del ids[-len(stops[0]) :]
        if ended or stops or len(ids) >= p.max_tokens:
            output.finish_reason = "stop" if ended or stops else "length"


def _ends(ids, word):
    return ids[-len(word) :] == word


class LLM:
    def __init__(self, model, skip_tokenizer_init=False, **arguments):
        self.cpp_sampler = arguments.get("sampler_type") == "TRTLLMSampler"
        if self.cpp_sampler and __version__ >= "1.3":
            raise ValueError("TRTLLMSampler was removed")
        if "speculative_config" in arguments:
            assert type(arguments["speculative_config"]) is not dict
            assert not self.cpp_sampler, "it decodes one token in each step"
        self.max_batch_size = arguments.get("max_batch_size", 2048)
        self.active, self.waiting = [], []
        self.unanswered = []
        """Aborted while they waited. They get no response, and are never freed."""
        self.shut_down = False
        self.skips_tokenizer, self.thread, self.requests = skip_tokenizer_init, None, []
        self.max_beam_width = arguments.get("max_beam_width", 1)
        if "guided_decoding_backend" in arguments:
            assert not skip_tokenizer_init, "a guide needs the tokenizer"
        # The model's name stands for its config.
        self.whisper, self.forced = "whisper" in model, [0] if "bart" in model else []
        self._generation_config = SimpleNamespace(suppress_tokens=[NO_SPEECH])
        if self.whisper or self.forced:
            assert arguments["kv_cache_config"]["cross_kv_cache_fraction"]
        _record("LLM", {"model": model, **arguments})

    def require_one_thread(self):
        self.thread = self.thread or threading.current_thread()
        assert self.thread is threading.current_thread(), "the executor's socket has no lock"

    def generate_async(self, inputs, sampling_params=None, lora_request=None, *, streaming=False):
        self.require_one_thread()
        asyncio.get_running_loop()  # Without one, the result cannot be awaited.
        if self.shut_down:
            raise RuntimeError("LLM is shutting down")
        self.inputs, self.lora_request = inputs, lora_request
        if self.whisper:
            inputs = self._hear(inputs)
        if self.forced and sampling_params.max_tokens < 2:
            raise ValueError("BART requires max_tokens >= 2")
        assert all(type(token) is int for token in inputs)
        if self.skips_tokenizer and sampling_params.end_id is None:
            raise ValueError("tokenizer is required to reset end_id if it is None")
        width = sampling_params.best_of if sampling_params.use_beam_search else 1
        if width != self.max_beam_width:
            raise RequestError("Request beam width is not equal to max_beam_width")
        self.requests.append(sampling_params)
        result = _Result(self, inputs, sampling_params, streaming)
        (self.active if len(self.active) < self.max_batch_size else self.waiting).append(result)
        return result

    def release(self, result):
        if result in self.active:
            self.active.remove(result)
            self.active += self.waiting[:1]
            del self.waiting[:1]

    def _hear(self, inputs):
        """Every clip is the no-speech token, unless that is suppressed."""
        [(waveform, rate)] = inputs["multi_modal_data"]["audio"]
        assert rate == 16_000
        assert waveform.ndim == 1
        assert inputs["prompt"].startswith("<|startoftranscript|>")
        return [NO_SPEECH + (NO_SPEECH in (self._generation_config.suppress_tokens or ()))]

    def shutdown(self):
        _record("shutdown", True)
