"""The default suite beside other clients, on an engine as strict as the real executor."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests

from tests.smoke import proxies
from tests.smoke.fault_server import HERE, FaultServer, failures
from tests.support.engines import SHARED, needs_shared
from tests.support.triton import LLAMA, T5, WHISPER, generate, rendered, serving
from tritongen.smoke import clips

# NVIDIA's recipes give T5's decoder room for 1 token, and Whisper's for 14.
BUILT = {
    "t5-small-1.2": (T5, 1),
    "whisper-tiny-0.15": (WHISPER, 14),
    "whisper-tiny-1.2": (WHISPER, 14),
}


def without_bls(path):
    """As for NVIDIA's repositories, no config then shows the decoder's limit."""
    return "_bls" not in path


@contextmanager
def traffic(server, model, **fields):
    """Yields the replies that three clients get meanwhile."""
    replies, done = [], threading.Event()

    def client():
        while not done.wait(0.05):
            replies.append(generate(server, model, **fields))

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(client) for _ in range(3)]
        try:
            yield replies
        finally:
            done.set()
    for each in clients:
        each.result()


def name_of(engine):
    return re.sub(r"\W", "_", engine)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    (folder / "logits").mkdir()
    repository = rendered(folder / "repository", LLAMA)
    for engine, (model, _) in BUILT.items():
        source = SHARED / "samples/built" / engine / "engine"
        shutil.copytree(source, folder / engine, copy_function=shutil.copyfile)
        for half in ("encoder", "decoder"):
            config = json.loads((source / half / "config.json").read_text())
            for rank in range(config["pretrained_config"]["mapping"]["world_size"]):
                (folder / engine / half / f"rank{rank}.engine").write_bytes(b"engine")
        rendered(repository, model, name=name_of(engine), engine=folder / engine)
    with serving(repository, HERE / "backend.py") as server:
        yield FaultServer(repository, server)


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("allows", [lambda path: True, without_bls], ids=["known", "unknown"])
@pytest.mark.parametrize("engine", BUILT)
def test_the_default_suite_disturbs_no_client_of_nvidias_engines(built, engine, allows):
    hf_model, limit = BUILT[engine]
    model = f"ensemble_{name_of(engine)}"
    fields = {"text_input": "translate English to German: Good morning.", "max_tokens": 8}
    if hf_model == WHISPER:
        fields = {"audio": clips.bundled()[2].as_base64(), "language": "en"}
    built.plant(network="float32")
    with (
        traffic(built.server, model, **fields) as replies,
        proxies.gateway(built.server.http, allows) as url,
    ):
        records = built.smoke(model, url=url)
    assert failures(records) == {}
    assert replies
    assert [reply for reply in replies if reply != replies[0] or "error" in reply] == []
    assert built.longest_decoder_prompt() <= limit
    metrics = requests.get(f"http://{built.server.metrics}/metrics").text
    assert set(re.findall(r"(?m)^tritongen_rehearsal_leaks\S* (\S+)", metrics)) == {"0"}


def test_the_default_suite_disturbs_no_client_of_a_small_llama(fault_server):
    fields = {"text_input": "1, 2, 3,", "max_tokens": 8}
    with traffic(fault_server.server, "ensemble_tiny", **fields) as replies:
        assert failures(fault_server.smoke("ensemble_tiny")) == {}
    assert {reply.get("text_output") for reply in replies} == {" 4, 5, 6"}


@pytest.mark.parametrize("model", ["ensemble_t5", "ensemble_speech"])
def test_a_decoder_of_unknown_limit_is_fed_no_prefix_without_stress(fault_server, model):
    fault_server.plant(network="float32")
    with proxies.gateway(fault_server.server.http, without_bls) as url:
        record = fault_server.smoke(model, url=url, only=["cache-drift"])["cache-drift"]
    assert (record["status"], "needs --stress" in record["message"]) == ("skip", True)
    assert fault_server.longest_decoder_prompt() <= 4


def test_a_decoder_that_starts_with_two_tokens_gets_one_request_at_a_time(fault_server):
    def as_bart(document, body):
        for name in (name for name in document if name.lower() == "decoder_input_ids"):
            document[name] = [0, 0]

    fault_server.plant(network="float32")
    with proxies.gateway(fault_server.server.http, without_bls, reply=as_bart) as url:
        records = fault_server.smoke("ensemble_t5", url=url, only=["concurrency", "stream"])
    assert (records["concurrency"]["status"], records["stream"]["status"]) == ("skip", "pass")
    assert fault_server.ledger()[2] == 1


@pytest.mark.parametrize("model", ["ensemble_beams", "tensorrt_llm_bls_beams"])
def test_the_default_suite_ends_no_beam_search(fault_server, model):
    fields = {"text_input": "1, 2, 3,", "max_tokens": 8, "beam_width": 2}
    with traffic(fault_server.server, model, **fields) as replies:
        records = fault_server.smoke(model)
    assert (failures(records), records["known-answers"]["status"]) == ({}, "pass")
    assert [reply for reply in replies if "error" in reply] == []
    assert fault_server.beam_widths() == {2}


def test_where_no_config_tells_the_beam_width_nothing_is_sent_unless_the_user_does(fault_server):
    unknown = fault_server.smoke("searcher")
    assert (fault_server.repository / "ledger.txt").read_text() == ""
    told = fault_server.smoke("searcher", beam_width=2, only=["garbage"])
    assert "--beam-width N" in unknown["ready"]["cause"]
    assert (failures(told), fault_server.beam_widths()) == ({}, {2})
