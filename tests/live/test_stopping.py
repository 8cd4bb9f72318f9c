"""Triton gets SIGTERM while `tensorrt_llm_bls` is at work, as it does in a rolling update."""

from pathlib import Path

import pytest

from tests.support.tokenizers import write_model
from tests.support.triton import TIMEOUT, events_of, joined, open_stream, rendered, serving
from tests.support.waiting import until

BLS = "tensorrt_llm_bls"
ENDLESS = {"max_tokens": 2000, "end_id": -1}


@pytest.fixture
def repository(tmp_path):
    return rendered(tmp_path / "repository", write_model(tmp_path / "model"))


def test_a_stream_under_way_is_finished(repository):
    text = "one " * 100
    fields = {"text_input": text + "Hello", "stop_words": "Hello", **ENDLESS}
    with serving(repository) as server, open_stream(server, BLS, **fields) as response:
        arriving = events_of(response)
        events = [next(arriving)]
        server.process.terminate()
        events += arriving
    assert (joined(events), events[-1]["finish_reason"]) == (text, "stop")


def test_an_abandoned_stream_is_closed_before_its_engine_has_stopped(repository):
    """Triton crashes on a chunk for a client that has left, once it has no other client."""
    with serving(repository, Path(__file__).with_name("slow_to_stop.py")) as server:
        with open_stream(server, BLS, text_input="one", **ENDLESS) as response:
            next(response.iter_lines())
        until(lambda: "asked to stop" in server.log.read_text())
        server.process.terminate()
        server.process.wait(TIMEOUT)
        log = server.log.read_text()
    assert "Signal (11)" not in log
    assert f"successfully unloaded '{BLS}'" in log
