"""What the BLS model is sent, and under which names, for deployments of every kind."""

import asyncio
import io
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from tritonclient.grpc import service_pb2
from tritonclient.utils import deserialize_bytes_tensor

from tritongen.runtime.description import ROLES, Description
from tritongen.runtime.gateway.deployments import by_name
from tritongen.runtime.gateway.errors import ApiError, TritonError
from tritongen.runtime.gateway.sampling import completion_prompts
from tritongen.runtime.gateway.schemas import CompletionBody
from tritongen.runtime.gateway.tensors import request_message
from tritongen.runtime.gateway.validation import parse_json, validated

PLAIN = Description(
    "text", "pytorch", "1.2.1", {role: role for role in ROLES}, "a", 8, 64, 63, streaming=True
)
PLAIN = replace(PLAIN, max_sequences=4, hf_model="x/a")
SPECULATING = replace(PLAIN, greedy_only="its draft is verified greedily")
BEAMS = replace(PLAIN, beam_width=3)
ALWAYS = {"text_input", "raw_text", "max_tokens", "exclude_input_in_output"}
ALWAYS |= {"return_num_input_tokens", "return_num_output_tokens"}


def sent(deployment, **fields):
    body = validated(CompletionBody, {"model": "a", "prompt": "one", **fields})
    [prompt] = completion_prompts(body, deployment)
    return [{k: v for k, v in inputs.items() if k not in ALWAYS} for inputs in prompt.requests]


@pytest.mark.parametrize(
    ("deployment", "fields", "inputs"),
    [
        (PLAIN, {}, {"temperature": 1}),
        (PLAIN, {"seed": 5, "top_p": 0.5}, {"temperature": 1, "top_p": 0.5, "seed": 5}),
        (PLAIN, {"seed": 5, "temperature": 0, "presence_penalty": 0}, {}),
        (SPECULATING, {}, {}),
        (SPECULATING, {"temperature": 0, "seed": 5, "top_p": 1}, {}),
        (BEAMS, {}, {"beam_width": 3}),
    ],
)
def test_only_what_was_asked_for_is_sent(deployment, fields, inputs):
    assert sent(deployment, **fields) == [inputs]


@pytest.mark.parametrize(("deployment", "why"), [(SPECULATING, "draft"), (BEAMS, "beam search")])
@pytest.mark.parametrize("param", ["temperature", "top_p"])
def test_sampling_is_refused_with_the_reason_where_it_cannot_be_done(deployment, why, param):
    with pytest.raises(ApiError, match=why) as caught:
        sent(deployment, **{param: 0.5})
    assert (caught.value.param, caught.value.code) == (param, "unsupported_parameter")


def test_a_prompts_choices_take_as_few_requests_as_the_deployment_allows():
    def shares(deployment, n):
        return [(i.get("num_return_sequences"), i["seed"]) for i in sent(deployment, n=n, seed=10)]

    assert shares(PLAIN, 4) == [(4, 10)]
    assert shares(PLAIN, 9) == [(4, 10), (4, 14), (None, 18)]
    assert shares(replace(PLAIN, streaming=False), 2) == [(None, 10), (None, 11)]


def listed(**descriptions_by_url):
    return by_name(
        {
            url: [SimpleNamespace(description=each) for each in descriptions]
            for url, descriptions in descriptions_by_url.items()
        }
    )


def test_namesakes_are_replicas_if_they_are_one_model_or_behind_one_url():
    other = replace(PLAIN, hf_model="y/a")
    assert len(listed(p=[PLAIN], q=[PLAIN])["a"].replicas) == 2
    assert len(listed(p=[PLAIN, other])["a"].replicas) == 2
    assert list(listed(p=[PLAIN], q=[other])) == ["a@p/bls", "a@q/bls"]


def test_an_adapter_goes_only_to_the_replicas_that_have_it():
    models = listed(p=[replace(PLAIN, adapters=("sql",), served_names=("org/b",))], q=[PLAIN])
    found = {name: (model.adapter, len(model.replicas)) for name, model in models.items()}
    assert found == {"a": ("", 2), "org/b": ("", 1), "sql": ("sql", 1)}


@pytest.mark.parametrize("size", [0, 123, 124, 2**14, 2**21])
def test_a_file_makes_the_same_message_as_its_bytes(size):
    types = {"audio": "BYTES", "words": "BYTES", "weights": "FP32"}
    inputs = {"audio": b"\xff" * size, "words": ["é", ""], "weights": [0.5, -2]}
    message = asyncio.run(request_message("m", "id", types, inputs))
    from_file = {**inputs, "audio": io.BytesIO(inputs["audio"])}
    assert asyncio.run(request_message("m", "id", types, from_file)) == message
    audio, words, weights = service_pb2.ModelInferRequest.FromString(message).raw_input_contents
    assert deserialize_bytes_tensor(audio).tolist() == [inputs["audio"]]
    assert deserialize_bytes_tensor(words).tolist() == ["é".encode(), b""]
    assert np.frombuffer(weights, np.float32).tolist() == [0.5, -2]


@pytest.mark.parametrize("item", [{}, [], 0, "", "\\", {"type": "text", "text": ""}])
def test_a_body_of_many_small_values_is_refused_before_it_is_parsed(item):
    body = json.dumps({"model": "a", "prompt": "one", "metadata": [item] * 2**16}).encode()
    with pytest.raises(ApiError, match="JSON values"):
        asyncio.run(parse_json(CompletionBody, body[:-1]))


def test_punctuation_within_a_long_text_is_not_counted_as_values():
    prompt = '{"a": [1, "\\"]}\\' * 2**16
    body = json.dumps({"model": "a", "prompt": prompt}).encode()
    assert asyncio.run(parse_json(CompletionBody, body)).prompt == [prompt]


@pytest.mark.parametrize(
    ("message", "status", "code"),
    [
        ("Maximum queue size of 4 has been reached", 429, "queue_full"),
        ("Stub process 'tensorrt_llm_0_0' is not healthy.", 503, "engine_unavailable"),
        ("CUDA runtime error", 500, "engine_error"),
        ("the hook failed [internal_error]", 500, "internal_error"),
        ("1.5 is over 1 [invalid_output]", 500, "invalid_output"),
        ("the stop word 'is not ready' is long [invalid_request]", 400, None),
    ],
)
def test_tritons_errors_get_openais_statuses(message, status, code):
    error = TritonError(message)
    assert (error.status, error.code) == (status, code)
