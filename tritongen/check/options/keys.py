"""Rules for each argument of `LLM()` by itself."""

from collections.abc import Iterator

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.options.subject import UPSTREAM, LlmOptions
from tritongen.trtllm.llm_arguments import ARGUMENTS, speculation_type
from tritongen.trtllm.llm_keys import SECTIONS, SPECULATION_FIELDS, why_unknown

_SINK = "kv_cache_config.sink_token_length"


@rule("llm-argument-unknown", "error", UPSTREAM, "1.0 and later")
def llm_argument_unknown(options: LlmOptions) -> Iterator[Problem]:
    """`LLM()` would refuse a key: it was removed or moved, belongs to engines, or is misspelt. A
    warning where the release may have keys that tritongen does not know."""
    sections = {"", *SECTIONS}
    if speculation_type(options.arguments) not in SPECULATION_FIELDS:
        sections.remove("speculative_config")
    for key in options.given():
        judged = key in options.arguments or key.rpartition(".")[0] in sections
        if judged and (unknown := why_unknown(key, options.release)):
            message = f"{key:.120} {unknown.reason}."
            yield options.problem(key, message, unknown.fix, unknown.certain)


@rule("llm-argument-value", "error", UPSTREAM, "1.0 and later")
def llm_argument_value(options: LlmOptions) -> Iterator[Problem]:
    """An argument of `LLM()` has a value of the wrong type, or out of its range."""
    for key in options.given():
        if (value := options.get(key)) is None:
            continue
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        objection = (
            ARGUMENTS[key].objection(text, options.release.series) if key in ARGUMENTS else None
        )
        if key in SECTIONS and not isinstance(value, dict):
            objection = "must be a mapping of its fields"
        if objection:
            yield options.problem(key, f"{key} is {quoted(text)}.", f"the value {objection}.")


@rule("llm-argument-ignored", "error", UPSTREAM, "1.0 and later")
def llm_argument_ignored(options: LlmOptions) -> Iterator[Problem]:
    """`LLM()` takes `sink_token_length`, and the PyTorch runtime does not act on it."""
    if options.get(_SINK):
        yield options.problem(
            _SINK, f"{_SINK} is set, and the PyTorch runtime has never honoured it.", "remove it."
        )


RULES = (llm_argument_unknown, llm_argument_value, llm_argument_ignored)
