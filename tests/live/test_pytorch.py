"""The PyTorch runtime on real Triton: rehearsed with tiny weights, and over the double."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
from tritonclient import grpc

from tests.live.test_weights import generated_by_peft, random_weights, write_adapter
from tests.support import double
from tests.support.tokenizers import VOCAB_SIZE, byte_level, write_model
from tests.support.triton import TIMEOUT, generate, open_stream, rendered, row, serving
from tests.support.waiting import until
from tritongen.runtime.engine.producer import Job

PROMPT = "the cat sat on the mat one two three " * 3


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("pytorch")
    base = write_model(root / "base")
    random_weights(base, "llama", vocab_size=VOCAB_SIZE)
    write_adapter(root / "sql", base, 1, target_modules=["q_proj", "v_proj"])
    write_adapter(root / "chat", base, 2, r=4, target_modules=["up_proj"])
    return root


@pytest.fixture(scope="module")
def server(root):
    adapters = {name: root / name for name in ("sql", "chat")}
    options = {"adapters": adapters, "settings": {"ensemble_outputs": "output_ids"}}
    repository = rendered(root / "repository", root / "base", runtime="pytorch", **options)
    with serving(repository, backend=None) as server:
        yield server


def test_concurrent_requests_get_their_own_adapters_answer_from_both_entry_models(root, server):
    job = Job(byte_level().encode(PROMPT).ids, 6)
    expected = {
        name: generated_by_peft(root / "base", name and root / name, job)
        for name in ("", "sql", "chat")
    }
    assert len(set(map(tuple, expected.values()))) == 3

    def answer(entry, name):
        fields = {"text_input": PROMPT, "max_tokens": 6, "end_id": -1, "return_output_ids": True}
        return generate(server, entry, **fields, adapter=name)["output_ids"]

    entries, names = ["ensemble", "tensorrt_llm_bls"] * 6, [*expected] * 4
    with ThreadPoolExecutor(len(names)) as pool:
        assert list(pool.map(answer, entries, names)) == [expected[name] for name in names]


def test_the_engine_model_draws_a_missing_seed(server):
    def samples(**seed):
        fields = {"input_ids": [1, 9], "input_lengths": 2, "request_output_len": 12}
        fields |= {"runtime_top_p": 1.0, "temperature": 50.0, **seed}
        return {tuple(generate(server, "tensorrt_llm", **fields)["output_ids"]) for _ in range(2)}

    assert (len(samples()), len(samples(seed=7))) == (2, 1)


def test_the_rehearsals_refusal_is_the_clients_fault_in_the_rendered_model_too(server):
    z = byte_level().token_to_id("z")
    fields = {"input_ids": [1], "input_lengths": 1, "request_output_len": 2}
    fields |= {"guided_decoding_guide_type": "regex", "guided_decoding_guide": "z"}
    bias = [-1e39 if token == z else 0.0 for token in range(VOCAB_SIZE)]
    url = f"http://{server.http}/v2/models/tensorrt_llm/generate"
    reply = requests.post(url, json=fields | {"embedding_bias": bias}, timeout=TIMEOUT)
    assert (reply.status_code, "leave no token" in reply.text) == (400, True)


def await_open_requests(server, count):
    def report():
        return requests.get(f"http://{server.metrics}/metrics", timeout=TIMEOUT).text

    until(lambda: f'active_requests{{model="tensorrt_llm"}} {count}\n' in report())


def cancel_waiting_requests(server, count):
    """Over gRPC, since Triton does not notice that an HTTP client has left before it has output."""
    inputs = [
        grpc.InferInput("text_input", [1, 1], "BYTES").set_data_from_numpy(row("Hello")),
        grpc.InferInput("max_tokens", [1, 1], "INT32").set_data_from_numpy(row(9)),
    ]
    with grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: None)
        for _ in range(count):
            client.async_stream_infer("tensorrt_llm_bls", inputs)
        await_open_requests(server, 2 + count)
        client.stop_stream(cancel_requests=True)
    await_open_requests(server, 2)


def test_requests_that_are_cancelled_while_they_wait_do_not_use_up_the_bls_model(tmp_path):
    model = write_model(tmp_path / "model", config={"max_position_embeddings": 10**6})
    options = {"runtime": "pytorch", "settings": {"max_batch_size": "2", "max_seq_len": str(10**6)}}
    repository = rendered(tmp_path / "repository", model, **options)
    endless = {"text_input": "one", "max_tokens": 10**6 - 9, "end_id": -1}
    with serving(repository, Path(*double.__path__, "backend.py")) as server:
        with ExitStack() as streams:
            for _ in range(2):
                streams.enter_context(open_stream(server, "tensorrt_llm_bls", **endless))
            for _ in range(5):
                cancel_waiting_requests(server, 6)
        answer = generate(server, "tensorrt_llm_bls", text_input="Hello", max_tokens=9)
        assert answer["text_output"] == "Hello"
