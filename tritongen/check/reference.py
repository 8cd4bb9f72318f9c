"""The rule reference in the docs. `python -m tritongen.check.reference` prints it."""

from collections.abc import Iterator, Sequence
from typing import Any

from tritongen.check.findings import Rule
from tritongen.check.logs.signature import Signature, signatures
from tritongen.check.rules import SECTIONS
from tritongen.trtllm.support import LIMITATIONS

_INTRODUCTION = """\
# Rules

<!-- Generated: python -m tritongen.check.reference > docs/check-rules.md -->

Every rule of [`tritongen check`](check.md). `--allow` takes these ids. An error rule reports a
warning instead where its facts are unverified for your release, and then says so.

Numbers are issues of NVIDIA/TensorRT-LLM, or of the triton-inference-server repository that is
named. "Source" means read, not run: only what is "observed" was tried on a real server.
"""
_FEATURES = """
## Features, GPUs and releases

The rules for a GPU or a release, and `tritongen recipe`, read this table.

"""


def reference() -> str:
    rules: dict[str, Sequence[Rule[Any] | Signature]] = {
        **SECTIONS,
        "Logs": [*signatures().values()],
    }
    sections = (f"\n## {title}\n\n{''.join(_table(each))}" for title, each in rules.items())
    return _INTRODUCTION + "".join(sections) + _FEATURES + "".join(_limitations())


def _limitations() -> Iterator[str]:
    yield _row("Feature", "Runtime", "Limitation", "Source")
    yield _row(*["---"] * 4)
    for each in LIMITATIONS:
        names = ", ".join(f"`{name}`" for name in each.features)
        yield _row(names, each.runtime or "both", each.fact, each.source)


def _table(rules: Sequence[Rule[Any] | Signature]) -> Iterator[str]:
    logged = isinstance(rules[0], Signature)
    yield _row(
        "Rule", "Severity", *(("Meaning", "Fix") if logged else ("Finds", "Releases")), "Evidence"
    )
    yield _row(*["---"] * 5)
    for rule in rules:
        detail = rule.fix if isinstance(rule, Signature) else rule.releases
        yield _row(f"`{rule.id}`", rule.severity, rule.summary, detail, rule.evidence)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |\n"


if __name__ == "__main__":
    print(reference(), end="")
