"""Finding the step that causes a fault, by passing a prompt through the steps one at a time."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tritongen.smoke.analysis import tokens
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.session import Session


@dataclass
class Trace:
    """What each step makes of one prompt. A step is called only if its result is looked at."""

    pipeline: tokens.Pipeline
    prompt: ProbePrompt
    fields: Mapping[str, Any]
    stops: bool
    """Whether the engine is given preprocessing's stop words."""

    @cached_property
    def encoded(self) -> tokens.Encoded:
        return self.pipeline.encode(self.prompt.text, **self.fields)

    @cached_property
    def run(self) -> tokens.GeneratedTokens:
        return self.pipeline.generate(self.encoded, self.prompt.max_tokens, stop_words=self.stops)

    @cached_property
    def reply(self) -> str:
        return self.pipeline.decode(self.run.ids)

    @cached_property
    def decoded_prompt(self) -> str:
        """It shows whether postprocessing works, whatever the engine does."""
        return self.pipeline.decode(self.encoded.tensors["input_ids"])

    @property
    def engine_copies(self) -> bool:
        ids = self.run.ids
        return len(ids) == self.prompt.max_tokens and tokens.holds(self.encoded.context, ids)


Suspects = Mapping[str, Callable[[Trace], object]]
"""Each cause, and the test that shows it."""


def faulty_step(
    session: Session,
    prompt: ProbePrompt,
    suspects: Suspects,
    otherwise: str,
    stops: bool = False,
    **fields: Any,
) -> str | None:
    """The first cause in `suspects` whose test is true, or `otherwise` if all steps are right.

    None if the steps cannot be reached. `{trace}` in a cause is formatted.
    """
    if pipeline := tokens.pipeline(session):
        trace = Trace(pipeline, prompt, fields, stops)
        with contextlib.suppress(tokens.Refused):
            found = next((cause for cause, test in suspects.items() if test(trace)), otherwise)
            return found.format(trace=trace)
    return None
