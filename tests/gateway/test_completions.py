"""The text routes, through the `openai` SDK, on real Triton over an engine that echoes."""

import asyncio
import json

import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.gateway.support import (
    ENDLESS,
    HELLO,
    MAX_BATCH_SIZE,
    MAX_SEQ_LEN,
    content_of,
    refusal,
    until_the_engine_rests,
)
from tests.support.tokenizers import byte_level

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

ECHO = "u:Hello big world;"
GREEDY = {"model": "tiny", "temperature": 0}
COUNTS = {"stream": True, "stream_options": {"include_usage": True}}


def tokens(text):
    return byte_level().encode(text, add_special_tokens=False).ids


def test_models_are_the_deployments_and_none_of_their_parts(client):
    names = ["agent", "old", "other", "tiny", "wrapped"]
    assert sorted(model.id for model in client.models.list()) == names
    assert client.models.retrieve("other").root == "tiny"
    assert client.models.retrieve("tiny").object == "model"
    for name in ("ensemble", "tensorrt_llm", "tensorrt_llm_bls", ""):
        error = refusal(client.chat.completions.create, 404, model=name, messages=HELLO)
        assert error["code"] == "model_not_found" and "tiny" in error["message"]
    refusal(client.models.retrieve, 404, model="meta-llama/absent")


def test_a_chat_reply_has_the_sdks_shape_and_true_counts(gateway):
    body = gateway.post("chat/completions", json={**GREEDY, "messages": HELLO}).json()
    reply = ChatCompletion.model_validate(body)
    [choice] = reply.choices
    assert (choice.message.content, choice.finish_reason) == (ECHO, "stop")
    assert reply.usage.completion_tokens == len(tokens(ECHO))
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + len(tokens(ECHO))


def test_a_stream_has_the_role_first_then_the_text_the_reason_the_usage_and_done(gateway):
    response = gateway.post("chat/completions", json={**GREEDY, **COUNTS, "messages": HELLO})
    assert response.headers["content-type"].startswith("text/event-stream")
    *events, done, nothing = response.text.split("\n\n")
    assert (done, nothing) == ("data: [DONE]", "")
    *chunks, counts = (ChatCompletionChunk.model_validate_json(e[6:]) for e in events)
    assert chunks[0].choices[0].delta.role == "assistant" and content_of(chunks) == ECHO
    assert [c.choices[0].finish_reason for c in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert {(chunk.id, chunk.usage) for chunk in chunks} == {(counts.id, None)}
    assert (counts.choices, counts.usage.completion_tokens) == ([], len(tokens(ECHO)))


def test_a_stream_has_no_usage_unless_asked(client):
    chunks = list(client.chat.completions.create(**GREEDY, messages=HELLO, stream=True))
    assert all(chunk.choices and chunk.usage is None for chunk in chunks)


def test_a_conversation_takes_text_parts_developer_messages_and_its_own_replies(client):
    earlier = client.chat.completions.create(**GREEDY, messages=HELLO).choices[0].message
    messages = [
        {"role": "developer", "content": "one"},
        earlier.model_dump(),
        {"role": "user", "content": [{"type": "text", "text": "你好 🙂\u2028"}]},
    ]
    chunks = client.chat.completions.create(**GREEDY, messages=messages, stream=True)
    assert content_of(chunks) == f"s:one;a:{ECHO};u:你好 🙂\u2028;"


@pytest.mark.parametrize("spelling", ["max_tokens", "max_completion_tokens"])
def test_the_token_limit_ends_by_length(client, spelling):
    reply = client.chat.completions.create(**GREEDY, messages=HELLO, **{spelling: 3})
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 3)


@pytest.mark.parametrize("limit", [None, 10**12])
def test_with_no_limit_a_reply_takes_all_the_room_that_is_left(client, limit):
    reply = client.completions.create(**GREEDY, prompt=" one" * 8150, max_tokens=limit)
    assert (reply.choices[0].finish_reason, reply.usage.total_tokens) == ("length", MAX_SEQ_LEN)


@pytest.mark.parametrize("stop", ["ig wo", ["END", "ig wo"]])
def test_the_stop_string_is_left_out(client, stop):
    fields = {**GREEDY, "messages": HELLO, "stop": stop}
    [choice] = client.chat.completions.create(**fields).choices
    assert (choice.message.content, choice.finish_reason) == ("u:Hello b", "stop")
    assert content_of(client.chat.completions.create(**fields, stream=True)) == "u:Hello b"


def test_temperature_alone_samples_with_a_fresh_seed_unless_one_is_given(client):
    def texts(**fields):
        fields = {"model": "tiny", "prompt": "one two three " * 20, "max_tokens": 60, **fields}
        return [choice.text for choice in client.completions.create(**fields).choices]

    assert texts(temperature=2) != texts(temperature=2)
    for seed in (0, -5, 2**70):
        assert texts(temperature=2, seed=seed) == texts(temperature=2, seed=seed)
    assert len(set(texts(temperature=2, seed=1, n=3))) == 3
    assert texts(temperature=0) == texts(temperature=2, top_p=0) == texts(temperature=1e-42)


