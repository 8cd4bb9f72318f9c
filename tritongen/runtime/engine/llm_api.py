"""Tokens from `tensorrt_llm.LLM`. Tested on its Python classes, but not yet run on a GPU."""

import asyncio
import re
import threading
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from ..inputs import EngineError, EngineUnavailable, RequestError
from ..transformers4 import readable_model
from .contract import Contract
from .llm_requests import LlmRequests
from .producer import Beam, Cancel, Job, Listener, Progress

# `LLM()` raises its own `RequestError` for a bad request and for a failed batch alike.
_CLIENT_ERRORS = re.compile(
    "should not exceed max_num_tokens|`default_max_tokens`|Token ID out of range"
    "|is not equal to max_beam_width|Guided decoding error"
)
_DRAFT_MODEL = "speculative_model_dir"
_SHUT_DOWN = "LLM is shutting down"


def needs_cpp_sampler(version: str) -> bool:
    """Whether this version's default sampler silently ignores bad words, penalties and seeds.

    The C++ sampler honours them. It was last offered in 1.3.0rc24.
    """
    match = re.match(r"(\d+)\.(\d+)\.\d+(?:rc(\d+))?", version)
    if match is None:
        return False
    series, candidate = (int(match[1]), int(match[2])), match[3]
    return series < (1, 3) or (series == (1, 3) and candidate is not None and int(candidate) <= 24)


