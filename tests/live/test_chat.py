"""Calls, thoughts and hooks on Triton's own routes, over an engine that says a script."""

import json
from pathlib import Path

import pytest

from tests.render.test_tool_format import CALLS, history, template, tool
from tests.support.engines import write_engine
from tests.support.tokenizers import KINDS, SMALL_VOCABULARY, write_model
from tests.support.triton import generate, joined, rendered, serving, stream

BLS = "tensorrt_llm_bls"
TOKENIZER = KINDS["byte_level"]()
TOKENIZER.add_special_tokens(["[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"])
HOOKS = """
def preprocess(text):
    if "forbidden" in text:
        raise ValueError("that topic is closed")
    if "crash" in text:
        raise KeyError("secret")
    return text.replace("cat", "mat")


def postprocess(text):
    assert "world" not in text
    return text.replace("Hello", "***")
"""
CALL = '[TOOL_CALLS]look[ARGS]{"q": "Hello"}'
LOOK = ("look", {"q": "Hello"})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("chat")
    model = write_model(root / "model")
    TOKENIZER.save(str(model / "tokenizer.json"))
    (model / "chat_template.jinja").write_text(template(CALLS["mistral"]))
    engine = write_engine(root / "engine", "1.2.1", SMALL_VOCABULARY, {"max_seq_len": 2048})
    rendered(root / "repository", model, engine=engine)
    for name, source in (("hooked", HOOKS), ("filtered", HOOKS.partition("def post")[0])):
        (root / f"{name}.py").write_text(source)
        rendered(root / "repository", model, engine=engine, name=name, hooks=root / f"{name}.py")
    with serving(root / "repository", Path(__file__).with_name("says_the_script.py")) as server:
        yield server


def script(server, text):
    ids = TOKENIZER.encode(text, add_special_tokens=False).ids
    server.log.with_name("script.json").write_text(json.dumps(ids))


def folded(events):
    calls = [call for event in events for call in json.loads(event.get("tool_calls", "[]"))]
    assert len({call["id"] for call in calls}) == len(calls)
    return (
        joined(events),
        "".join(event.get("reasoning_output", "") for event in events),
        [(call["name"], json.loads(call["arguments"])) for call in calls],
        events[-1]["finish_reason"],
    )


def chat(server, says, model=BLS, tools=None, **fields):
    """The answer, thoughts, calls and finish reason, or the error. A stream must give the same."""
    script(server, says)
    fields = {"messages": json.dumps(history()), "max_tokens": 200, **fields}
    fields["tools"] = json.dumps([tool()] if tools is None else tools)
    whole, events = generate(server, model, **fields), stream(server, model, **fields)
    if "error" in whole:
        assert events[-1]["error"] == whole["error"]
        return whole["error"]
    assert folded([whole]) == folded(events)
    return folded(events)


def test_calls_and_thoughts_marked_by_special_tokens_come_as_outputs(server):
    says = f"[THINK]Hm.[/THINK]Wait.{CALL}{CALL}"
    assert chat(server, says) == ("Wait.", "Hm.", [LOOK, LOOK], "tool_calls")
    assert chat(server, says, parallel_tool_calls=False) == ("Wait.", "Hm.", [LOOK], "tool_calls")
    assert chat(server, CALL, max_tokens=12) == ("", "", [], "length")


def test_the_three_step_ensemble_gives_the_reply_as_the_model_wrote_it(server):
    script(server, CALL)
    fields = {"messages": json.dumps(history()), "tools": json.dumps([tool()]), "max_tokens": 99}
    assert generate(server, "ensemble", **fields)["text_output"] == CALL
    assert BLS in generate(server, "ensemble", **fields, tool_choice="required")["error"]


def test_thoughts_are_split_off_without_tools_and_a_stop_word_is_for_the_answer(server):
    says = "[THINK]one two[/THINK]three two one"
    assert chat(server, says, tools=[], stop_words="two") == ("three ", "one two", [], "stop")
    counted = generate(
        server, BLS, messages=json.dumps(history()), max_tokens=99, return_num_output_tokens=True
    )
    assert (counted["num_reasoning_tokens"], counted["num_output_tokens"]) == (4, 7)


def test_a_forced_call_may_be_of_any_tool_and_a_named_one_of_that_alone(server):
    tools = [tool(), tool(name="seek")]
    says = '{"name": "seek", "arguments": {"q": "Hello"}}'
    called = ("", "", [("seek", {"q": "Hello"})], "tool_calls")
    assert chat(server, says, tools=tools, tool_choice="required") == called
    named = json.dumps({"type": "function", "function": {"name": "look"}})
    assert chat(server, says, tools=tools, tool_choice=named)[2] == [LOOK]


def test_beside_a_response_format_the_model_may_call_or_answer(server):
    schema = json.dumps({"type": "object", "properties": {"a": {"type": "integer"}}})
    guide = {"guided_decoding_guide_type": "json_schema", "guided_decoding_guide": schema}
    assert chat(server, '{"a": 1}', **guide) == ('{"a": 1}', "", [], "stop")
    assert chat(server, '{"name": "look", "arguments": {"q": "Hello"}}', **guide)[2] == [LOOK]


def test_a_strict_tools_call_that_breaks_its_schema_is_an_error(server):
    says = '[TOOL_CALLS]look[ARGS]{"q": []}'
    assert chat(server, says)[2] == [("look", {"q": []})]
    assert chat(server, CALL, tools=[tool(strict=True)])[2] == [LOOK]
    assert chat(server, says, tools=[tool(strict=True)]).endswith("[invalid_output]")


@pytest.mark.parametrize("model", ["ensemble_filtered", "ensemble_hooked", f"{BLS}_hooked"])
def test_preprocess_sees_every_text_on_every_route_and_fails_closed(server, model):
    def ask(**fields):
        return generate(server, model, max_tokens=99, **fields)

    script(server, "")
    assert ask(text_input="the cat")["text_output"] == "the mat"
    parts = [{"type": "text", "text": text} for text in ("forb", "idden")]
    for fields in (
        {"text_input": "forbidden"},
        {"messages": json.dumps([{"role": "user", "content": parts}])},
        {"messages": json.dumps(history(result="forbidden"))},
        {"messages": json.dumps(history(argument="forbidden"))},
        {"messages": json.dumps(history()), "tools": json.dumps([tool("forbidden")])},
    ):
        assert "that topic is closed" in ask(**fields)["error"]
    error = ask(text_input="crash")["error"]
    assert "the preprocess hook failed" in error
    assert "secret" not in error


@pytest.mark.parametrize("model", ["ensemble_hooked", f"{BLS}_hooked"])
def test_nothing_leaves_that_postprocess_has_not_seen(server, model):
    expected = ("*** big", "***", [("look", {"q": "***"})], "tool_calls")
    assert chat(server, f"[THINK]Hello[/THINK]Hello big{CALL}", model) == expected
    assert len(stream(server, model, text_input="Hi", max_tokens=99)) == 1
    assert "the postprocess hook failed" in chat(server, "Hello world", model)
    for name in ("return_output_ids", "return_token_log_probs"):
        refusal = generate(server, model, text_input="Hi", max_tokens=9, **{name: True})
        assert "postprocess hook has not seen" in refusal["error"]
