"""A job, as the arguments of `LLM.generate_async`."""

from typing import Any

from ..inputs import RequestError
from .contract import Contract
from .producer import Guide, Job

_SAMPLE_RATE = 16_000
_GUIDE_FIELDS = {"json_schema": "json", "regex": "regex", "ebnf_grammar": "grammar"}


class LlmRequests:
    def __init__(self, contract: Contract, cpp_sampler: bool) -> None:
        from tensorrt_llm import SamplingParams
        from tensorrt_llm.llmapi import LoRARequest

        self._sampling_params = SamplingParams
        self._control_tokens = contract.control_tokens
        self._cpp_sampler = cpp_sampler
        self.forced_tokens = len(contract.decoder_prompt[1:])
        """BART's forced first token is returned, and counts against `max_tokens`."""
        # The number tells adapters apart in the LoRA cache and in the KV cache.
        self._adapters = {
            name: LoRARequest(name, number, folder)
            for number, (name, folder) in enumerate(contract.adapters.items(), start=1)
        }

    def arguments(self, job: Job, sequence: int) -> dict[str, Any]:
        try:
            parameters = self._parameters(job, sequence)
        except ValueError as error:
            raise RequestError(str(error)) from None
        return {
            "inputs": self._inputs(job),
            "sampling_params": parameters,
            "lora_request": self._adapters[job.adapter] if job.adapter else None,
            # Streamed even for a whole reply, so that the health check can see the engine work.
            "streaming": job.streaming or job.beam_width == 1,
        }

    def _inputs(self, job: Job) -> Any:
        if job.encoder_input is None:
            return job.prompt
        if not (names := self._control_tokens):
            return job.encoder_input.tolist()
        return {
            "prompt": "".join(names[token - job.prompt[0]] for token in job.prompt),
            "multi_modal_data": {"audio": [(job.encoder_input, _SAMPLE_RATE)]},
        }

    def _parameters(self, job: Job, sequence: int) -> Any:
        end_id = -1 if job.end_id is None else job.end_id
        parameters = self._sampling_params(
            **_strategy(job),
            max_tokens=job.max_tokens + self.forced_tokens,
            end_id=end_id,
            pad_id=max(end_id, 0),
            min_tokens=job.min_tokens if job.end_id is not None else None,
            seed=job.seed_of(sequence),
            repetition_penalty=job.repetition_penalty,
            presence_penalty=job.presence_penalty,
            frequency_penalty=job.frequency_penalty,
            embedding_bias=job.bias,
            guided_decoding=job.guide and _guided_decoding(job.guide),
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


def _strategy(job: Job) -> dict[str, Any]:
    if job.beam_width > 1:
        return {
            "use_beam_search": True,
            "best_of": job.beam_width,
            "n": job.sequences if job.sequences > 1 else job.beam_width,
            "length_penalty": job.length_penalty,
        }
    if job.greedy:
        # It must be said: what is left unset may be taken from the model's generation config.
        return {"top_k": 1}
    # Here a top-p of 0 would mean greedy, where the backend takes it as unset.
    return {"top_k": job.top_k or None, "top_p": job.top_p or None, "temperature": job.temperature}


def _guided_decoding(guide: Guide) -> Any:
    from tensorrt_llm.sampling_params import GuidedDecodingParams

    if guide.kind == "json":
        return GuidedDecodingParams(json_object=True)
    return GuidedDecodingParams(**{_GUIDE_FIELDS[guide.kind]: guide.text})
