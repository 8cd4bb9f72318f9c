"""A health check that sees a dead engine, over which Triton's own endpoints stay green.

It asks each ensemble for two tokens. Exit status 1 means an error, or no progress at all for
--stall-timeout seconds. It runs inside NVIDIA's image, so it needs only the standard library.
"""

import argparse
import http.client
import json
import re
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

LOOKUP_TIMEOUT_S = 5

# Refusals that other clients' requests cause.
_BUSY = re.compile("maximum queue size|same beam width", re.IGNORECASE)


class Unhealthy(Exception):
    pass


@dataclass(frozen=True)
class Server:
    host: str
    http_port: int
    metrics_port: int
    stall_timeout: float

    def fetch(self, port: int, path: str, timeout: float | None, body: Any = None) -> str:
        # Not urllib, which would go through the container's proxy.
        connection = http.client.HTTPConnection(self.host, port, timeout=timeout)
        try:
            connection.request("POST" if body else "GET", path, body and json.dumps(body))
            return connection.getresponse().read().decode(errors="replace")
        finally:
            connection.close()

    def call(self, model: str, action: str, timeout: float | None, body: Any = None) -> Any:
        path = f"/v2/models/{quote(model, safe='')}/{action}"
        reply = json.loads(self.fetch(self.http_port, path, timeout, body))
        # An error can come under status 200.
        if "error" in reply:
            raise Unhealthy(reply["error"])
        return reply


def progress(server: Server, config: Any) -> list[str]:
    """The counters that move only when the ensemble's engine produces something.

    The engine's own request count is not one: on the Python backend it rises on arrival.
    """
    *_, engine, last = (step["model_name"] for step in config["ensemble_scheduling"]["step"])
    wanted = (
        ('general_type="iteration_counter"', f'model="{engine}"'),  # TensorRT-LLM's backend
        ("tritongen_engine_progress{", f'model="{engine}"'),  # PyTorch and rehearsal
        ("nv_inference_request_success{", f'model="{last}"'),
    )
    try:
        lines = server.fetch(server.metrics_port, "/metrics", LOOKUP_TIMEOUT_S).splitlines()
    except (OSError, http.client.HTTPException):
        return []
    return [line for line in lines if any(kind in line and of in line for kind, of in wanted)]


def generate(server: Server, model: str, request: Any, answer: "Future[None]") -> None:
    while not answer.done():
        try:
            server.call(model, "generate", None, request)
            answer.set_result(None)
        except Exception as error:
            if _BUSY.search(str(error)):
                time.sleep(1)
            else:
                answer.set_exception(error)


def examine(server: Server, model: str, beam_width: int) -> str:
    deadline = time.monotonic() + server.stall_timeout
    config = server.call(model, "config", server.stall_timeout)
    if "ensemble_scheduling" not in config:
        raise Unhealthy("this model is not an ensemble")
    speech = any(tensor["name"] == "WAV" for tensor in config["input"])
    request = {"WAV": [0.0] * 1600} if speech else {"text_input": "Hi", "beam_width": beam_width}

    answer: Future[None] = Future()
    # The second token is the first that reads the KV cache.
    arguments = (server, model, {**request, "max_tokens": 2}, answer)
    threading.Thread(target=generate, args=arguments, daemon=True).start()
    before: list[str] = []
    while not wait([answer], timeout=min(2, server.stall_timeout / 4)).done:
        now = progress(server, config)
        if before and now and now != before:
            return "busy, and making progress"
        if time.monotonic() > deadline and not answer.done():
            raise Unhealthy(f"stalled: no answer and no progress in {server.stall_timeout:g} s")
        before = now or before
    answer.result()
    return "answers"


def verdict(server: Server, target: str, must_be_ready: bool) -> tuple[bool, str]:
    model, _, beams = target.rpartition(":") if re.search(r":\d+\Z", target) else (target, "", "1")
    try:
        return True, f"{model}: {examine(server, model, int(beams))}"
    except ConnectionRefusedError:
        # Triton opens its ports once every model has loaded.
        return not must_be_ready, f"{model}: loading, as Triton is not listening yet"
    except (Unhealthy, OSError, ValueError, http.client.HTTPException) as error:
        return False, f"{model}: {error}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="ENSEMBLE[:BEAM_WIDTH]")
    parser.add_argument("--ready", action="store_true", help="also fail until Triton has loaded")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--http-port", type=int, default=8000)
    parser.add_argument("--metrics-port", type=int, default=8002)
    parser.add_argument("--stall-timeout", type=float, default=120, metavar="S")
    options = parser.parse_args()
    if not 0 < options.stall_timeout <= 86_400:
        parser.error("--stall-timeout must be above 0, and at most a day")
    server = Server(options.host, options.http_port, options.metrics_port, options.stall_timeout)
    with ThreadPoolExecutor(len(options.targets)) as pool:
        verdicts = list(pool.map(lambda t: verdict(server, t, options.ready), options.targets))
    for _, message in verdicts:
        print(message)
    return 0 if all(healthy for healthy, _ in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
