"""The engine model's process is killed while `tensorrt_llm_bls` waits for it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

from benchmarks.load import stubs
from tests.support.tokenizers import write_model
from tests.support.triton import events_of, generate, open_stream, rendered, serving
from tests.support.waiting import until
from tritongen.runtime import error_codes

BLS = "tensorrt_llm_bls"
ENDLESS = {"text_input": "one two", "max_tokens": 4000, "end_id": -1}


def test_open_requests_and_later_ones_end_with_an_error(tmp_path):
    model = write_model(tmp_path / "model")
    repository = rendered(tmp_path / "repository", model)
    rendered(repository, model, name="unary", streaming=False)
    with serving(repository) as server, ThreadPoolExecutor(30) as pool:
        # These wait inside Triton for their only response, or for one of the 24 slots.
        plain = [pool.submit(generate, server, f"{BLS}_unary", **ENDLESS) for _ in range(30)]
        until(server.log.with_name("steps").exists)
        with open_stream(server, BLS, **ENDLESS) as response:
            events = events_of(response)
            assert "text_output" in next(events)
            engines = [stubs(server)[name] for name in ("tensorrt_llm", "tensorrt_llm_unary")]
            for engine in engines:
                os.kill(int(engine.name), signal.SIGKILL)
            *_, last = events
        replies = [last, *(reply.result() for reply in plain), generate(server, BLS, **ENDLESS)]
        # Triton would wait half a minute for the requests that the engine took with it.
        server.process.kill()
    assert {error_codes.split(reply["error"])[1] for reply in replies} == {"engine_unavailable"}
