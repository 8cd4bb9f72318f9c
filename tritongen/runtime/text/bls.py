"""`tensorrt_llm_bls`: the ensemble's job with state, which exact streams and stop words need."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import settings, wordlists
from ..bls.orchestration import OpenRequest, Orchestrator
from ..bls.settings import EngineLink
from ..inputs import RequestError, Tensors, column, scalar, strings
from ..vocabulary import Vocabulary
from .generation import Generation, ResponsePlan
from .prompts import PromptBuilder, TextPrompt
from .settings import TextSettings
from .stream import TextStream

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
        self._prompts = PromptBuilder(self._vocabulary, self._settings)
        self._orchestrator = Orchestrator(self._link, self._answer)

    def execute(self, requests: list[Any]) -> None:
        self._orchestrator.execute(requests)

    def finalize(self) -> None:
        self._orchestrator.close()

    def _answer(self, client: OpenRequest, request: Tensors) -> None:
        ids = self._prompts.tokenize(self._prompts.texts(request))
        rows = [{k: v[row : row + 1] for k, v in request.items()} for row in range(len(ids))]
        prompts = [self._prompts.prompt(row, 0, ids[index]) for index, row in enumerate(rows)]
        crowded = client.engine.is_crowded
        plans = [
            self._plan(row, prompts[index], index if len(rows) > 1 else None, crowded)
            for index, row in enumerate(rows)
        ]
        client.reply.parts = sum(plan.sequences for plan in plans)
        if not self._link.decoupled:
            _refuse_what_needs_decoupling(request, client.reply.parts)
        # Each prompt is an engine request of its own, so that it can be stopped alone.
        for others in zip(rows[1:], prompts[1:], plans[1:], strict=True):
            client.start(self._generate, client, *others)
        self._generate(client, rows[0], prompts[0], plans[0])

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
        engine_streams = self._link.decoupled and beams == 1 and (streams or watch)
        decoder_prompt = prompt.decoder_ids or prompt.ids
        echoes = not streams and not scalar(
            row, "exclude_input_in_output", 0, not self._link.echoes
        )
        every_response = {} if batch_index is None else {"batch_index": column([batch_index])}
        if scalar(row, "return_num_input_tokens", 0):
            every_response["num_input_tokens"] = column([len(prompt.ids)])
        room = self._settings.max_seq_len - len(decoder_prompt)
        return ResponsePlan(
            engine_streams=engine_streams,
            client_streams=streams,
            shares_chunks=self._link.longest_pause_ms > 0,
            beams=beams,
            sequences=scalar(row, "num_return_sequences", 0, 1) if beams == 1 else 1,
            skip=len(decoder_prompt) if self._link.echoes and not engine_streams else 0,
            echo=self._vocabulary.decode(decoder_prompt, opens_text=True) if echoes else "",
            budget=min(scalar(row, "max_tokens", 0), room),
            end_ids=frozenset(w[0] for w in prompt.other_ends + prompt.stop_words if len(w) == 1),
            every_response=every_response,
            counts_output=bool(scalar(row, "return_num_output_tokens", 0)),
        )

    def _generate(
        self, client: OpenRequest, row: Tensors, prompt: TextPrompt, plan: ResponsePlan
    ) -> None:
        stop_words = strings(row, "stop_words", 0)
        opens_text = bool(prompt.decoder_ids) and (
            prompt.decoder_ids == self._settings.decoder_start_ids
        )
        generation = Generation(plan, lambda: TextStream(self._vocabulary, stop_words, opens_text))
        outputs = self._outputs(row, plan)
        call = client.call(self._engine_inputs(row, prompt, plan), outputs)
        if plan.beams == 1 and plan.shares_chunks and not outputs:
            chunks = map(generation.take_tokens, call.tokens())
        else:
            chunks = map(generation.take, call.responses())
        reply = client.reply
        for burst in chunks:
            for tensors, is_last in burst:
                reply.send(tensors, ends_part=is_last)
            if plan.engine_streams and generation.done:
                call.stop()
        for tensors in generation.finish():
            reply.send(tensors, ends_part=True)

    def _engine_inputs(self, row: Tensors, prompt: TextPrompt, plan: ResponsePlan) -> Tensors:
        # The engine would also match a word that begins in the prompt. The text is checked anyway.
        before = prompt.decoder_ids or prompt.ids
        safe = [
            word
            for word in prompt.stop_words
            if not any(wordlists.ends_with(before, word[:n]) for n in range(1, len(word)))
        ]
        tensors = self._prompts.tensors([replace(prompt, stop_words=safe)], row)
        tensors.update((name, row[ours]) for ours, name in self._link.inputs.items() if ours in row)
        if plan.engine_streams:
            tensors["streaming"] = column([True], np.bool_)
        return tensors

    def _outputs(self, row: Tensors, plan: ResponsePlan) -> list[str]:
        return [
            name
            for name in self._link.outputs
            if (
                plan.sequences > 1
                if name == "sequence_index"
                else scalar(row, _ASKED_BY.get(name, "return_perf_metrics"), 0)
            )
        ]


def _refuse_what_needs_decoupling(request: Tensors, responses: int) -> None:
    if "stream" in request and request["stream"].any():
        raise RequestError("Streaming is only supported if model is deployed using decoupled mode.")
    if responses > 1:
        raise RequestError(
            "Batch size > 1 requires the tensorrt_llm backend to be using decoupled transaction "
            "policy, and so does num_return_sequences > 1"
        )
