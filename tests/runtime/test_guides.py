"""Guides are judged by the real xgrammar, and replies by their schema or pattern."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.tokenizers import EOS, KINDS, VOCAB_SIZE
from tritongen.runtime.chat.tools import read_tools
from tritongen.runtime.guides.checker import GuideChecker
from tritongen.runtime.guides.guide import Guide
from tritongen.runtime.guides.simple import is_simple
from tritongen.runtime.inputs import InvalidOutput, RequestError

CASES = list(map(json.loads, Path(__file__).with_name("guides.jsonl").read_text().splitlines()))


def schema(**keys):
    return Guide("json_schema", json.dumps(keys))


def cases(outcome):
    """Those with this outcome in the default image's xgrammar."""
    chosen = (case for case in CASES if case["xgrammar"].get("0.1.25", "").startswith(outcome))
    return [Guide(case["kind"], case["guide"]) for case in chosen]


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    if not find_spec("xgrammar"):
        pytest.skip("xgrammar is not installed")
    assert version("xgrammar") == "0.1.25"
    tokenizer = tmp_path_factory.mktemp("guides") / "tokenizer.json"
    KINDS["byte_level"]().save(str(tokenizer))
    checker = GuideChecker(tokenizer, VOCAB_SIZE, [EOS])
    yield checker
    checker.close()


def test_every_guide_that_would_throw_in_the_engine_is_refused(checker):
    others = [Guide("json_schema", text) for text in ("{", "[]", "[" * 10**5, '{"const": NaN}')]
    for guide in [*cases("compile_error"), *others, schema(type="str"), Guide("regex", r"(a)\1")]:
        with pytest.raises(RequestError, match=f"it cannot be compiled as a {guide.kind}: ."):
            checker.compile(guide, "it")


def test_keywords_that_xgrammar_ignores_compile_and_are_held_by_validation(checker):
    guide = schema(type="integer", multipleOf=5, **{"not": {"const": 0}})
    checker.compile(guide, "it")
    assert checker.is_known(guide)
    checker.validate(guide, "10", "it")
    for reply in ("7", "0", "1 0", "NaN"):
        with pytest.raises(InvalidOutput, match="it does not fit its json_schema"):
            checker.validate(guide, reply, "it")


def test_a_pattern_must_match_the_whole_reply(checker):
    guide = Guide("regex", "(?<word>yes|no).")
    checker.validate(guide, "no\n", "it")
    with pytest.raises(InvalidOutput, match="does not match"):
        checker.validate(guide, "no!!", "it")


def test_a_pattern_that_never_ends_is_given_up_and_holds_up_no_other(checker):
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(checker.validate, Guide("regex", "(a+)+b"), "a" * 64, "it")
        checker.validate(Guide("json", ""), "{}", "it")
        with pytest.raises(InvalidOutput, match="took over 2 s"):
            endless.result()


def test_a_reference_to_a_url_is_never_fetched(checker):
    with socket.create_server(("127.0.0.1", 0)) as server:
        guide = schema(**{"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/a.json"})
        with pytest.raises(InvalidOutput, match="Unresolvable"):
            checker.validate(guide, "1", "it")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_forced_call_may_be_of_any_tool_and_keeps_each_ones_references(checker):
    def tool(name, kind):
        parameters = {"properties": {"v": {"$ref": "#/$defs/V"}}, "$defs": {"V": {"type": kind}}}
        return {"type": "function", "function": {"name": name, "parameters": parameters}}

    def call(name, value):
        return {"name": name, "arguments": {"v": value}}

    tools = read_tools(json.dumps([tool("a", "integer"), tool("b", "string")]), "required", True)
    guide = schema(**tools.call_schema(None))
    checker.compile(guide, "it")
    for reply in (call("a", 1), call("b", "x"), [call("b", "x"), call("a", 1)]):
        checker.validate(guide, json.dumps(reply), "it")
    for reply in (call("a", "x"), call("c", 1), []):
        with pytest.raises(InvalidOutput):
            checker.validate(guide, json.dumps(reply), "it")


def test_no_guide_that_lets_a_wrong_reply_through_counts_as_simple():
    wrong = [guide for guide in cases("not_enforced") if guide.kind != "ebnf_grammar"]
    assert len(wrong) > 50
    assert [guide for guide in wrong if is_simple(guide)] == []


def test_everyday_guides_are_simple():
    person = schema(
        type="object",
        title="Person",
        properties={
            "name": {"type": "string", "description": 'The "full" name'},
            "pets": {"type": "array", "items": {"$ref": "#/$defs/Pet"}},
            "age": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
        },
        required=["name"],
        additionalProperties=False,
        **{"$defs": {"Pet": {"type": "string", "enum": ["cat", "dog"]}}},
    )
    assert all(map(is_simple, (person, Guide("regex", r"(yes|no)\.\d{2}"), Guide("json", ""))))
