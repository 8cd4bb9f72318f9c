"""The reference of `--set` keys: `python -m tritongen.render.reference > docs/settings.md`."""

from collections.abc import Iterable, Iterator, Sequence

from tritongen.render.families import FAMILIES
from tritongen.render.runtimes import RUNTIMES
from tritongen.render.template_keys import TEMPLATE_KEYS, Fate, fate_of
from tritongen.render.triton_settings import TRITON_SETTINGS
from tritongen.trtllm.llm_arguments import ARGUMENTS, OPEN_SECTIONS
from tritongen.trtllm.llm_keys import SECTIONS
from tritongen.trtllm.parameters import PARAMETERS, Parameter
from tritongen.trtllm.releases import series_text

_INTRODUCTION = """\
# Settings

These are the keys of `render --set KEY=VALUE`, and of `set:` in a [spec](rendering.md#the-spec).
This page is generated from the code.
"""
_UNLIMITED = Parameter("", "int")


def reference() -> str:
    return "\n".join(_lines()) + "\n"


def _lines() -> Iterator[str]:
    yield _INTRODUCTION
    own = [*TRITON_SETTINGS.values(), *(each for family in FAMILIES for each in family.settings)]
    rows = ((f"`{each.name}`", _values(each), each.meaning) for each in own)
    yield from _table("On both runtimes", "", ("Key", "Value", "Meaning"), rows)
    yield from _table(
        "On engines",
        "The parameters of NVIDIA's `tensorrtllm` backend keep their names and meanings. The last "
        "column says what `--runtime pytorch` does with each.",
        ("Key", "Value", "Releases", "On PyTorch"),
        (
            (f"`{key}`", _values(each), _releases(each), _fate(fate_of(key, "pytorch")))
            for key, each in PARAMETERS.items()
            if fate_of(key, "engine") == Fate("kept")
        ),
    )
    typed = {key: (_values(each), _releases(each)) for key, each in ARGUMENTS.items()}
    fields = {f"{s}.{name}": ("JSON or text", "all") for s in OPEN_SECTIONS for name in SECTIONS[s]}
    yield from _table(
        "On PyTorch",
        "The arguments of `tensorrt_llm.LLM` keep their names and meanings.",
        ("Key", "Value", "Releases"),
        ((f"`{key}`", *cells) for key, cells in sorted((fields | typed).items())),
    )
    yield from _table(
        "The other keys of NVIDIA's templates",
        "",
        ("Key", "On engines", "On PyTorch"),
        (
            (f"`{key}`", *(_fate(fate_of(key, runtime)) for runtime in RUNTIMES))
            for key in sorted(TEMPLATE_KEYS)
        ),
    )


def _table(
    title: str, note: str, heads: Sequence[str], rows: Iterable[Sequence[str]]
) -> Iterator[str]:
    yield f"## {title}\n"
    if note:
        yield f"{note}\n"
    yield from (f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))
    yield ""


def _values(parameter: Parameter) -> str:
    if parameter.kind == "bool":
        return "`true` or `false`"
    if parameter.choices:
        return ", ".join(f"`{choice}`" if choice else "empty" for choice, _ in parameter.choices)
    if parameter.kind == "text":
        return f"such as {parameter.form[1]}" if parameter.form else "text"
    kind = "an integer" if parameter.kind == "int" else "a number"
    is_bounded = parameter.high < _UNLIMITED.high
    return f"{kind} {parameter.range_text}" if is_bounded else f"{kind} from {parameter.low}"


def _releases(parameter: Parameter) -> str:
    if parameter.until:
        return f"until {series_text(parameter.until)}"
    return "all" if parameter.since == _UNLIMITED.since else f"from {series_text(parameter.since)}"


def _fate(fate: Fate | None) -> str:
    assert fate
    if fate.status == "translated":
        return f"`{fate.target}`"
    return f"{fate.status}: {fate.reason}" if fate.reason else fate.status


if __name__ == "__main__":
    print(reference().rstrip())