class LlmProducer:
    """Each sequence is a request of its own to `LLM()`. The sequences of one request would each
    send an error when it fails, and the second error would shut `LLM()` down.
    """

    def __init__(self, arguments: Mapping[str, Any], contract: Contract) -> None:
        import tensorrt_llm

        # The C++ sampler takes one token in each step, so it cannot check a draft.
        speculates = "speculative_config" in arguments
        cpp_sampler = needs_cpp_sampler(tensorrt_llm.__version__) and not speculates
        self._requests = LlmRequests(contract, cpp_sampler)
        self._llm = _load(arguments, contract, cpp_sampler)
        # Requests wait here, because `LLM()` never answers or frees one that is aborted while it
        # waits in its own queue.
        self._slots = asyncio.Semaphore(_max_active_requests(arguments, contract))
        # `generate_async` and `abort` are not thread-safe, and all results must share one loop.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._running: dict[asyncio.Task[None], _Sequence] = {}

    def start(self, job: Job, listen: Listener) -> Cancel:
        tasks: list[asyncio.Task[None]] = []

        def begin() -> None:
            for index in range(job.responders):
                sequence = _Sequence(job, index, self._requests.forced_tokens, listen)
                task = self._loop.create_task(self._generate(sequence))
                task.add_done_callback(self._finish)
                self._running[task] = sequence
                tasks.append(task)

        def cancel_tasks() -> None:
            while tasks:
                tasks.pop().cancel()

        def cancel() -> None:
            self._loop.call_soon_threadsafe(cancel_tasks)

        self._loop.call_soon_threadsafe(begin)
        return cancel

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._cancel_all(), self._loop).result()
        self._llm.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _cancel_all(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _generate(self, sequence: "_Sequence") -> None:
        async with self._slots:
            arguments = self._requests.arguments(sequence.job, sequence.index)
            result = self._llm.generate_async(**arguments)
            try:
                async for _ in result:
                    sequence.advance(result.outputs, result.finished)
            except asyncio.CancelledError:
                # A sequence has ended here only if `LLM()` has shut down.
                if not sequence.ended:
                    result.abort()
                raise

    def _finish(self, task: "asyncio.Task[None]") -> None:
        sequence = self._running.pop(task)
        if task.cancelled():
            sequence.cancel()
        elif isinstance(error := task.exception(), Exception):
            sequence.fail(error := _translated(error))
            if isinstance(error, EngineUnavailable):
                # Its workers are gone, so the other requests would wait for ever.
                for other, waiting in self._running.items():
                    waiting.fail(error)
                    other.cancel()


def _load(arguments: Mapping[str, Any], contract: Contract, cpp_sampler: bool) -> Any:
    from tensorrt_llm import LLM
    from tensorrt_llm.llmapi.llm_utils import update_llm_args_with_extra_dict

    if contract.adapters and "lora_config" not in arguments:
        raise ValueError("without lora_config, LLM() would ignore the adapters: render again")
    arguments = deepcopy(dict(arguments))
    arguments["model"] = readable_model(arguments["model"], arguments.get("revision"))
    if draft := (speculation := arguments.get("speculative_config", {})).get(_DRAFT_MODEL):
        speculation[_DRAFT_MODEL] = readable_model(draft)
    # It turns sections into their classes: `LLM()` takes no dict as `speculative_config`.
    arguments = update_llm_args_with_extra_dict({}, arguments)
    sampler = {"sampler_type": "TRTLLMSampler"} if cpp_sampler else {}
    tokenizes = "guided_decoding_backend" in arguments or bool(contract.control_tokens)
    llm = LLM(**arguments, **sampler, skip_tokenizer_init=not tokenizes)
    if contract.control_tokens:
        _clear_suppressed_tokens(llm)
    return llm


def _max_active_requests(arguments: Mapping[str, Any], contract: Contract) -> int:
    """Each pipeline stage has a batch, and so has each rank under attention data parallelism."""
    batches: int = arguments.get("pipeline_parallel_size", 1)
    if arguments.get("enable_attention_dp"):
        batches *= arguments.get("tensor_parallel_size", 1)
    return contract.max_batch_size * batches


def _translated(error: Exception) -> Exception:
    """As the error that says whose fault it is. What is left is logged as an internal error."""
    from tensorrt_llm.llmapi import RequestError as LlmError

    if str(error) == _SHUT_DOWN:
        return EngineUnavailable("TensorRT-LLM has shut down after an error: see the server's log")
    if isinstance(error, LlmError):
        kind = RequestError if _CLIENT_ERRORS.search(str(error)) else EngineError
        return kind(str(error))
    return error


def _clear_suppressed_tokens(llm: Any) -> None:
    """Leaves it to each request's bad words which of Whisper's tokens are suppressed.

    `LLM()` would ban those of the generation config, the no-speech token and the tasks among them,
    and has no public switch for that.
    """
    if not hasattr(llm, "_generation_config"):
        llm.shutdown()
        raise RuntimeError(
            "this TensorRT-LLM may suppress Whisper's no-speech token, and so transcribe noise as "
            "words: serve Whisper on an engine"
        )
    if config := llm._generation_config:
        config.suppress_tokens = config.begin_suppress_tokens = None


class _Sequence:
    """Follows the cumulative outputs of one returned sequence, or of all the beams."""

    def __init__(self, job: Job, index: int, skipped: int, listen: Listener) -> None:
        self.job = job
        self.index = index
        self.ended = False
        self._skipped = skipped
        self._listen = listen
        self._beams = [Beam()]
        self._report_due = False

    def advance(self, outputs: list[Any], finished: bool) -> None:
        if finished and (reason := outputs[0].finish_reason) in ("cancelled", "timeout"):
            raise EngineError(f"TensorRT-LLM ended the request before it was complete: {reason}")
        known = len(self._beams[0].tokens)
        if self.job.beam_width > 1:
            self._beams = [self._extend(Beam(), output) for output in outputs]
        elif len(self._extend(self._beams[0], outputs[0]).tokens) == known and not finished:
            return
        if finished:
            self._listen(Progress(self._beams, True, self.index))
            self.ended = True
        elif not self._report_due:
            # Responses that are already waiting are read first, and go to Triton as one. Sending
            # is most of a token's cost, so a model that has fallen behind catches up.
            self._report_due = True
            asyncio.get_running_loop().call_soon(self._report)

    def _report(self) -> None:
        self._report_due = False
        if not self.ended:
            self._listen(Progress(self._beams, False, self.index))

    def cancel(self) -> None:
        self._end(Progress(self._beams, True, self.index, cancelled=True))

    def fail(self, error: Exception) -> None:
        self._end(error)

    def _end(self, event: Progress | Exception) -> None:
        if not self.ended:
            self.ended = True
            self._listen(event)

    def _extend(self, beam: Beam, output: Any) -> Beam:
        for position in range(self._skipped + len(beam.tokens), len(output.token_ids)):
            token = output.token_ids[position]
            # One sampler keeps the end token; the backend's contract leaves it out.
            if token == self.job.end_id:
                break
            beam.tokens.append(token)
            if self.job.wants_log_probs:
                entries = output.logprobs[position]
                # The C++ sampler gives one entry, which in a batch can bear another token's id.
                beam.log_probs.append(entries.get(token, next(iter(entries.values()))).logprob)
        return beam
