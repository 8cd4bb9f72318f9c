"""Each format is read rightly at any chunking, the cases in which other servers fail included."""

import json
import random
from itertools import pairwise

import pytest

from tritongen.runtime.chat.calls import Call
from tritongen.runtime.chat.formats import FORMATS, NO_CALLS, THOUGHTS
from tritongen.runtime.chat.splitter import Splitter, Text, Thought

SCHEMAS = {
    "f": {
        "properties": {
            "s": {"type": "string"},
            "n": {"type": "integer"},
            "b": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
            "o": {"$ref": "#/$defs/O"},
        },
        "$defs": {"O": {"type": "object"}},
    },
    "get-time": {},
}
BAR = "\N{FULLWIDTH VERTICAL LINE}"


def deepseek(text):
    """Writes {call begin} as the model does."""
    for name in ("calls begin", "calls end", "call begin", "call end", "sep"):
        text = text.replace(f"{{{name}}}", f"<{BAR}tool▁{name.replace(' ', '▁')}{BAR}>")
    return text


def xml(name, arguments):
    values = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}
    parameters = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def as_json(name, arguments, key="arguments"):
    return json.dumps({"name": name, key: arguments})


def python(name, arguments):
    return f"{name}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})"


def each(write, between="", around="{}"):
    return lambda calls: around.replace("{}", between.join(write(*call) for call in calls))


WRITERS = {
    "hermes": each(lambda *c: f"<tool_call>\n{as_json(*c)}\n</tool_call>", "\n"),
    "hermes list": each(as_json, ", ", "<tool_call>[{}]</tool_call>"),
    "qwen-xml": each(xml, "\n"),
    "llama-json": each(lambda *c: as_json(*c, "parameters"), "; "),
    "llama-json tagged": each(as_json, "; ", "<|python_tag|>{}"),
    "pythonic": each(python, ", ", "[{}]"),
    "pythonic tagged": each(python, ", ", "<|python_start|>[{}]<|python_end|>"),
    "mistral v3": each(as_json, ", ", "[TOOL_CALLS] [{}]"),
    "mistral v11": each(lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{json.dumps(a)}"),
    "mistral ids": each(lambda n, a: f"[TOOL_CALLS]{n}[CALL_ID]a1b2c3d4e[ARGS]{json.dumps(a)}"),
    "harmony": each(
        lambda n, a: (
            f" to=functions.{n}<|channel|>commentary <|constrain|>json<|message|>{json.dumps(a)}"
        ),
        "<|call|><|start|>assistant",
    ),
    "harmony late": each(
        lambda n, a: f"<|channel|>commentary to=functions.{n} json<|message|>{json.dumps(a)}",
        "<|end|><|start|>assistant",
    ),
    "deepseek": each(
        lambda n, a: deepseek(f"{{call begin}}{n}{{sep}}") + json.dumps(a) + deepseek("{call end}"),
        around=deepseek("{calls begin}{}{calls end}"),
    ),
    "deepseek v3": each(
        lambda n, a: (
            deepseek("{call begin}function{sep}")
            + f"{n}\n```json\n{json.dumps(a)}\n```"
            + deepseek("{call end}")
        ),
        "\n",
        deepseek("{calls begin}{}{calls end}"),
    ),
}
every_writer = pytest.mark.parametrize("writer", WRITERS)


def fold(name, chunks, cut_off=False, in_thought=False, thought="think"):
    markers = THOUGHTS["harmony" if name == "harmony" else thought]
    splitter = Splitter(FORMATS.get(name, NO_CALLS), SCHEMAS, markers, in_thought)
    events = [event for chunk in chunks for event in splitter.feed(chunk)]
    events += splitter.finish(cut_off)
    return (
        "".join(event.text for event in events if isinstance(event, Text)),
        "".join(event.text for event in events if isinstance(event, Thought)),
        [(event.name, json.loads(event.arguments)) for event in events if isinstance(event, Call)],
    )


def split(writer, text, **options):
    """The answer, the thoughts and the calls, which must be the same however the text is cut."""
    name, rng = writer.split()[0], random.Random(text)
    whole = fold(name, [text], **options)
    assert fold(name, text, **options) == whole
    for _ in range(5):
        cuts = [0, *sorted(rng.choices(range(len(text) + 1), k=rng.randint(1, 9))), len(text)]
        assert fold(name, [text[a:b] for a, b in pairwise(cuts)], **options) == whole
    return whole


def answering(writer, text):
    return f"<|channel|>final<|message|>{text}" if writer.startswith("harmony") else text


@every_writer
def test_calls_keep_their_order_types_and_whitespace(writer):
    code = '  if a:\n\tprint("é 你好")  \n\n'
    calls = [("f", {"s": code, "n": 3, "b": None, "o": {"k": [1.5]}}), ("get-time", {})]
    assert split(writer, WRITERS[writer](calls)) == ("", "", calls)


@every_writer
def test_a_marker_within_an_argument_does_not_end_the_call(writer):
    markers = FORMATS[writer.split()[0]].markers
    calls = [("f", {"s": " a ".join([*markers, "</think>", ")]", "```", "}"]), "n": 1})]
    assert split(writer, WRITERS[writer](calls)) == ("", "", calls)


@every_writer
def test_a_call_that_was_cut_off_is_never_a_call_with_half_an_argument(writer):
    call = ("f", {"s": "one two", "n": 12})
    text = WRITERS[writer]([call])
    for length in range(len(text)):
        answer, _, calls = split(writer, text[:length], cut_off=True)
        assert calls in ([], [call])
        assert not calls or length > text.index("12") + 2
        assert not any(marker in answer for marker in FORMATS[writer.split()[0]].markers)


@every_writer
@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Alice", "arguments": {"a": 1}}',
        '{"name": "f", "age": 3}',
        '[{"name": "f"}, 2]',
        "[f(x) for x in y]",
        "[1, 2] and a < b <",
        'Write {"name": "f", "parameters": {}} to call it.\n',
    ],
)
def test_an_ordinary_answer_is_never_swallowed(writer, text):
    assert split(writer, answering(writer, text)) == (text, "", [])


