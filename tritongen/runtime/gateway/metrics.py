"""The gateway's metrics, summed over its workers. Those that vLLM has too bear vLLM's names."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from .record import RequestRecord

_MODEL = ["model_name"]
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)

RUNNING = Gauge(
    "vllm:num_requests_running",
    "Requests that are open in Triton, whether they run or wait there.",
    _MODEL,
    multiprocess_mode="livesum",
)
_REQUESTS = Counter(
    "tritongen_gateway_requests", "Requests that have ended.", [*_MODEL, "route", "status", "code"]
)
_FINISHED = Counter("vllm:request_success", "Finished choices.", [*_MODEL, "finished_reason"])
_PROMPT_TOKENS = Counter("vllm:prompt_tokens", "Tokens in prompts.", _MODEL)
_GENERATED_TOKENS = Counter("vllm:generation_tokens", "Tokens generated.", _MODEL)
_FIRST_TOKEN = Histogram(
    "vllm:time_to_first_token_seconds", "Time to a stream's first token.", _MODEL, buckets=_SECONDS
)
_LATENCY = Histogram(
    "vllm:e2e_request_latency_seconds",
    "Time of a request that succeeded.",
    _MODEL,
    buckets=_SECONDS,
)


def count(record: RequestRecord, route: str, status: int, code: str) -> None:
    _REQUESTS.labels(record.model, route, status, code).inc()
    if not (model := record.model):
        return
    _PROMPT_TOKENS.labels(model).inc(record.prompt_tokens)
    _GENERATED_TOKENS.labels(model).inc(record.completion_tokens)
    for reason in record.finish_reasons:
        _FINISHED.labels(model, reason).inc()
    if record.first_token_s is not None:
        _FIRST_TOKEN.labels(model).observe(record.first_token_s)
    if status == 200:
        _LATENCY.labels(model).observe(record.elapsed_s)


def exposition() -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
