"""Streams on real Triton, over an engine whose tokens come faster than they can be sent."""

import http.client
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks import load
from tests.support.engines import write_engine
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tests.support.triton import joined, rendered, serving, stream
from tritongen.errors import Fault

BLS = "tensorrt_llm_bls"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("load")
    repository, model = root / "repository", write_model(root / "model", "byte_level")
    engine = write_engine(root / "engine", "0.19.0", SMALL_VOCABULARY, {"max_batch_size": 64})
    rendered(repository, model, engine=engine)
    apart = {"max_stream_delay_milliseconds": "0"}
    rendered(repository, model, engine=engine, name="apart", settings=apart)
    with serving(repository, Path(load.__file__).with_name("instant_engine.py")) as server:
        yield server


def sixteen_streams(server, model, text, tokens):
    def one(_):
        return stream(server, model, text_input=text, max_tokens=tokens)

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(one, range(16)))


def test_tokens_share_chunks_under_load_and_the_text_stays_exact(server):
    text = "Hello 你好🙂   world"
    [counted] = stream(
        server, BLS, text_input=text, max_tokens=1, stream=False, return_num_input_tokens=True
    )
    tokens = 12 * counted["num_input_tokens"]
    shared, apart = (sixteen_streams(server, m, text, tokens) for m in (BLS, f"{BLS}_apart"))
    assert set(map(joined, shared + apart)) == {text * 12}
    assert sum(map(len, shared)) < sum(map(len, apart))


def test_with_no_delay_allowed_each_token_has_its_own_chunk(server):
    for events in sixteen_streams(server, f"{BLS}_apart", "Hello big world", 40):
        assert [event["text_output"] for event in events] == [
            *["Hello", " big", " world"] * 10,
            "",
        ]


def test_calls_that_start_while_others_wait_for_tokens_do_not_deadlock(server):
    def client(_):
        connection = http.client.HTTPConnection(server.http, timeout=20)
        payload = load.body("Hello", True, max_tokens=3)
        replies = (load.send(connection, f"{BLS}_apart", True, payload).read() for _ in range(1000))
        return sum(b'"finish_reason"' in reply for reply in replies)

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(client, range(4))) == 4000


def test_a_triton_whose_iterator_is_laid_out_otherwise_does_not_load_the_bls(tmp_path):
    repository = rendered(tmp_path / "repository", write_model(tmp_path / "model"))
    module = repository / BLS / "1/runtime/bls/response_iterator.py"
    module.write_text(
        module.read_text().replace('"queue_map", _Word * 2', '"queue_map", _Word * 3')
    )
    with pytest.raises(Fault, match="concurrent streams would deadlock"), serving(repository):
        pass
