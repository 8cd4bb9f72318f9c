"""A request to `tensorrt_llm_bls`, prepared once for all the sequences that it asks for."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from .. import wordlists
from ..bls.settings import EngineLink
from ..chat.formats import GUIDED, NO_CALLS, THOUGHTS
from ..chat.json_values import parse
from ..chat.messages import Dialect
from ..chat.prompt import ChatPrompt
from ..chat.splitter import Splitter
from ..chat.tools import Tools
from ..guides.checker import GuideChecker
from ..guides.guide import GUIDE, KIND, Guide, check_enforced, check_sizes, guide_of
from ..inputs import RequestError, Tensors, column, scalar, strings
from ..sampling_limits import METRIC_FLAGS
from ..vocabulary import Vocabulary
from .chat_stream import ChatStream, new_call_id
from .generation import Generation, ResponsePlan
from .prompts import PromptBuilder, TextPrompt
from .review import Review
from .sampling import SEEDS
from .settings import TextSettings
from .sources import PromptSources, Source
from .stop_words import StopWords
from .stream import TextStream

# The text is checked for every stop word, so the engine is spared long words and long lists.
_LONGEST_ENGINE_STOP = 32
_MOST_ENGINE_STOPS = 256
_ASKED_BY = {
    "cum_log_probs": ("return_log_probs",),
    "output_log_probs": ("return_log_probs",),
    "context_logits": ("return_context_logits",),
    "generation_logits": ("return_generation_logits",),
}


@dataclass(frozen=True)
class Job:
    """One request to the engine."""

    inputs: Tensors
    outputs: list[str]
    plan: ResponsePlan
    new_stream: Callable[[], TextStream]
    review: Review
    guide: Guide | None
    """What the engine will compile."""

    def generation(self) -> Generation:
        return Generation(self.plan, self.new_stream, self.review)

    def sequences(self, count: int) -> Iterator["Job"]:
        """Each sequence is a request of its own, so that they can take turns."""
        for index in range(count):
            seeds = {n: self.inputs[n] + np.uint64(index) for n in SEEDS if n in self.inputs}
            tags = {**self.plan.every_response, "sequence_index": column([index])}
            plan = replace(self.plan, every_response=tags)
            yield replace(self, inputs=self.inputs | seeds, plan=plan)


class Planner:
    def __init__(
        self, settings: TextSettings, link: EngineLink, folder: Path, checker: GuideChecker
    ) -> None:
        self._settings, self._link, self._checker = settings, link, checker
        self._vocabulary = Vocabulary.load(folder, settings.end_ids, settings.skips_special_tokens)
        self._sources = PromptSources(self._vocabulary, settings, folder)
        self._prompts = PromptBuilder(self._vocabulary, settings)
        self._dialect = Dialect(**settings.dialect)

    def jobs(self, request: Tensors, crowded: bool) -> list[Job]:
        sources = self._sources.read(request)
        prompts = self._prompts.prompts(request, self._sources.tokenize(sources))
        # The rows of a batch often have the same stop words.
        stops_of = cache(partial(StopWords, hidden_names=self._vocabulary.hidden_names))
        jobs: list[Job] = []
        for index, (source, prompt) in enumerate(zip(sources, prompts, strict=True)):
            row = {name: array[index : index + 1] for name, array in request.items()}
            stops = stops_of(tuple(strings(row, "stop_words", 0)))
            tags = {"batch_index": column([index])} if len(prompts) > 1 else {}
            job = self._job(row, source, prompt, stops, tags, crowded)
            count = scalar(row, "num_return_sequences", 0, 1) if job.plan.beams == 1 else 1
            jobs += job.sequences(count) if count > 1 else [job]
        check_sizes({job.guide for job in jobs if job.guide})
        return jobs

    def _job(
        self,
        row: Tensors,
        source: Source,
        prompt: TextPrompt,
        stops: StopWords,
        tags: Tensors,
        crowded: bool,
    ) -> Job:
        chat = source if isinstance(source, ChatPrompt) else None
        tools, asked = chat.tools if chat else Tools(), guide_of(row, 0)
        guide = self._with_calls(asked, tools, row)
        new_stream: Callable[[], TextStream]
        if chat and (tools.sent or self._dialect.reasoning_format != "none"):
            new_stream = partial(self._chat_stream, chat, stops, guided=bool(guide))
            # The engine would match them in thoughts and calls too.
            prompt = replace(prompt, stop_words=[])
        else:
            start = self._settings.decoder_start_ids
            opens_text = bool(start) and prompt.decoder_ids == start
            new_stream = partial(TextStream, self._vocabulary, stops, opens_text)
        plan = self._plan(row, prompt, tags, watch=crowded or bool(stops) or not tools.parallel)
        inputs = self._engine_inputs(row, prompt, plan)
        if guide:
            inputs[KIND], inputs[GUIDE] = (column([part.encode()], object) for part in guide)
        review = Review(
            self._sources.hooks, self._checker, partial(new_call_id, self._dialect), tools, asked
        )
        return Job(inputs, self._outputs(row, plan), plan, new_stream, review, guide)

    def _with_calls(self, asked: Guide | None, tools: Tools, row: Tensors) -> Guide | None:
        """The guide that forces a call, or that leaves room for one beside the client's guide."""
        if tools.forced:
            check_enforced(row, 0, self._settings.refused, "tool_choice")
            answer = None
        elif not (asked and tools.schemas):
            return asked
        elif asked.kind in ("json", "json_schema"):
            answer = parse(asked.text, GUIDE) if asked.kind == "json_schema" else {}
        else:
            raise RequestError(f"a guide of type {asked.kind} leaves no room for a tool call")
        return Guide("json_schema", json.dumps(tools.call_schema(answer), ensure_ascii=False))

    def _chat_stream(self, chat: ChatPrompt, stops: StopWords, guided: bool) -> ChatStream:
        tools, dialect = chat.tools, self._dialect
        form, thought = NO_CALLS, THOUGHTS.get(dialect.reasoning_format)
        if guided:
            form, thought = GUIDED if tools.schemas else NO_CALLS, None
        elif tools.sent or dialect.reasoning_format == "harmony":
            form = dialect.form
        splitter = Splitter(form, tools.schemas, thought, chat.opens_thought and not guided)
        return ChatStream(self._vocabulary, stops, splitter, tools.parallel)

    def _plan(self, row: Tensors, prompt: TextPrompt, tags: Tensors, watch: bool) -> ResponsePlan:
        """To `watch` the tokens as they come lets a stop word end the engine's work, and frees a
        slot of the BLS thread pool at the first token."""

        def asks(name: str) -> bool:
            return bool(scalar(row, name, 0))

        beams, streams = scalar(row, "beam_width", 0, 1), asks("stream")
        decoder_prompt, budget = prompt.decoder_ids or prompt.ids, prompt.budget
        watch &= not (asks("return_context_logits") or asks("return_generation_logits"))
        watch &= len(decoder_prompt) + budget <= self._settings.longest_stream
        # Beams cannot stream, as their tokens can change.
        engine_streams = self._link.decoupled and beams == 1 and (streams or watch)
        echoes = not (streams or scalar(row, "exclude_input_in_output", 0, not self._link.echoes))
        if asks("return_num_input_tokens"):
            tags = {**tags, "num_input_tokens": column([len(prompt.ids)])}
        return ResponsePlan(
            engine_streams=engine_streams,
            client_streams=streams and "postprocess" not in self._sources.hooks,
            shares_chunks=self._link.longest_pause_ms > 0,
            beams=beams,
            skip=len(decoder_prompt) if self._link.echoes and not engine_streams else 0,
            echo=decoder_prompt if echoes else [],
            budget=budget,
            end_ids=frozenset(w[0] for w in prompt.other_ends + prompt.stop_words if len(w) == 1),
            every_response=tags,
            counts_output=asks("return_num_output_tokens"),
            logs_tokens=asks("return_token_log_probs"),
            returns_ids=asks("return_output_ids") or self._settings.always_returns_ids,
            withheld=() if asks("return_log_probs") else ("output_log_probs",),
        )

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
        if plan.beams == 1:
            tensors.pop("num_return_sequences", None)
        if plan.logs_tokens:
            tensors["return_log_probs"] = column([True], np.bool_)
        if plan.engine_streams:
            tensors["streaming"] = column([True], np.bool_)
        return tensors

    def _outputs(self, row: Tensors, plan: ResponsePlan) -> list[str]:
        return [
            name
            for name in self._link.outputs
            if any(scalar(row, flag, 0) for flag in _ASKED_BY.get(name, METRIC_FLAGS))
            or (name == "output_log_probs" and plan.logs_tokens)
        ]