@every_writer
def test_a_malformed_call_or_one_of_an_unknown_tool_is_text_without_markers(writer):
    good = WRITERS[writer]([("f", {"s": "precious"})])
    broken = good.replace('"s"', "s").replace("s='", "s=='").replace("<parameter=s>", "s:")
    for text in (broken, WRITERS[writer]([("unknown", {"s": "precious"})])):
        answer, _, calls = split(writer, text)
        assert ("precious" in answer, calls) == (True, [])
        assert not any(marker in answer for marker in FORMATS[writer.split()[0]].markers)


@pytest.mark.parametrize(
    ("writer", "text"),
    [
        ("hermes", '<tool_call>\n{"name": "f", "arguments": {"n": 1}}'),
        ("hermes", '{"name": "f", "arguments": {"n": 1}}\n</tool_call>'),
        ("hermes", '<tool_call>{"arguments": "{\\"n\\": \\"1\\"}", "name": "f"}</tool_call>'),
        ("qwen-xml", "<function=f>\n<parameter=n>\n1\n</parameter>\n</function>\n</tool_call>"),
        ("qwen-xml", "<tool_call>\n<function=f>\n<parameter=n>\n1\n</function>\n</tool_call>"),
        ("qwen-xml", "<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n</tool_call>"),
        ("qwen-xml", "<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n"),
        ("deepseek", deepseek('{call begin}function{sep}f\n```json\n{"n": 1}{call end}')),
        ("llama-json", '{"type": "function", "name": "f", "parameters": {"n": "1"}}'),
    ],
)
def test_a_call_is_read_though_the_model_leaves_a_tag_out_or_quotes_a_number(writer, text):
    assert split(writer, text) == ("", "", [("f", {"n": 1})])


def test_raw_values_get_their_schemas_types():
    written = xml("f", {"s": "007", "n": "7", "b": "True", "o": '{"a": 1}', "other": "1"})
    typed = {"s": "007", "n": 7, "b": True, "o": {"a": 1}, "other": "1"}
    assert split("qwen-xml", written)[2] == [("f", typed)]
    assert split("pythonic", "[f(s=75001, b=true)]")[2] == [("f", {"s": "75001", "b": True})]


CALL = WRITERS["hermes"]([("f", {})])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("<think>\nA\n\nB\n</think>\n\nYes.\n", {}, ("Yes.\n", "A\n\nB", [])),
        ("\nA</think>Yes.", {"in_thought": True}, ("Yes.", "A", [])),
        ("[THINK]A[/THINK]Yes.", {"thought": "mistral"}, ("Yes.", "A", [])),
        ("<think>A and", {"cut_off": True}, ("", "A and", [])),
        ("</think>\nYes.", {}, ("Yes.", "", [])),
        (" Use <think> tags.", {}, (" Use <think> tags.", "", [])),
        (f"<think>A</think>\nWait.\n{CALL}\nDone.", {}, ("Wait.\nDone.", "A", [("f", {})])),
        (f"<think>Perhaps {CALL}? No.</think>Yes.", {}, ("Yes.", f"Perhaps {CALL}? No.", [])),
        (f"<think>A\n{CALL}", {}, ("", "A", [("f", {})])),
    ],
)
def test_thoughts_are_split_off_whoever_opened_them(text, options, expected):
    assert split("hermes", text, **options) == expected


def test_harmonys_channels_are_thoughts_calls_and_the_answer():
    thought = "<|channel|>analysis<|message|>A<|end|><|start|>assistant"
    assert split("harmony", thought + answering("harmony", "Yes.<|return|>")) == ("Yes.", "A", [])
    call = WRITERS["harmony"]([("f", {})])
    assert split("harmony", thought + call + "<|call|>") == ("", "A", [("f", {})])


def test_text_and_thoughts_stream_as_they_come_and_a_call_as_soon_as_it_parses():
    splitter = Splitter(FORMATS["hermes"], SCHEMAS, THOUGHTS["think"])
    assert splitter.feed("<think>A") == [Thought("A")]
    assert splitter.feed('</think>{"name": "Al') == [Text('{"name": "Al')]
    assert splitter.feed('<tool_call>{"name": "f", "arguments": {}') == []
    assert splitter.feed("}") == [Call("f", "{}")]


@every_writer
def test_any_jumble_of_markers_splits_the_same_at_any_chunking(writer):
    rng, form = random.Random(writer), FORMATS[writer.split()[0]]
    call = WRITERS[writer]([("f", {"n": 1})])
    parts = [
        *form.markers,
        *THOUGHTS["think"],
        call,
        call,
        call[:-9],
        " ",
        "\n",
        "a",
        "<",
        "{",
        "[",
    ]
    for _ in range(100):
        split(writer, "".join(rng.choices(parts, k=rng.randint(1, 7))), cut_off=rng.random() < 0.3)
