"""The rehearsal's engine model on real Triton, called directly as anyone's entry model would."""

import queue
import re

import numpy as np
import pytest
import requests
from tritonclient import grpc, utils

from tests.support.engines import write_engine
from tests.support.tokenizers import EOS, SMALL_VOCABULARY, byte_level, write_model
from tests.support.triton import generate, infer, rendered, row, serving
from tests.support.waiting import until

TOKENIZER = byte_level()
HELLO = {"input_ids": TOKENIZER.encode("Hello").ids, "input_lengths": 2, "request_output_len": 9}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("backend")
    engine = write_engine(
        root / "engine",
        model=SMALL_VOCABULARY | {"dtype": "bfloat16"},
        build={
            "max_prompt_embedding_table_size": 8,
            "lora_config": {"lora_target_modules": ["attn_q"]},
        },
        plugins={"use_paged_context_fmha": True, "lora_plugin": "bfloat16"},
    )
    with serving(
        rendered(root / "repository", write_model(root / "model"), engine=engine)
    ) as server:
        yield server


def metric(server, name):
    text = requests.get(f"http://{server.metrics}/metrics", timeout=60).text
    return float(re.search(rf'^{name}{{model="tensorrt_llm"}} (\S+)', text, re.MULTILINE)[1])


def await_log(server, text):
    until(lambda: text in server.log.read_text())


def raw(server, **fields):
    return generate(server, "tensorrt_llm", **HELLO | fields)


def test_a_stop_and_a_value_refused_at_enqueue_leak_and_a_later_refusal_does_not(server):
    before = metric(server, "tritongen_rehearsal_leaks")
    assert "output_ids" in raw(server)
    assert "beam width" in raw(server, beam_width=2)["error"]
    assert "at most 1" in raw(server, runtime_top_p=2.0)["error"]
    assert "error" not in raw(server, stop=True, id="ended")
    until(lambda: metric(server, "tritongen_rehearsal_leaks") >= before + 2)
    assert metric(server, "tritongen_rehearsal_leaks") == before + 2
    await_log(server, "refused at enqueue: on the real backend each leaks")
    await_log(server, "stop requests were sent: on the real backend each leaks")


@pytest.mark.parametrize(
    ("kind", "text"), [("regex", "cat"), ("regexp", "Hello"), (None, "Hello")], ids=str
)
def test_a_guide_holds_only_under_a_type_that_the_backend_knows(server, kind, text):
    typed = {"guided_decoding_guide_type": kind} if kind else {}
    ids = raw(server, end_id=EOS, guided_decoding_guide="cat", **typed)["output_ids"]
    assert TOKENIZER.decode(ids if isinstance(ids, list) else [ids]) == text
    if kind != "regex":
        await_log(server, "unknown type was ignored")


def test_a_prompt_table_needs_extra_ids_under_kv_reuse(server):
    inputs = {name: row(value) for name, value in HELLO.items()}
    inputs["prompt_embedding_table"] = row([[0.0] * 4], "float16")
    assert "extra ids must be provided" in infer(server, "tensorrt_llm", inputs)[0]
    inputs["prompt_table_extra_ids"] = row([0, 0], "uint64")
    assert "runs the plain weights" in infer(server, "tensorrt_llm", inputs)[0]


def test_lora_weights_that_numpy_cannot_read_are_refused_and_not_dropped(server):
    inputs = [
        grpc.InferInput(name, row(value).shape, "INT32").set_data_from_numpy(row(value))
        for name, value in HELLO.items()
    ]
    weights = np.zeros((1, 1, 4), utils.triton_to_np_dtype("BF16"))
    inputs.append(grpc.InferInput("lora_weights", (1, 1, 4), "BF16").set_data_from_numpy(weights))
    errors = queue.SimpleQueue()
    with grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: errors.put(error))
        client.async_stream_infer("tensorrt_llm", inputs)
        assert "lora_weights cannot be honoured" in str(errors.get(timeout=60))


def test_a_request_counts_as_active_until_it_ends(server):
    url = f"http://{server.http}/v2/models/tensorrt_llm/generate_stream"
    endless = HELLO | {"request_output_len": 2000, "streaming": True}
    with requests.post(url, json=endless, stream=True, timeout=60):
        until(lambda: metric(server, "tritongen_engine_active_requests") == 1)
    until(lambda: metric(server, "tritongen_engine_active_requests") == 0)
