"""Tokens from `tensorrt_llm.LLM`. Written from its source; not yet run on TensorRT-LLM itself."""

import asyncio
import re
import threading
import warnings
from collections.abc import Mapping
from typing import Any

from .contract import Contract
from .producer import Beam, Cancel, Guide, Job, Listener, Progress

_SAMPLE_RATE = 16_000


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
    def __init__(self, arguments: Mapping[str, Any], contract: Contract) -> None:
        import tensorrt_llm

        self._contract = contract
        # BART's forced first token is returned, and counts against `max_tokens`.
        self._forced = len(contract.decoder_prompt[1:])
        self._cpp_sampler = needs_cpp_sampler(tensorrt_llm.__version__)
        sampler = {"sampler_type": "TRTLLMSampler"} if self._cpp_sampler else {}
        self._sampling_params = tensorrt_llm.SamplingParams
        tokenizes = "guided_decoding_backend" in arguments or bool(contract.control_tokens)
        self._llm = tensorrt_llm.LLM(**arguments, **sampler, skip_tokenizer_init=not tokenizes)
        if contract.control_tokens:
            _suppress_nothing(self._llm)
        # `generate_async` and `abort` are not thread-safe, and all results must share one loop.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, job: Job, listen: Listener) -> Cancel:
        results: list[Any] = []

        def begin() -> None:
            task = self._loop.create_task(self._generate(job, listen, results))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        def abort() -> None:
            if results and not (results[0].finished or results[0].aborted()):
                results[0].abort()

        def cancel() -> None:
            # One more turn of the loop, in which a task that has only just begun submits its job.
            self._loop.call_soon_threadsafe(self._loop.call_soon, abort)

        self._loop.call_soon_threadsafe(begin)
        return cancel

    def close(self) -> None:
        self._llm.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _generate(self, job: Job, listen: Listener, results: list[Any]) -> None:
        try:
            # Streamed even for a whole reply, so that the health check can see the engine work.
            streaming = job.streaming or job.beam_width == 1
            result = self._llm.generate_async(
                self._inputs(job), sampling_params=self._parameters(job), streaming=streaming
            )
            results.append(result)
            sequences = [_OutputReader(job, index, self._forced) for index in range(job.responders)]
            async for _ in result:
                for sequence in sequences:
                    if progress := sequence.advance(result.outputs, result.finished):
                        listen(progress)
        except Exception as error:
            listen(error)

    def _inputs(self, job: Job) -> Any:
        if job.encoder_input is None:
            return job.prompt
        if not (names := self._contract.control_tokens):
            return job.encoder_input.tolist()
        return {
            "prompt": "".join(names[token - job.prompt[0]] for token in job.prompt),
            "multi_modal_data": {"audio": [(job.encoder_input, _SAMPLE_RATE)]},
        }

    def _parameters(self, job: Job) -> Any:
        beams = job.beam_width > 1
        end_id = -1 if job.end_id is None else job.end_id
        # Greedy must be said: what is left unset may be taken from the model's generation config.
        options: dict[str, Any] = {"top_k": 1}
        if beams:
            count = job.sequences if job.sequences > 1 else job.beam_width
            options = {"use_beam_search": True, "best_of": job.beam_width, "n": count}
            options["length_penalty"] = job.length_penalty
        elif not job.greedy:
            # Here a top-p of 0 would mean greedy, where the backend takes it as unset.
            options = {"top_k": job.top_k or None, "top_p": job.top_p or None}
            options["temperature"] = job.temperature
        if job.guide:
            options["guided_decoding"] = _guided_decoding(job.guide)
        parameters = self._sampling_params(
            **{"n": job.sequences, **options},
            max_tokens=job.max_tokens + self._forced,
            end_id=end_id,
            pad_id=max(end_id, 0),
            min_tokens=job.min_tokens if job.end_id is not None else None,
            seed=job.seed,
            repetition_penalty=job.repetition_penalty,
            presence_penalty=job.presence_penalty,
            frequency_penalty=job.frequency_penalty,
            embedding_bias=None if job.bias is None else job.bias.tolist(),
            # The sampled token's log-prob is `1` to the C++ sampler, to which `0` means none.
            logprobs=int(self._cpp_sampler) if job.wants_log_probs else None,
            include_stop_str_in_output=True,
            detokenize=False,
        )
        # Words of several tokens have no public field. These private ones count only while
        # `stop` and `bad` hold a string for each word, which is not read without a tokenizer.
        if job.stop_words:
            parameters.stop = [str(word) for word in job.stop_words]
            parameters._stop_word_ids = [list(word) for word in job.stop_words]
        if job.bad_words:
            parameters.bad = [str(word) for word in job.bad_words]
            parameters._bad_word_ids = [list(word) for word in job.bad_words]
        return parameters


def _guided_decoding(guide: Guide) -> Any:
    from tensorrt_llm.sampling_params import GuidedDecodingParams

    if guide.kind == "json":
        return GuidedDecodingParams(json_object=True)
    field = {"json_schema": "json", "regex": "regex", "ebnf_grammar": "grammar"}[guide.kind]
    return GuidedDecodingParams(**{field: guide.text})


def _suppress_nothing(llm: Any) -> None:
    """Leaves it to each request's bad words which of Whisper's tokens are suppressed.

    `LLM()` would ban those of the generation config, the no-speech token and the tasks among them,
    and has no public switch for that.
    """
    if not hasattr(llm, "_generation_config"):
        warnings.warn(
            "LLM() may suppress the no-speech token, and so hear words in noise", stacklevel=1
        )
    elif config := llm._generation_config:
        config.suppress_tokens = config.begin_suppress_tokens = None


class _OutputReader:
    """Follows the cumulative outputs of one returned sequence, or of all the beams."""

    def __init__(self, job: Job, index: int, skipped: int) -> None:
        self._skipped = skipped
        self._job = job
        self._index = index
        self._beam = Beam()
        self._done = False

    def advance(self, outputs: list[Any], finished: bool) -> Progress | None:
        if self._done:
            return None
        if self._job.beam_width > 1:
            self._done = finished
            return Progress([self._extend(Beam(), output) for output in outputs], finished)
        output, known = outputs[self._index], len(self._beam.tokens)
        self._done = finished or output.finish_reason is not None
        self._extend(self._beam, output)
        if self._done or len(self._beam.tokens) > known:
            return Progress([self._beam], self._done, self._index)
        return None

    def _extend(self, beam: Beam, output: Any) -> Beam:
        for position in range(self._skipped + len(beam.tokens), len(output.token_ids)):
            token = output.token_ids[position]
            # One sampler keeps the end token; the backend's contract leaves it out.
            if token == self._job.end_id:
                break
            beam.tokens.append(token)
            if self._job.wants_log_probs:
                entries = output.logprobs[position]
                # The C++ sampler gives one entry, which in a batch can bear another token's id.
                beam.log_probs.append(entries.get(token, next(iter(entries.values()))).logprob)
        return beam
