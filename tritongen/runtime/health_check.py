"""A health check that sees a dead model, over which Triton's own health routes stay green.

While an engine is idle, both entry models of its deployment are asked for two tokens. While it
works, its progress is the evidence. The Python models around it also get requests that do not reach
it. Exit status 1 means an error, or no progress at all for --stall-timeout seconds.
"""

import argparse
import http.client
import json
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from . import error_codes, health
from .description import Description
from .health_metrics import METRICS_LAG_S, drain, engine_activity

LOOKUP_TIMEOUT_S = 5
_PINGS_FOR_AN_INSTANCE = 8


class Unhealthy(Exception):
    pass


def _no_error(error: str) -> bool:
    return False


@dataclass(frozen=True)
class TritonApi:
    host: str
    http_port: int
    metrics_port: int
    stall_timeout: float = health.STALL_TIMEOUT_S

    def fetch(self, port: int, path: str, timeout: float | None, body: Any = None) -> str:
        # Not urllib, which would go through the container's proxy.
        connection = http.client.HTTPConnection(self.host, port, timeout=timeout)
        try:
            connection.request("POST" if body else "GET", path, body and json.dumps(body))
            return connection.getresponse().read().decode(errors="replace")
        finally:
            connection.close()

    def metrics(self) -> str:
        try:
            return self.fetch(self.metrics_port, "/metrics", LOOKUP_TIMEOUT_S)
        except (OSError, http.client.HTTPException):
            return ""

    def call(self, path: str, timeout: float | None, body: Any = None) -> Any:
        # Binary tensors follow the JSON. An error can come under status 200.
        reply, _ = json.JSONDecoder().raw_decode(self.fetch(self.http_port, path, timeout, body))
        if "error" in reply:
            raise Unhealthy(reply["error"])
        return reply

    def config(self, model: str, timeout: float = LOOKUP_TIMEOUT_S) -> Any:
        return self.call(_route(model, "config"), timeout)

    def send(
        self, model: str, action: str, body: Any, expected: Callable[[str], bool] = _no_error
    ) -> "Future[bool]":
        """True for an answer or an `expected` error, and False if the model is overloaded."""
        outcome: Future[bool] = Future()

        def exchange() -> None:
            try:
                self.call(_route(model, action), None, body)
                outcome.set_result(True)
            except Exception as error:
                if expected(str(error)):
                    outcome.set_result(True)
                elif health.is_overload(str(error)):
                    outcome.set_result(False)
                else:
                    outcome.set_exception(Unhealthy(f"{error} (from {model})"))

        threading.Thread(target=exchange, daemon=True).start()
        return outcome


def _route(model: str, action: str) -> str:
    return f"/v2/models/{quote(model, safe='')}/{action}"


def describe(api: TritonApi, model: str) -> Description:
    """The deployment that `model` belongs to. Its BLS model's config has the description."""

    def configs() -> Iterator[Any]:
        yield api.config(model, api.stall_timeout)
        for other in api.call("/v2/repository/index", LOOKUP_TIMEOUT_S, {"ready": True}):
            yield api.config(other["name"])

    for config in configs():
        parameters = {k: v["string_value"] for k, v in config.get("parameters", {}).items()}
        description = Description.from_parameters(parameters)
        if description and model in description.models.values():
            return description
    raise Unhealthy("no config describes this model: render its repository again")


def python_steps(api: TritonApi, description: Description) -> list[Any]:
    """The ensemble's preprocessing and postprocessing, unless its one step is the BLS model."""
    models = description.models
    steps = api.config(models["ensemble"])["ensemble_scheduling"]["step"]
    return [step for step in steps if step["model_name"] not in (models["engine"], models["bls"])]


def step_request(api: TritonApi, step: Any, request: dict[str, Any]) -> Any:
    """For `infer` on one step alone: what `request` has for it, and 1 for any required input."""
    inputs = []
    for tensor in api.config(step["model_name"])["input"]:
        value = request.get(step["input_map"].get(tensor["name"]))
        if value is not None or not tensor["optional"]:
            data = value if isinstance(value, list) else [value or 1]
            kind = tensor["data_type"].removeprefix("TYPE_").replace("STRING", "BYTES")
            shape = [1] * len(tensor["dims"]) + [len(data)]
            inputs.append({"name": tensor["name"], "datatype": kind, "shape": shape, "data": data})
    return {"inputs": inputs, "parameters": {"binary_data_output": True}}