@pytest.mark.parametrize(("model", "beams"), [("tiny", 1), ("old", 2)])
def test_each_prompt_has_n_choices_in_order_and_is_counted_once(gateway, model, beams):
    fields = {**GREEDY, "model": model, "prompt": ["one", "one two"], "n": 2}
    reply = Completion.model_validate(gateway.post("completions", json=fields).json())
    expected = list(enumerate(["one", "one", "one two", "one two"]))
    assert [(choice.index, choice.text) for choice in reply.choices] == expected
    assert reply.usage.prompt_tokens == 2 + 3
    assert reply.usage.completion_tokens == 6 or beams > 1


@pytest.mark.parametrize("many", [{"n": 128}, {"prompt": [ENDLESS["prompt"]] * 128}])
def test_no_request_holds_the_whole_engine(server, client, many):
    with client.completions.create(**{**ENDLESS, **many}, model="tiny", stream=True) as stream:
        running = set()
        while len(running) < MAX_BATCH_SIZE // 2:
            running.add(next(stream).choices[0].index)
        assert client.completions.create(**GREEDY, prompt="one").choices[0].text == "one"
        running |= {next(stream).choices[0].index for _ in range(200)}
    assert len(running) == MAX_BATCH_SIZE // 2
    until_the_engine_rests(server)


def test_each_streamed_choice_is_whole_and_ends_once(client):
    chunks = list(client.chat.completions.create(**GREEDY, **COUNTS, messages=HELLO, n=3))
    opening = [(chunk.choices[0].index, chunk.choices[0].delta.role) for chunk in chunks[:3]]
    assert opening == [(index, "assistant") for index in range(3)]
    assert [content_of(chunks, index) for index in range(3)] == [ECHO] * 3
    ended = [c.index for chunk in chunks for c in chunk.choices if c.finish_reason]
    assert sorted(ended) == [0, 1, 2]
    assert chunks[-1].usage.completion_tokens == 3 * len(tokens(ECHO))


def test_a_completion_is_never_wrapped_as_a_chat_and_can_echo(client):
    fields = {**GREEDY, "model": "wrapped", "prompt": "one two"}
    assert client.completions.create(**fields).choices[0].text == "one two"
    chunks = client.completions.create(**fields, echo=True, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == "one twoone two"


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
def test_a_penalty_reaches_the_engine(client, penalty):
    def first(**fields):
        reply = client.completions.create(**GREEDY, prompt="one", logprobs=0, **fields)
        return reply.choices[0].logprobs.token_logprobs[0]

    assert first(**{penalty: 2}) < first() < first(**{penalty: -2})


def test_logit_bias_is_by_token_id(client):
    fields = {**GREEDY, "prompt": "one", "max_tokens": 2}
    reply = client.completions.create(**fields, logit_bias={tokens(" cat")[0]: 100})
    assert reply.choices[0].text == " cat cat"
    assert "9999" in refusal(client.completions.create, **fields, logit_bias={9999: 1})["message"]


def test_log_probs_spell_the_reply_whole_and_streamed(client):
    messages = [{"role": "user", "content": "你 big"}]
    fields = {**GREEDY, "messages": messages, "logprobs": True, "top_logprobs": 1}
    [choice] = client.chat.completions.create(**fields).choices
    entries = choice.logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == choice.message.content
    assert all(-1 < e.logprob == e.top_logprobs[0].logprob < 0 for e in entries)
    chunks = [c.choices[0] for c in client.chat.completions.create(**fields, stream=True)]
    assert [entry for c in chunks if c.logprobs for entry in c.logprobs.content] == entries


def test_a_completions_log_probs_have_offsets_that_follow_the_prompt(client):
    reply = client.completions.create(**GREEDY, prompt="é big world", logprobs=1)
    found = reply.choices[0].logprobs
    assert found.tokens == ["\\xc3", "\\xa9", " big", " world"]
    assert found.text_offset == [11, 11, 12, 16]
    assert found.top_logprobs[2] == {" big": found.token_logprobs[2]}


def test_json_is_enforced_on_a_model_that_would_say_something_else(client):
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"enum": ["cat"]}}}
    reply = client.chat.completions.create(**GREEDY, messages=HELLO, response_format=wanted)
    assert json.loads(reply.choices[0].message.content) == "cat"


def test_a_hundred_streams_at_once_each_equal_their_plain_reply(gateway):
    async def both(client, number):
        messages = [{"role": "user", "content": f"{number} 你好 the cat sat {number}"}]
        stream = await client.chat.completions.create(**GREEDY, messages=messages, stream=True)
        streamed = content_of([chunk async for chunk in stream])
        plain = await client.chat.completions.create(**GREEDY, messages=messages)
        assert streamed == plain.choices[0].message.content == f"u:{messages[0]['content']};"

    async def all_at_once():
        async with gateway.client(openai.AsyncOpenAI) as client:
            await asyncio.gather(*(both(client, number) for number in range(100)))

    asyncio.run(all_at_once())
