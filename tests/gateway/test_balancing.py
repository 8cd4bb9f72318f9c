"""Two Tritons behind one name, as the pods of a headless Service are."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from tests.gateway.support import TIMEOUT, echo_repository, gateway_process
from tests.support.triton import ECHO_BACKEND
from tests.support.waiting import until
from tritongen.serve.server import Launch, running

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

# The gateway's workers import it as they start. It answers for one name, from a file.
RESOLVER = """
import pathlib, socket

def getaddrinfo(name, *more, real=socket.getaddrinfo, **options):
    if name != "pods.test":
        return real(name, *more, **options)
    hosts = pathlib.Path(__file__).with_name("hosts").read_text().split()
    if not hosts:
        raise socket.gaierror(socket.EAI_NONAME, "no such name")
    return [found for host in hosts for found in real(host, *more, **options)]

socket.getaddrinfo = getaddrinfo
"""
PROMPT = "one two three " * 10


def answered_by(server):
    url = f"http://{server.http}/v2/models/tensorrt_llm/stats"
    return requests.get(url, timeout=TIMEOUT).json()["model_stats"][0]["execution_count"]


def test_requests_are_spread_and_none_fails_while_a_replica_is_replaced(tmp_path):
    repository, hosts = echo_repository(tmp_path), tmp_path / "hosts"
    (tmp_path / "sitecustomize.py").write_text(RESOLVER)
    hosts.write_text("")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    done = threading.Event()

    def pod(host):
        return running(Launch(repository, True, backend=ECHO_BACKEND, host=host, grpc_port=port))

    def ask_until_done(stream):
        with gateway.client() as client:
            while not done.wait(0.05):
                fields = {"model": "tiny", "prompt": PROMPT, "temperature": 0, "stream": stream}
                reply = client.completions.create(**fields)
                assert "".join(c.choices[0].text for c in (reply if stream else [reply])) == PROMPT

    def until_it_answers(server):
        before = answered_by(server)
        until(lambda: answered_by(server) > before + 5 or any(c.done() for c in clients))

    with ExitStack() as stack:
        name = f"dns:///pods.test:{port}"
        process = gateway_process(tmp_path, "--url", name, PYTHONPATH=str(tmp_path))
        gateway = stack.enter_context(process)
        assert "has no address" in gateway.health().json()["checks"][0]["detail"]
        staying = stack.enter_context(pod("127.0.0.2"))
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(done.set)
        with pod("127.0.0.3") as leaving:
            hosts.write_text("127.0.0.2 127.0.0.3")
            until(lambda: [c["healthy"] for c in gateway.health().json()["checks"]] == [True] * 2)
            clients = [pool.submit(ask_until_done, stream) for stream in (False, False, True, True)]
            until_it_answers(staying)
            until_it_answers(leaving)
            hosts.write_text("127.0.0.2")
            until(lambda: "127.0.0.3" not in gateway.health().text)
        with pod("127.0.0.4") as new:
            hosts.write_text("127.0.0.2 127.0.0.4")
            until_it_answers(new)
            done.set()
            assert [client.result() for client in clients] == [None] * 4
            # With no warning at all, a request that has had no output yet goes to the other one.
            done.clear()
            clients = [pool.submit(ask_until_done, False) for _ in range(4)]
            until_it_answers(new)
            new.process.kill()
        until_it_answers(staying)
        assert gateway.health().ok
        done.set()
        assert [client.result() for client in clients] == [None] * 4