def ping_around_engine(api: TritonApi, description: Description, timeout: float) -> None:
    """Triton chooses the instance that gets a request, so a model with several gets a burst."""
    invalid = {"id": error_codes.PING_ID, **health.ping(description)}
    requests = {description.models["bls"]: ("generate", invalid, health.is_pong)}
    pings: dict[Future[bool], str] = {}
    for step in python_steps(api, description):
        body = step_request(api, step, health.probe(description))
        requests[step["model_name"]] = ("infer", body, _no_error)
    for model, request in requests.items():
        instances = sum(group["count"] for group in api.config(model)["instance_group"])
        for _ in range(1 + _PINGS_FOR_AN_INSTANCE * (instances - 1)):
            pings[api.send(model, *request)] = model
    for ping in wait(pings, timeout, FIRST_EXCEPTION).done:
        ping.result()
    if silent := [model for ping, model in pings.items() if not ping.done()]:
        raise Unhealthy(f"stalled: the engine works, but {silent[0]} does not answer")


def examine(api: TritonApi, description: Description) -> health.Verdict:
    models = description.models
    entries = (models["ensemble"], models["bls"])
    time.sleep(METRICS_LAG_S)  # The previous check's tokens must not count as progress.
    before = engine_activity(api.metrics(), models).counters
    started, pause = time.monotonic(), min(1, api.stall_timeout / 4)
    probes: list[Future[bool]] = []
    while True:
        done, waiting = wait(probes, 2 * pause, FIRST_EXCEPTION)
        answers = [probe.result() for probe in done]
        answered = bool(answers) and all(answers) and not waiting
        if not waiting and not answered:
            time.sleep(pause)
        now, waited = engine_activity(api.metrics(), models), time.monotonic() - started
        since_progress = 0 if before and now.counters not in ([], before) else math.inf
        evidence = health.Evidence(answered, waited=waited, since_progress=since_progress)
        verdict = health.judge(evidence, api.stall_timeout)
        if verdict.healthy:
            ping_around_engine(api, description, max(api.stall_timeout - waited, LOOKUP_TIMEOUT_S))
        if verdict.state != "waiting":
            return verdict
        before = now.counters or before
        if not probes and health.should_probe(now.has_work, waited, api.stall_timeout):
            probes = [api.send(entry, "generate", health.probe(description)) for entry in entries]


def check(api: TritonApi, model: str, must_be_ready: bool) -> tuple[bool, str]:
    try:
        verdict = examine(api, describe(api, model))
    except ConnectionRefusedError:
        # Triton opens its ports once every model has loaded.
        return not must_be_ready, "loading, as Triton is not listening yet"
    except (Unhealthy, OSError, ValueError, http.client.HTTPException) as error:
        return False, str(error)
    return verdict.healthy, verdict.detail


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="ENTRY_MODEL")
    parser.add_argument("--ready", action="store_true", help="also fail until Triton has loaded")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--http-port", type=int, default=8000)
    parser.add_argument("--metrics-port", type=int, default=8002)
    parser.add_argument("--stall-timeout", type=float, default=health.STALL_TIMEOUT_S, metavar="S")
    parser.add_argument(
        "--drain", type=float, metavar="S", help="only wait up to S seconds for requests to end"
    )
    options = parser.parse_args()
    if not 0 < options.stall_timeout <= 86_400:
        parser.error("--stall-timeout must be above 0, and at most a day")
    api = TritonApi(options.host, options.http_port, options.metrics_port, options.stall_timeout)
    if options.drain is not None:
        drain(api.metrics, options.drain)
        return 0
    if not options.models:
        parser.error("name an entry model, such as ensemble")
    with ThreadPoolExecutor(len(options.models)) as pool:
        results = list(pool.map(lambda model: check(api, model, options.ready), options.models))
    for model, (_, detail) in zip(options.models, results, strict=True):
        print(f"{model}: {detail}")
    return 0 if all(healthy for healthy, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
