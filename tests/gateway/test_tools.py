"""Tools and reasoning in a chat, on real Triton over an engine that says what it is told to."""

import json

import pydantic
import pytest
from openai import pydantic_function_tool
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.gateway.support import HELLO, WEATHER, call_to, content_of, refusal, says

AGENT = {"model": "agent", "temperature": 0}
TOOLS = [{"type": "function", "function": WEATHER}]
TWO_CALLS = f"<think>Both.</think>I look.{call_to('Oslo')}{call_to('  Rome</tool_call>')}"


def scripted(script):
    return [{"role": "user", "content": says(script)}]


def prompt_of(client, **fields):
    """The engine echoes a prompt that has no script, and a raw reply shows it as it is."""
    fields = {**AGENT, "messages": HELLO, "logprobs": True, "tool_choice": "auto", **fields}
    [choice] = client.chat.completions.create(**fields).choices
    return b"".join(bytes(entry.bytes) for entry in choice.logprobs.content).decode()


def test_calls_come_with_their_reasoning_text_ids_and_reason(gateway):
    body = {**AGENT, "messages": scripted(TWO_CALLS), "tools": TOOLS}
    reply = ChatCompletion.model_validate(gateway.post("chat/completions", json=body).json())
    [choice] = reply.choices
    message = choice.message
    assert (message.content, choice.finish_reason) == ("I look.", "tool_calls")
    assert message.reasoning == message.reasoning_content == "Both."
    cities = [json.loads(call.function.arguments)["city"] for call in message.tool_calls]
    assert cities == ["Oslo", "  Rome</tool_call>"]
    assert len({call.id for call in message.tool_calls}) == 2
    usage = reply.usage
    assert 0 < usage.completion_tokens_details.reasoning_tokens < usage.completion_tokens


def test_a_stream_folds_to_the_whole_reply_and_each_choices_calls_have_their_own_index(client):
    def essence(choice):
        calls = [
            (call.function.name, call.function.arguments) for call in choice.message.tool_calls
        ]
        return choice.message.reasoning_content, choice.message.content, calls, choice.finish_reason

    fields = {**AGENT, "messages": scripted(TWO_CALLS), "tools": TOOLS, "n": 2}
    with client.chat.completions.stream(**fields) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        folded = stream.current_completion_snapshot.choices
    whole = client.chat.completions.create(**fields).choices
    assert list(map(essence, folded)) == list(map(essence, whole)) and len(whole) == 2
    choices = [ChatCompletionChunk.model_validate(c.to_dict()).choices[0] for c in chunks]
    indexes = [(c.index, call.index) for c in choices for call in c.delta.tool_calls or ()]
    assert sorted(indexes) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_a_reply_of_only_a_call_has_null_content(client):
    fields = {**AGENT, "messages": scripted(call_to("Oslo")), "tools": TOOLS}
    message = client.chat.completions.create(**fields).choices[0].message
    assert message.content is None and "reasoning" not in message.to_dict()


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_that_is_cut_off_is_no_call(gateway, stream):
    body = {**AGENT, "messages": scripted(call_to("Oslo")), "tools": TOOLS, "max_tokens": 45}
    text = gateway.post("chat/completions", json={**body, "stream": stream}).text
    assert '"tool_calls"' not in text and '"finish_reason":"length"' in text


def test_an_ordinary_json_answer_stays_content(client):
    answer = '{"name": "Ada", "arguments": {"age": 36}}'
    fields = {**AGENT, "messages": scripted(answer), "tools": TOOLS}
    [choice] = client.chat.completions.create(**fields).choices
    assert (choice.message.content, choice.message.tool_calls) == (answer, None)
    assert content_of(client.chat.completions.create(**fields, stream=True)) == answer


def test_reasoning_is_split_off_without_tools_and_a_stop_word_spares_it(client):
    fields = {**AGENT, "messages": scripted("<think>one END two</think>three END"), "stop": " END"}
    message = client.chat.completions.create(**fields).choices[0].message
    assert (message.reasoning, message.content) == ("one END two", "three")


@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
def test_a_raw_completion_loses_neither_thoughts_nor_calls(client):
    assert client.completions.create(**AGENT, prompt=says(TWO_CALLS)).choices[0].text == TWO_CALLS


def test_parallel_tool_calls_false_gives_one(client):
    fields = {**AGENT, "messages": scripted(TWO_CALLS), "tools": TOOLS}
    reply = client.chat.completions.create(**fields, parallel_tool_calls=False)
    assert len(reply.choices[0].message.tool_calls) == 1


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "g"}}])
def test_a_forced_call_can_be_to_a_tool_that_is_not_the_first(client, choice):
    parameters = {"type": "object", "properties": {}, "additionalProperties": False}
    tools = [*TOOLS, {"type": "function", "function": {"name": "g", "parameters": parameters}}]
    fields = {**AGENT, "messages": scripted('{"name": "g", "arguments": {}}'), "tools": tools}
    reply = client.chat.completions.create(**fields, tool_choice=choice, max_tokens=99)
    assert [call.function.name for call in reply.choices[0].message.tool_calls] == ["g"]


def test_tool_choice_none_works_even_on_a_model_with_no_tools(client):
    fields = {"model": "tiny", "messages": HELLO, "tools": TOOLS, "temperature": 0}
    reply = client.chat.completions.create(**fields, tool_choice="none")
    assert reply.choices[0].message.content == "u:Hello big world;"
    assert "tool" in refusal(client.chat.completions.create, **fields)["message"]


def test_tools_and_template_variables_reach_the_template_as_they_were_written(client):
    tool = {"function": {"parameters": {}, "name": "f", "description": "é"}, "type": "function"}
    more = {"reasoning_effort": "low", "extra_body": {"chat_template_kwargs": {"mood": "calm"}}}
    written = json.dumps(tool, ensure_ascii=False)
    assert f"tools:{written};effort:low;mood:calm;" in prompt_of(client, tools=[tool], **more)


class Weather(pydantic.BaseModel):
    city: str


def test_replies_go_back_as_history_however_the_sdk_parsed_them(client):
    def prompt_tokens(message):
        result = {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": says("Sun")}
        reply = client.chat.completions.create(**fields, messages=[*question, message, result])
        assert reply.choices[0].message.content == "Sun"
        return reply.usage.prompt_tokens

    fields = {**AGENT, "tools": [pydantic_function_tool(Weather, name="weather")]}
    question = scripted(f"<think>Ask.</think>{call_to('Oslo')}")
    called = client.chat.completions.parse(**fields, messages=question).choices[0].message
    with client.chat.completions.stream(**fields, messages=question) as stream:
        streamed = stream.get_final_completion().choices[0].message
    assert called.tool_calls[0].function.parsed_arguments == Weather(city="Oslo")
    streamed.tool_calls[0].id = called.tool_calls[0].id
    forgetful = called.model_dump(exclude={"reasoning", "reasoning_content"}, warnings=False)
    counts = [prompt_tokens(m) for m in (called, streamed, {**forgetful, "reasoning": "Ask."})]
    assert len(set(counts)) == 1 and counts[0] > prompt_tokens(forgetful)


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_a_parsed_answer_goes_back_as_history(client):
    fields = {**AGENT, "messages": scripted('{"city": "Oslo"}'), "response_format": Weather}
    earlier = client.chat.completions.parse(**fields).choices[0].message
    assert earlier.parsed == Weather(city="Oslo")
    for message in (earlier, earlier.model_dump()):
        reply = client.chat.completions.create(**AGENT, messages=[*HELLO, message, *scripted("ok")])
        assert reply.choices[0].message.content == "ok"
