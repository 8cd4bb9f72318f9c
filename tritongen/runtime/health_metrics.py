"""What Triton's metrics say about its engines: whether they have work, and whether it moves."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

METRICS_LAG_S = 0.3
"""The metrics trail the engine by about 0.1 s."""

# Of each pair, the first is TensorRT-LLM's backend's, and the second the Python engine model's. The
# engine's count of requests shows no progress: on the Python backend it rises on arrival.
_PROGRESS = ('general_type="iteration_counter"', "tritongen_engine_progress{")
_ACTIVE = ('request_type="active"', "tritongen_engine_active_requests{")
# A dead engine goes on reporting the requests that it held.
_DRAIN_STALL_S = 5


@dataclass(frozen=True)
class Activity:
    counters: list[str]
    """The samples that change only when an engine produces something."""
    has_work: bool


def engine_activity(metrics: str, models: Mapping[str, str] | None = None) -> Activity:
    """Of the deployment that has these `models` by role, or else of every engine."""

    def samples(role: str, *kinds: str) -> list[str]:
        label = f'model="{models[role]}"' if models else ""
        lines = (line for line in metrics.splitlines() if label in line)
        return [line for line in lines if any(kind in line for kind in kinds)]

    counters = samples("engine", *_PROGRESS)
    counters += samples("postprocessing", "nv_inference_request_success{")
    return Activity(counters, any(float(s.split()[-1]) > 0 for s in samples("engine", *_ACTIVE)))


def drain(read_metrics: Callable[[], str], timeout: float) -> None:
    """Waits until the engines are idle or stalled, so that Triton can be given SIGTERM.

    Triton's own grace is not enough. Before 25.05 it stalls an ensemble's gRPC streams at the
    signal, and it can crash over an HTTP client that has just left.
    """
    started = moved = time.monotonic()
    before = engine_activity(read_metrics())
    while time.monotonic() - started < timeout:
        time.sleep(METRICS_LAG_S)
        now = engine_activity(read_metrics())
        if now != before:
            before, moved = now, time.monotonic()
        elif not now.has_work or time.monotonic() - moved > _DRAIN_STALL_S:
            return
