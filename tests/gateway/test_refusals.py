"""What the gateway cannot do, it refuses by name, with OpenAI's shape and status."""

import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from urllib.parse import urlsplit

import pytest
import requests

from tests.gateway.support import HELLO, MAX_SEQ_LEN, refusal

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

TOOL = {"type": "function", "function": {"name": "f"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", **TOOL}]}
BAD_SCHEMA = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "colour"}}}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "custom"),
        ({"tools": [{"type": "function", "name": "f"}]}, "tools[0]"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [TOOL], "tool_choice": "any"}, "tool_choice"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"messages": [CALL]}, "messages[0].tool_calls[0].function.arguments"),
        ({"messages": [{"role": "function", "content": "1"}]}, "'function'"),
        ({"reasoning_effort": "some"}, "reasoning_effort"),
        ({"model": "old", "temperature": 0.5}, "beam search"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "image_url"),
        ({"messages": [{"role": "user"}]}, "messages[0]: content is required"),
        ({"messages": ["Hello"]}, "messages[0]"),
        ({"messages": []}, "messages"),
        ({"messages": HELLO * 8193}, "8192"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"store": True}, "store"),
        ({"temprature": 0}, "temprature"),
        ({"temperature": 2.5}, "temperature"),
        ({"top_p": 2}, "top_p"),
        ({"n": 0}, "n"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": True}, "max_tokens"),
        ({"max_tokens": 1, "max_completion_tokens": 2}, "max_completion_tokens"),
        ({"stop": [1]}, "stop[0]"),
        ({"logit_bias": {"cat": 1}}, "logit_bias"),
        ({"logit_bias": dict.fromkeys(range(20_000), 1)}, "20000 keys"),
        ({"logprobs": True, "top_logprobs": 2, "temperature": 0}, "top_logprobs"),
        ({"logprobs": True, "top_logprobs": 1}, "top_logprobs"),
        ({"response_format": {"type": "json_schema"}}, "json_schema"),
        ({"response_format": BAD_SCHEMA}, "colour"),
        ({"model": "old"}, "template"),
        ({"model": "old", "stream": True}, "--no-streaming"),
        ({"model": "old", "response_format": {"type": "json_object"}}, "guided decoding"),
    ],
)
def test_a_chat_is_refused_by_name(client, fields, named):
    create = client.chat.completions.create
    assert named in refusal(create, model="tiny", messages=HELLO, extra_body=fields)["message"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"prompt": [1, 2]}, "token ids"),
        ({"prompt": ""}, "empty"),
        ({"prompt": ["a", "b"], "n": 65}, "128"),
        ({"prompt": ["a"] * 128, "stop": ["a"] * 129}, "16384"),
        ({"suffix": "end"}, "suffix"),
        ({"best_of": 2}, "best_of"),
        ({"logprobs": 5}, "logprobs"),
        ({"echo": True, "logprobs": 0}, "echo"),
    ],
)
def test_a_completion_is_refused_by_name(client, fields, named):
    create = client.completions.create
    assert named in refusal(create, model="tiny", prompt="one", extra_body=fields)["message"]


def test_fields_that_ask_for_nothing_are_accepted(client):
    idle = {"tools": [], "tool_choice": "none", "store": False, "user": "a", "audio": None}
    idle |= {"response_format": {"type": "text"}, "stop": None, "logit_bias": {}}
    assert client.chat.completions.create(model="tiny", messages=HELLO, **idle).choices


@pytest.mark.parametrize("stream", [False, True])
def test_a_long_prompt_is_told_both_lengths(client, stream):
    error = refusal(client.completions.create, model="tiny", prompt=" one" * 9000, stream=stream)
    assert error["code"] == "context_length_exceeded"
    assert "9001" in error["message"] and str(MAX_SEQ_LEN - 1) in error["message"]


def test_a_full_queue_is_429(gateway, client):
    def ask(options):
        body = {"model": "wrapped", "prompt": "one", "max_tokens": 77, "temperature": 0}
        return gateway.post("completions", json=body | dict.fromkeys(options, 2))

    # The scripted backend is slow to take these. Triton batches no two with different inputs.
    names = ("presence_penalty", "frequency_penalty", "repetition_penalty")
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(ask, (c for n in range(4) for c in combinations(names, n))))
    assert {response.status_code for response in responses} == {200, 429}
    refused = next(response for response in responses if response.status_code == 429)
    assert refused.json()["error"]["type"] == "rate_limit_error"
    assert client.completions.create(model="tiny", prompt="one", n=128, max_tokens=1).choices


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b"[" * 9999, b'{"top_p": NaN}', b'{"model": "\\ud800"}']
)
def test_a_body_that_is_no_json_object_is_400(gateway, body):
    response = gateway.post("completions", data=body)
    assert response.status_code == 400 and "the body" in response.json()["error"]["message"]


def test_other_routes_and_methods_have_openais_shape(gateway, client):
    error = refusal(client.embeddings.create, 404, model="tiny", input="one")
    assert "/v1/embeddings" in error["message"] and "base URL" not in error["message"]
    response = requests.get(f"{gateway.url.removesuffix('/v1')}/models", timeout=60)
    assert "The base URL ends in /v1" in response.json()["error"]["message"]
    response = requests.get(f"{gateway.url}/completions", timeout=60)
    assert (response.status_code, response.headers["allow"]) == (405, "POST")


def test_a_text_model_takes_no_audio(client):
    error = refusal(client.audio.transcriptions.create, model="tiny", file=b"RIFF")
    assert "/v1/chat/completions" in error["message"]


def test_a_large_body_is_refused_whether_or_not_it_says_its_length(gateway):
    mebibyte = b" " * 2**20
    for body in (mebibyte * 9, iter([mebibyte] * 9)):
        response = gateway.post("completions", data=body)
        assert response.status_code == 413 and "8 MiB" in response.json()["error"]["message"]


def test_a_large_upload_is_refused_before_it_is_sent(gateway):
    url = urlsplit(gateway.url)
    head = f"POST /v1/audio/translations HTTP/1.1\r\nHost: a\r\nContent-Length: {2**29}\r\n\r\n"
    with socket.create_connection((url.hostname, url.port), timeout=60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
