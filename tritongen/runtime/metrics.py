"""A metric of one model, which Triton serves beside its own."""

from contextlib import suppress
from typing import Any

import triton_python_backend_utils as pb_utils


class Metric:
    def __init__(self, name: str, description: str, model: str, kind: str = "COUNTER") -> None:
        self._metric: Any = None
        # Metrics can be switched off.
        with suppress(pb_utils.TritonModelException):
            self._family = pb_utils.MetricFamily(
                name=name, description=description, kind=getattr(pb_utils.MetricFamily, kind)
            )
            self._metric = self._family.Metric(labels={"model": model})

    def add(self, amount: int) -> None:
        if amount and self._metric:
            self._metric.increment(amount)

    def close(self) -> None:
        # In this order, and while Triton still answers.
        self._metric = None
        self._family = None
