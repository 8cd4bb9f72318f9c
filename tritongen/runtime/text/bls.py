"""`tensorrt_llm_bls`: the ensemble's job with state, which exact streams and stop words need."""

import re
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from .. import settings, wordlists
from ..bls.orchestration import OpenRequest, Orchestrator
from ..bls.settings import EngineLink
from ..inputs import EngineError, RequestError, Tensors, column, scalar, strings
from ..sampling_limits import NO_TOKEN_LIMIT
from ..vocabulary import Vocabulary
from .generation import Generation, ResponsePlan
from .guides import GUIDE
from .limits import check_lora, check_request
from .prompts import PromptBuilder, TextPrompt
from .settings import TextSettings
from .sources import PromptSources
from .stop_words import StopWords
from .stream import TextStream

# The text is checked for every stop word, so the engine is spared long words and long lists.
_LONGEST_ENGINE_STOP = 32
_MOST_ENGINE_STOPS = 256
_BLAMES_THE_GUIDE = re.compile("guide|grammar|schema", re.IGNORECASE)
_ASKED_BY = {
    "cum_log_probs": "return_log_probs",
    "output_log_probs": "return_log_probs",
    "context_logits": "return_context_logits",
    "generation_logits": "return_generation_logits",
}


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        self._settings = settings.load(TextSettings, folder)
        self._link = settings.load(EngineLink, folder)
        self._vocabulary = Vocabulary.load(folder, hidden=self._settings.end_ids)
        self._sources = PromptSources(self._vocabulary, self._settings, folder)
        self._prompts = PromptBuilder(self._vocabulary, self._settings)
        self._orchestrator = Orchestrator(self._link, self._answer)

    def execute(self, requests: list[Any]) -> None:
        self._orchestrator.execute(requests)

    def finalize(self) -> None:
        self._orchestrator.close()

    def _answer(self, client: OpenRequest, request: Tensors) -> None:
        check_request(request, self._settings)
        check_lora({*request, *(tensor.name() for tensor in client.bfloat16_inputs)})
        ids = self._sources.tokenize(self._sources.read(request))
        if client.bfloat16_inputs and len(ids) > 1:
            raise RequestError("send BF16 lora_weights with one prompt, or ask the ensemble")
        # The rows of a batch often have the same stop words.
        stops_of = cache(partial(StopWords, hidden_names=self._vocabulary.hidden_names))
        crowded, jobs = client.engine.is_crowded, []
        for index, prompt in enumerate(self._prompts.prompts(request, ids)):
            row = {name: array[index : index + 1] for name, array in request.items()}
            plan = self._plan(row, prompt, index if len(ids) > 1 else None, crowded)
            jobs.append((row, prompt, plan, stops_of(tuple(strings(row, "stop_words", 0)))))
        client.reply.parts = sum(plan.sequences for _, _, plan, _ in jobs)
        # Each prompt is an engine request of its own, so that it can be stopped alone.
        for job in jobs[1:]:
            client.start(self._generate, client, *job)
        self._generate(client, *jobs[0])

    def _budget(self, row: Tensors, prompt: TextPrompt) -> int:
        """How many tokens the engine is asked for."""
        wanted: int = scalar(row, "max_tokens", 0)
        length = len(prompt.decoder_ids or prompt.ids)
        if scalar(row, "stream", 0):
            if wanted >= NO_TOKEN_LIMIT:
                wanted = self._settings.longest_stream - length
            self._prompts.check_stream(prompt, wanted)
        return min(wanted, self._settings.max_seq_len - length)

    def _plan(
        self, row: Tensors, prompt: TextPrompt, batch_index: int | None, crowded: bool
    ) -> ResponsePlan:
        beams = scalar(row, "beam_width", 0, 1)
        streams = bool(scalar(row, "stream", 0))
        logits = scalar(row, "return_context_logits", 0) or scalar(
            row, "return_generation_logits", 0
        )
        # Seeing the tokens as they come lets a stop word end the engine's work, and frees a slot of
        # the BLS thread pool at the first token. Beams cannot stream, as their tokens can change.
        watch = (crowded or any(strings(row, "stop_words", 0))) and not logits
        decoder_prompt, budget = prompt.decoder_ids or prompt.ids, self._budget(row, prompt)
        watch = watch and len(decoder_prompt) + budget <= self._settings.longest_stream
        engine_streams = self._link.decoupled and beams == 1 and (streams or watch)
        echoes = not streams and not scalar(
            row, "exclude_input_in_output", 0, not self._link.echoes
        )
        every_response = {} if batch_index is None else {"batch_index": column([batch_index])}
        if scalar(row, "return_num_input_tokens", 0):
            every_response["num_input_tokens"] = column([len(prompt.ids)])
        logs_tokens = bool(scalar(row, "return_token_log_probs", 0))
        return ResponsePlan(
            engine_streams=engine_streams,
            client_streams=streams,
            shares_chunks=self._link.longest_pause_ms > 0,
            beams=beams,
            sequences=scalar(row, "num_return_sequences", 0, 1) if beams == 1 else 1,
            skip=len(decoder_prompt) if self._link.echoes and not engine_streams else 0,
            echo=self._vocabulary.decode(decoder_prompt, opens_text=True) if echoes else "",
            budget=budget,
            end_ids=frozenset(w[0] for w in prompt.other_ends + prompt.stop_words if len(w) == 1),
            every_response=every_response,
            counts_output=bool(scalar(row, "return_num_output_tokens", 0)),
            logs_tokens=logs_tokens,
            withheld=() if scalar(row, "return_log_probs", 0) else ("output_log_probs",),
        )

    def _generate(
        self,
        client: OpenRequest,
        row: Tensors,
        prompt: TextPrompt,
        plan: ResponsePlan,
        stops: StopWords,
    ) -> None:
        start = self._settings.decoder_start_ids
        opens_text = bool(start) and prompt.decoder_ids == start
        generation = Generation(plan, partial(TextStream, self._vocabulary, stops, opens_text))
        outputs = self._outputs(row, plan)
        call = client.call(self._engine_inputs(row, prompt, plan), outputs)
        if plan.beams == 1 and plan.shares_chunks and not outputs:
            chunks = map(generation.take_tokens, call.tokens())
        else:
            chunks = map(generation.take, call.responses())
        reply = client.reply
        try:
            for burst in chunks:
                for tensors, is_last in burst:
                    reply.send(tensors, ends_part=is_last)
                if plan.engine_streams and generation.done:
                    call.stop()
        except EngineError as error:
            # Triton drops the status of a call's error, so only its text can blame the client.
            if GUIDE in row and _BLAMES_THE_GUIDE.search(str(error)):
                raise RequestError(str(error)) from None
            raise
        for tensors in generation.finish():
            reply.send(tensors, ends_part=True)

    def _engine_inputs(self, row: Tensors, prompt: TextPrompt, plan: ResponsePlan) -> Tensors:
        # The engine would also match a word that begins in the prompt. The text is checked anyway.
        before = prompt.decoder_ids or prompt.ids
        safe = [
            word
            for word in prompt.stop_words
            if len(word) <= _LONGEST_ENGINE_STOP
            and not any(wordlists.ends_with(before, word[:n]) for n in range(1, len(word)))
        ]
        safe = safe[:_MOST_ENGINE_STOPS] if plan.engine_streams else safe
        tensors = self._prompts.tensors([replace(prompt, stop_words=safe)], row)
        tensors.update((name, row[ours]) for ours, name in self._link.inputs.items() if ours in row)
        tensors["request_output_len"] = column([plan.budget])
        if plan.logs_tokens:
            tensors["return_log_probs"] = column([True], np.bool_)
        if plan.engine_streams:
            tensors["streaming"] = column([True], np.bool_)
        return tensors

    def _outputs(self, row: Tensors, plan: ResponsePlan) -> list[str]:
        needed = {"sequence_index": plan.sequences > 1, "output_log_probs": plan.logs_tokens}
        asked = (n for n in self._link.outputs if n != "sequence_index")
        outputs = [n for n in asked if scalar(row, _ASKED_BY.get(n, "return_perf_metrics"), 0)]
        return outputs + [name for name in needed if needed[name] and name not in outputs]
