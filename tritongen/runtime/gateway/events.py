"""A reply as one stream of typed events. The whole reply is their fold, and each API an adapter."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from .deployments import ListedModel
from .record import current_request
from .tensors import Inputs, Outputs

Token = dict[str, Any]
"""Its `bytes` and its `logprob`."""


@dataclass(slots=True)
class Reasoning:
    choice: int
    text: str


@dataclass(slots=True)
class Text:
    choice: int
    text: str
    tokens: Sequence[Token] = ()
    """Only where log-probabilities were asked for."""


@dataclass(slots=True)
class ToolCall:
    choice: int
    id: str
    name: str
    arguments: str


@dataclass(slots=True)
class End:
    choice: int
    reason: str


Event = Reasoning | Text | ToolCall | End
Events = AsyncGenerator[list[Event], None]
"""In the groups that arrive together. Closing it stops the engine."""


@dataclass(frozen=True)
class Prompt:
    requests: Sequence[Inputs]
    """They run one after another, and make the prompt's choices."""
    first_choice: int


@dataclass
class Choice:
    reasoning: str = ""
    text: str = ""
    tokens: list[Token] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    finish_reason: str = ""


async def fold(events: Events) -> list[Choice]:
    choices: defaultdict[int, Choice] = defaultdict(Choice)
    async for group in events:
        for event in group:
            choice = choices[event.choice]
            match event:
                case Reasoning():
                    choice.reasoning += event.text
                case Text():
                    choice.text += event.text
                    choice.tokens += event.tokens
                case ToolCall():
                    choice.calls.append(event)
                case End():
                    choice.finish_reason = event.reason
    return [choices[index] for index in sorted(choices)]


def generate(model: ListedModel, prompts: Sequence[Prompt]) -> Events:
    """The tokens are counted in the request's record."""
    if len(prompts) == 1:
        return _generate_one(model, prompts[0])
    sequences = prompts[0].requests[0].get("num_return_sequences", 1)
    at_once = max(model.description.sequences_at_once // sequences, 1)
    return _generate_several(model, prompts, at_once)


async def _generate_one(model: ListedModel, prompt: Prompt) -> Events:
    record, first_choice, counted = current_request.get(), prompt.first_choice, False
    for inputs in prompt.requests:
        async with aclosing(model.responses(inputs)) as responses:
            async for outputs in responses:
                if not counted:
                    counted = True
                    record.prompt_tokens += outputs["num_input_tokens"]
                    if "stream" in inputs and record.first_token_s is None:
                        record.first_token_s = record.elapsed_s
                record.completion_tokens += outputs["num_output_tokens"]
                record.reasoning_tokens += outputs.get("num_reasoning_tokens", 0)
                if "finish_reason" in outputs:
                    record.finish_reasons.append(outputs["finish_reason"].decode())
                if events := _events_of(outputs, first_choice + outputs.get("sequence_index", 0)):
                    yield events
        first_choice += inputs.get("num_return_sequences", 1)


async def _generate_several(model: ListedModel, prompts: Sequence[Prompt], at_once: int) -> Events:
    waiting = iter(prompts)
    arrivals: asyncio.Queue[list[Event] | Exception | None] = asyncio.Queue(at_once)

    async def take_turns() -> None:
        try:
            for prompt in waiting:
                async with aclosing(_generate_one(model, prompt)) as events:
                    async for group in events:
                        await arrivals.put(group)
        except Exception as error:
            await arrivals.put(error)
        else:
            await arrivals.put(None)

    tasks = [asyncio.create_task(take_turns()) for _ in prompts[:at_once]]
    try:
        for _ in tasks:
            while arrival := await arrivals.get():
                if isinstance(arrival, Exception):
                    raise arrival
                yield arrival
    finally:
        for task in tasks:
            task.cancel()


def _events_of(outputs: Outputs, choice: int) -> list[Event]:
    events: list[Event] = []
    if thoughts := outputs.get("reasoning_output"):
        events.append(Reasoning(choice, thoughts.decode()))
    tokens = json.loads(outputs["token_log_probs"]) if "token_log_probs" in outputs else ()
    if (text := outputs["text_output"]) or tokens:
        events.append(Text(choice, text.decode(), tokens))
    if "tool_calls" in outputs:
        for call in json.loads(outputs["tool_calls"]):
            events.append(ToolCall(choice, call["id"], call["name"], call["arguments"]))
    if "finish_reason" in outputs:
        events.append(End(choice, outputs["finish_reason"].decode()))
    return events
