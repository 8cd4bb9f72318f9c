"""What a reply must pass before it leaves: the user's hook, its guide and its tools' schemas."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from ..chat.calls import Call
from ..chat.json_values import map_strings
from ..chat.tools import Tools
from ..guides.checker import GuideChecker
from ..guides.guide import Guide
from ..hooks import Hooks
from ..inputs import InvalidOutput


@dataclass(frozen=True)
class Review:
    hooks: Hooks
    checker: GuideChecker
    new_id: Callable[[], str]
    tools: Tools
    guide: Guide | None = None
    """The client's own, for the answer."""

    def text(self, text: str) -> str:
        """With a hook, streams are held, so this is given the whole of a text."""
        return self.hooks.postprocess(text) if text else text

    def call(self, call: Call) -> dict[str, str]:
        arguments = call.arguments
        if "postprocess" in self.hooks:
            arguments = json.dumps(
                map_strings(json.loads(arguments), self.text), ensure_ascii=False
            )
        if call.name in self.tools.strict:
            schema = Guide("json_schema", json.dumps(self.tools.schemas[call.name]))
            self.checker.validate(schema, arguments, f"The model's call of {call.name}")
        return {"id": self.new_id(), "name": call.name, "arguments": arguments}

    def answer(self, text: str) -> None:
        """For a reply that has no call, and that was not cut off."""
        if self.tools.forced:
            raise InvalidOutput(
                "The model ended its reply without the call that tool_choice forces"
            )
        if self.guide:
            self.checker.validate(self.guide, text, "The model's reply")
