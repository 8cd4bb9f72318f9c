"""The arguments of one `LLM()`, wherever they were written."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tritongen.check.findings import Problem
from tritongen.trtllm.llm_arguments import value_at
from tritongen.trtllm.releases import Release

UPSTREAM = "read in the source of TensorRT-LLM 1.3.0rc3"


@dataclass(frozen=True)
class LlmOptions:
    path: Path
    arguments: Mapping[str, Any]
    release: Release
    config: Mapping[str, Any] = field(default_factory=dict)
    """The model's Hugging Face config. Empty where it is not at hand."""
    text: str = ""
    """The file, where a person wrote it."""
    rendered: bool = False
    """Whether tritongen's engine model passes them on, and so chooses the sampler."""
    complete: bool = True
    """False for trtllm-serve's file, to which its command line adds."""

    def get(self, key: str, default: Any = None) -> Any:
        return value_at(self.arguments, key, default)

    def number(self, key: str, default: int = 1) -> int:
        """A value of another type counts as the default. `llm-argument-value` reports it."""
        value = self.get(key)
        return value if type(value) is int and value > 0 else default

    def given(self) -> Iterator[str]:
        """The arguments, each followed by its fields as `section.field`."""
        for key, value in self.arguments.items():
            yield str(key)
            yield from (f"{key}.{name}" for name in value) if isinstance(value, dict) else ()

    def problem(self, key: str, message: str, fix: str, certain: bool = True) -> Problem:
        offset = None
        for name in key.split("."):
            found = re.compile(rf"""\b{re.escape(name)}["']? *:""").search(self.text, offset or 0)
            offset = found.start() if found else offset
        line = None if offset is None else self.text.count("\n", 0, offset) + 1
        return Problem(message, fix, key, line, certain=certain)
