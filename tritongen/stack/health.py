"""A health check that sees a dead model, over which Triton's own endpoints stay green.

It covers each ensemble and the BLS model beside it. While their engine is idle, it asks both for
two tokens. While the engine works, its progress is the evidence, and the Python models around it
get requests that do not reach it. Exit status 1 means an error, or no progress at all for
--stall-timeout seconds. It runs inside NVIDIA's image, so it needs only the standard library.
"""

import argparse
import http.client
import json
import re
import sys
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

LOOKUP_TIMEOUT_S = 5
# Metrics trail the engine by about 0.1 s, so the previous check's tokens may still be counted.
_METRICS_LAG_S = 0.3

_BLS = re.compile(r"\A(tensorrt_llm_bls|whisper_bls)")
# Refusals that other clients' requests cause.
_QUEUE_FULL, _OTHER_BEAMS = "maximum queue size", "same beam width"


class Unhealthy(Exception):
    pass


class ErrorReply(Unhealthy):
    """Triton or a model has answered with an error."""


@dataclass(frozen=True)
class TritonApi:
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
        # Binary tensors follow the JSON. An error can come under status 200.
        reply, _ = json.JSONDecoder().raw_decode(self.fetch(self.http_port, path, timeout, body))
        if "error" in reply:
            raise ErrorReply(reply["error"])
        return reply


@dataclass(frozen=True)
class CheckedModels:
    """The models of one deployment, and a small request for its entry models."""

    entries: list[str]
    """The ensemble, then the BLS model if there is one."""
    steps: list[Any]
    request: dict[str, Any]


def describe(api: TritonApi, model: str, beam_width: int) -> CheckedModels:
    api.call(model, "config", api.stall_timeout)
    ensemble = _BLS.sub("ensemble", model)
    config = api.call(ensemble, "config", LOOKUP_TIMEOUT_S)
    if "ensemble_scheduling" not in config:
        raise Unhealthy("this model is not an ensemble")
    speech = any(tensor["name"] == "WAV" for tensor in config["input"])
    request = {"WAV": [0.0] * 1600} if speech else {"text_input": "Hi", "beam_width": beam_width}
    entries = [ensemble]
    bls = ("whisper_bls" if speech else "tensorrt_llm_bls") + ensemble.removeprefix("ensemble")
    with suppress(ErrorReply):
        entries.append(api.call(bls, "config", LOOKUP_TIMEOUT_S)["name"])
    # The second token is the first that reads the KV cache.
    return CheckedModels(
        entries, config["ensemble_scheduling"]["step"], {**request, "max_tokens": 2}
    )


def activity(api: TritonApi, models: CheckedModels) -> tuple[list[str], bool]:
    """The counters that move only when the engine produces something, and whether it has work.

    The engine's own request count is not such a counter: on the Python backend it rises on arrival.
    """
    *_, engine, last = (f'model="{step["model_name"]}"' for step in models.steps)
    try:
        lines = api.fetch(api.metrics_port, "/metrics", LOOKUP_TIMEOUT_S).splitlines()
    except (OSError, http.client.HTTPException):
        lines = []

    def samples(model: str, *kinds: str) -> list[str]:
        return [line for line in lines if model in line and any(kind in line for kind in kinds)]

    # Of each pair, the first is TensorRT-LLM's backend's, and the second the Python engine model's.
    counters = samples(engine, 'general_type="iteration_counter"', "tritongen_engine_progress{")
    active = samples(engine, 'request_type="active"', "tritongen_engine_active_requests{")
    counters += samples(last, "nv_inference_request_success{")
    return counters, any(float(line.split()[-1]) > 0 for line in active)


def start(api: TritonApi, model: str, action: str, body: Any, expected: str = "") -> "Future[bool]":
    """Whether the model answered, or refused with the word `expected`. False if it is too busy."""
    outcome: Future[bool] = Future()

    def send() -> None:
        try:
            api.call(model, action, None, body)
            outcome.set_result(True)
        except Exception as error:
            if expected and expected in str(error):
                outcome.set_result(True)
            elif _QUEUE_FULL in str(error).lower() or _OTHER_BEAMS in str(error).lower():
                outcome.set_result(False)
            else:
                outcome.set_exception(Unhealthy(f"{error} (from {model})"))

    threading.Thread(target=send, daemon=True).start()
    return outcome


