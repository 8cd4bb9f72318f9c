"""A metric that moves while the engine produces tokens, for the health check.

Triton's own statistics count a Python model's request when `execute` returns, not when it is done.
"""

from contextlib import suppress
from typing import Any

import triton_python_backend_utils as pb_utils


class ProgressMetric:
    def __init__(self, model: str) -> None:
        self.moved = False
        self._metric: Any = None
        # Metrics can be switched off.
        with suppress(pb_utils.TritonModelException):
            self._family = pb_utils.MetricFamily(
                name="tritongen_engine_progress",
                description="Periods of 0.1 s in which the engine produced tokens",
                kind=pb_utils.MetricFamily.COUNTER,
            )
            self._metric = self._family.Metric(labels={"model": model})

    def report(self) -> None:
        if self.moved and self._metric:
            self.moved = False
            self._metric.increment(1)

    def close(self) -> None:
        # In this order, and while Triton still answers.
        self._metric = None
        self._family = None
