"""The choices of one completion, generated side by side."""

import asyncio
import json
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .connection import Inputs, Outputs
from .deployments import ListedModel


@dataclass
class Delta:
    """What one choice has gained."""

    index: int
    text: str = ""
    tokens: list[dict[str, Any]] = field(default_factory=list)
    """The `bytes` and `logprob` of each, where they were asked for."""
    finish_reason: str | None = None


class Choices:
    def __init__(self, deployment: ListedModel, requests: Sequence[Inputs]) -> None:
        self.prompt_tokens = [0] * len(requests)
        self.completion_tokens = 0
        self._deployment = deployment
        self._requests = requests
        self._unread: dict[int, Delta] = {}
        self._changed = asyncio.Event()

    async def deltas(self) -> AsyncGenerator[list[Delta], None]:
        """What arrived since the reader last looked, joined. Closing this stops the engine."""
        running = [
            asyncio.create_task(self._deployment.infer(inputs, partial(self._take, index)))
            for index, inputs in enumerate(self._requests)
        ]
        everything = asyncio.gather(*running)
        everything.add_done_callback(lambda _: self._changed.set())
        try:
            while self._unread or not everything.done():
                if not self._unread:
                    await self._changed.wait()
                self._changed.clear()
                if unread := list(self._unread.values()):
                    self._unread.clear()
                    yield unread
            everything.result()
        finally:
            for task in running:
                task.cancel()
            # Retrieved, or asyncio would log it.
            everything.add_done_callback(lambda done: done.cancelled() or done.exception())

    def _take(self, index: int, outputs: Outputs) -> None:
        delta = self._unread.get(index) or self._unread.setdefault(index, Delta(index))
        delta.text += outputs["text_output"].decode()
        if "token_log_probs" in outputs:
            delta.tokens += json.loads(outputs["token_log_probs"])
        if "finish_reason" in outputs:
            delta.finish_reason = outputs["finish_reason"].decode()
        self.prompt_tokens[index] = outputs["num_input_tokens"]
        self.completion_tokens += outputs["num_output_tokens"]
        self._changed.set()