def step_request(api: TritonApi, step: Any, request: dict[str, Any]) -> Any:
    """For `infer` on one step alone: what `request` has for it, and 1 for any required input."""
    inputs = []
    for tensor in api.call(step["model_name"], "config", LOOKUP_TIMEOUT_S)["input"]:
        value = request.get(step["input_map"].get(tensor["name"]))
        if value is not None or not tensor["optional"]:
            data = value if isinstance(value, list) else [value or 1]
            kind = tensor["data_type"].removeprefix("TYPE_").replace("STRING", "BYTES")
            shape = [1] * len(tensor["dims"]) + [len(data)]
            inputs.append({"name": tensor["name"], "datatype": kind, "shape": shape, "data": data})
    return {"inputs": inputs, "parameters": {"binary_data_output": True}}


def ping_around_engine(api: TritonApi, models: CheckedModels, timeout: float) -> None:
    pings = {
        step["model_name"]: start(
            api, step["model_name"], "infer", step_request(api, step, models.request)
        )
        for step in (models.steps[0], models.steps[-1])
    }
    for bls in models.entries[1:]:
        # Only a live model can refuse this in its own words.
        pings[bls] = start(api, bls, "generate", {**models.request, "max_tokens": 0}, "max_tokens")
    for ping in wait(pings.values(), timeout, FIRST_EXCEPTION).done:
        ping.result()
    if silent := [model for model, ping in pings.items() if not ping.done()]:
        raise Unhealthy(f"stalled: the engine works, but {silent[0]} does not answer")


def examine(api: TritonApi, model: str, beam_width: int) -> str:
    models = describe(api, model, beam_width)
    time.sleep(_METRICS_LAG_S)
    before, _ = activity(api, models)
    started, pause = time.monotonic(), min(1, api.stall_timeout / 4)
    asked: list[Future[bool]] = []
    while (waited := time.monotonic() - started) < api.stall_timeout:
        done, waiting = wait(asked, 2 * pause, FIRST_EXCEPTION)
        answers = [answer.result() for answer in done]
        if not waiting:
            if answers and all(answers):
                return "answers"
            time.sleep(pause)
        now, has_work = activity(api, models)
        if before and now and now != before:
            ping_around_engine(api, models, max(api.stall_timeout - waited, LOOKUP_TIMEOUT_S))
            return "busy, and making progress"
        before = now or before
        # Our request could end other clients' beam searches, so work in hand gets time to show
        # progress. It is still sent in the end, since a dead engine leaves its gauge as it was.
        if not asked and (not has_work or waited > api.stall_timeout / 4):
            asked = [start(api, entry, "generate", models.request) for entry in models.entries]
    raise Unhealthy(f"stalled: no answer and no progress in {api.stall_timeout:g} s")


def verdict(api: TritonApi, target: str, must_be_ready: bool) -> tuple[bool, str]:
    model, _, beams = target.rpartition(":") if re.search(r":\d+\Z", target) else (target, "", "1")
    try:
        return True, f"{model}: {examine(api, model, int(beams))}"
    except ConnectionRefusedError:
        # Triton opens its ports once every model has loaded.
        return not must_be_ready, f"{model}: loading, as Triton is not listening yet"
    except (Unhealthy, OSError, ValueError, http.client.HTTPException) as error:
        return False, f"{model}: {error}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="ENTRY_MODEL[:BEAM_WIDTH]")
    parser.add_argument("--ready", action="store_true", help="also fail until Triton has loaded")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--http-port", type=int, default=8000)
    parser.add_argument("--metrics-port", type=int, default=8002)
    parser.add_argument("--stall-timeout", type=float, default=120, metavar="S")
    options = parser.parse_args()
    if not 0 < options.stall_timeout <= 86_400:
        parser.error("--stall-timeout must be above 0, and at most a day")
    api = TritonApi(options.host, options.http_port, options.metrics_port, options.stall_timeout)
    with ThreadPoolExecutor(len(options.targets)) as pool:
        verdicts = list(pool.map(lambda t: verdict(api, t, options.ready), options.targets))
    for _, message in verdicts:
        print(message)
    return 0 if all(healthy for healthy, _ in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
