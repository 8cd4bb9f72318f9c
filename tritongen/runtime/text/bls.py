"""`tensorrt_llm_bls`: the ensemble's job with state, which exact streams and stop words need."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import settings, wordlists
from ..bls.orchestration import Exchange, Orchestrator
from ..bls.settings import EngineLink
from ..inputs import RequestError, Tensors, column, scalar, strings
from ..vocabulary import Vocabulary
from .generation import Generation, Shape
from .prompts import Prompt, Prompter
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
        self._prompter = Prompter(self._vocabulary, self._settings)
        self._orchestrator = Orchestrator(self._link, self._answer)

    def execute(self, requests: list[Any]) -> None:
        self._orchestrator.execute(requests)

    def finalize(self) -> None:
        self._orchestrator.close()

    def _answer(self, exchange: Exchange, request: Tensors) -> None:
        ids = self._prompter.tokenize(self._prompter.texts(request))
        rows = [{k: v[row : row + 1] for k, v in request.items()} for row in range(len(ids))]
        prompts = [self._prompter.prompt(row, 0, ids[index]) for index, row in enumerate(rows)]
        crowded = exchange.engine.is_crowded
        shapes = [
            self._shape(row, prompts[index], index if len(rows) > 1 else None, crowded)
            for index, row in enumerate(rows)
        ]
        exchange.reply.parts = sum(shape.sequences for shape in shapes)
        if not self._link.decoupled:
            _refuse_what_needs_decoupling(request, exchange.reply.parts)
        # Each prompt is an engine request of its own, so that it can be stopped alone.
        for others in zip(rows[1:], prompts[1:], shapes[1:], strict=True):
            exchange.start(self._generate, exchange, *others)
        self._generate(exchange, rows[0], prompts[0], shapes[0])

    def _shape(self, row: Tensors, prompt: Prompt, batch_index: int | None, crowded: bool) -> Shape:
        beams = scalar(row, "beam_width", 0, 1)
        streams = bool(scalar(row, "stream", 0))
        logits = scalar(row, "return_context_logits", 0) or scalar(
            row, "return_generation_logits", 0
        )
        # Seeing the tokens as they come lets a stop word end the engine's work, and gives a call's
        # turn back at the first. Beams cannot be deltas, because later tokens change earlier ones.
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
        return Shape(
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

    def _generate(self, exchange: Exchange, row: Tensors, prompt: Prompt, shape: Shape) -> None:
        stop_words = strings(row, "stop_words", 0)
        opens_text = bool(prompt.decoder_ids) and (
            prompt.decoder_ids == self._settings.decoder_start_ids
        )
        generation = Generation(shape, lambda: TextStream(self._vocabulary, stop_words, opens_text))
        outputs = self._outputs(row, shape)
        call = exchange.call(self._engine_inputs(row, prompt, shape), outputs)
        if shape.beams == 1 and shape.shares_chunks and not outputs:
            chunks = map(generation.take_tokens, call.tokens())
        else:
            chunks = map(generation.take, call.responses())
        reply = exchange.reply
        for burst in chunks:
            for tensors, is_last in burst:
                reply.send(tensors, ends_part=is_last)
            if shape.engine_streams and generation.done:
                call.stop()
        for tensors in generation.finish():
            reply.send(tensors, ends_part=True)

    def _engine_inputs(self, row: Tensors, prompt: Prompt, shape: Shape) -> Tensors:
        # The engine would also match a word that begins in the prompt. The text is checked anyway.
        before = prompt.decoder_ids or prompt.ids
        safe = [
            word
            for word in prompt.stop_words
            if not any(wordlists.ends_with(before, word[:n]) for n in range(1, len(word)))
        ]
        tensors = self._prompter.tensors([replace(prompt, stop_words=safe)], row)
        tensors.update((name, row[ours]) for ours, name in self._link.inputs.items() if ours in row)
        if shape.engine_streams:
            tensors["streaming"] = column([True], np.bool_)
        return tensors

    def _outputs(self, row: Tensors, shape: Shape) -> list[str]:
        return [
            name
            for name in self._link.outputs
            if (
                shape.sequences > 1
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
