"""`/v1/responses`, held against the SDK's types, and against OpenAI's OpenAPI document if given.

TRITONGEN_OPENAI_SCHEMA names a copy of `openapi.json` from the repository openai/openai-openapi.
"""

import json
import os
from functools import cache
from pathlib import Path

import jsonschema
import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from tests.gateway.support import WEATHER, call_to, refusal, says

AGENT = {"model": "agent", "temperature": 0}
TOOLS = [{"type": "function", **WEATHER}]
EVERYTHING = says(f"<think>Both.</think>I look.{call_to('Oslo')}{call_to('Rome')}")
SCHEMA_VARIABLE = "TRITONGEN_OPENAI_SCHEMA"
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
# A reply that xgrammar lets through, and that does not fit.
UNFIT = {"type": "array", "items": {"const": 1}, "uniqueItems": True}
REQUESTS = {
    "everything": {"input": EVERYTHING, "tools": TOOLS, "metadata": {"a": "b"}},
    "cut off": {"input": says("one two three"), "max_output_tokens": 2, "instructions": "Count."},
    "empty": {"input": says("<think>No.</think>"), "reasoning": {"effort": "low"}},
    "json": {
        "input": says("1"),
        "text": {"format": {"type": "json_schema", "name": "a", "schema": {"const": 1}}},
    },
}


@cache
def event_type():
    return pydantic.TypeAdapter(ResponseStreamEvent)


def whole_and_streamed(gateway, fields):
    whole = gateway.post("responses", json={**AGENT, **fields})
    assert whole.ok, whole.text
    events = []
    streamed = gateway.post("responses", json={**AGENT, **fields, "stream": True})
    for block in streamed.text.removesuffix("\n\n").split("\n\n"):
        name, data = block.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return whole.json(), events


def without_ids(value):
    if isinstance(value, dict):
        varying = ("id", "call_id", "created_at")
        return {key: without_ids(each) for key, each in value.items() if key not in varying}
    return list(map(without_ids, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("name", REQUESTS)
def test_a_response_and_its_events_have_the_sdks_types_and_agree(gateway, name):
    whole, events = whole_and_streamed(gateway, REQUESTS[name])
    Response.model_validate_json(json.dumps(whole), strict=True)
    for event in events:
        event_type().validate_json(json.dumps(event), strict=True)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert (events[0]["type"], events[0]["response"]["output"]) == ("response.created", [])
    assert events[-1]["type"] == f"response.{whole['status']}"
    assert without_ids(events[-1]["response"]) == without_ids(whole)
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]
    for item in done:
        deltas = [e["delta"] for e in events if "delta" in e and e["item_id"] == item["id"]]
        assert "".join(deltas) == (item.get("arguments") or item["content"][0]["text"])


@pytest.mark.skipif(SCHEMA_VARIABLE not in os.environ, reason=f"{SCHEMA_VARIABLE} is not set")
@pytest.mark.parametrize("name", REQUESTS)
def test_a_response_and_its_events_fit_openais_published_schema(gateway, name):
    document = json.loads(Path(os.environ[SCHEMA_VARIABLE]).read_bytes())
    whole, events = whole_and_streamed(gateway, REQUESTS[name])
    for kind, values in {"Response": [whole], "ResponseStreamEvent": events}.items():
        schema = {"$ref": f"#/components/schemas/{kind}", "components": document["components"]}
        for value in values:
            jsonschema.Draft202012Validator(schema).validate(value)


def test_reasoning_text_and_calls_are_items_in_their_order(client):
    response = client.responses.create(**AGENT, **REQUESTS["everything"])
    thoughts, _, *calls = response.output
    assert (thoughts.content[0].text, response.output_text) == ("Both.", "I look.")
    assert [json.loads(call.arguments)["city"] for call in calls] == ["Oslo", "Rome"]
    assert response.usage.output_tokens_details.reasoning_tokens > 0


def test_a_reply_that_is_cut_off_is_incomplete(client):
    response = client.responses.create(**AGENT, **REQUESTS["cut off"])
    assert (response.status, response.output[0].status) == ("incomplete", "incomplete")
    assert response.incomplete_details.reason == "max_output_tokens"


def test_output_items_sent_back_make_the_same_prompt_as_a_chats_history(client):
    with client.responses.stream(**AGENT, input=EVERYTHING, tools=TOOLS) as stream:
        output = stream.get_final_response().output
    question, calls = {"role": "user", "content": EVERYTHING}, output[2:]
    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": says("Sun")}
        for call in calls
    ]
    response = client.responses.create(
        **AGENT, instructions="Be brief.", input=[question, *output, *results], tools=TOOLS
    )
    turn = {"role": "assistant", "reasoning": "Both.", "content": "I look."}
    turn["tool_calls"] = [
        {"id": c.call_id, "function": {"name": c.name, "arguments": c.arguments}} for c in calls
    ]
    messages = [{"role": "system", "content": "Be brief."}, question, turn]
    messages += [{"role": "tool", "tool_call_id": c.call_id, "content": says("Sun")} for c in calls]
    tools = [{"type": "function", "function": WEATHER}]
    chat = client.chat.completions.create(**AGENT, messages=messages, tools=tools)
    assert (response.output_text, response.usage.input_tokens) == ("Sun", chat.usage.prompt_tokens)


def test_structured_output_is_parsed_and_goes_back_as_input(client):
    class Place(pydantic.BaseModel):
        city: str

    response = client.responses.parse(**AGENT, input=says('{"city": "Oslo"}'), text_format=Place)
    assert response.output_parsed == Place(city="Oslo")
    items = [{"role": "user", "content": "Hi"}, *response.output]
    items.append({"role": "user", "content": [{"type": "input_text", "text": says("ok")}]})
    assert client.responses.create(**AGENT, input=items).output_text == "ok"


def test_an_error_after_the_first_token_ends_the_stream_and_the_sdk_raises_it(gateway, client):
    wanted = {"format": {"type": "json_schema", "name": "a", "schema": UNFIT}}
    fields = {**AGENT, "input": says("[1, 1]"), "text": wanted}
    assert refusal(client.responses.create, 500, **fields)["code"] == "invalid_output"
    with pytest.raises(openai.APIError) as caught:
        list(client.responses.create(**fields, stream=True))
    assert caught.value.code == "invalid_output"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id is not supported: the gateway"),
        ({"conversation": "conv_1"}, "conversation is not supported: the gateway stores nothing"),
        ({"store": True}, "store is not"),
        ({"background": True}, "background is not"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
        (
            {"input": [{"type": "reasoning", "encrypted_content": "a"}]},
            "input[0].encrypted_content",
        ),
        ({"input": [{"type": "web_search_call"}]}, "web_search_call"),
        ({"input": [{"role": "user", "content": [IMAGE]}]}, "input_image"),
        ({"input": []}, "input"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tool_choice": "required"}, "no tools"),
        ({"truncation": "auto"}, "truncation"),
        ({"temperature": 3}, "temperature"),
        ({"text": {"format": {"type": "json_schema", "name": "a"}}}, "text.format"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(client, fields, named):
    error = refusal(client.responses.create, model="agent", input="Hi", extra_body=fields)
    assert named in error["message"]


def test_a_response_cannot_be_fetched_again(client):
    assert "stores no" in refusal(client.responses.retrieve, 404, response_id="resp_1")["message"]
