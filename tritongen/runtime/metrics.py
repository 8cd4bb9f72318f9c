"""A metric of one model, which Triton serves beside its own."""

from contextlib import suppress
from typing import Any

import triton_python_backend_utils as pb_utils


class Metric:
    def __init__(self, name: str, description: str, model: str, kind: str = "COUNTER") -> None:
        self._model = model
        self._family: Any = None
        self._series: dict[tuple[tuple[str, str], ...], Any] = {}
        # Metrics can be switched off.
        with suppress(pb_utils.TritonModelException):
            self._family = pb_utils.MetricFamily(
                name=name, description=description, kind=getattr(pb_utils.MetricFamily, kind)
            )

    def add(self, amount: int, **labels: str) -> None:
        """Adding 0 makes a series appear."""
        if self._family is None:
            return
        if (key := tuple(labels.items())) not in self._series:
            self._series[key] = self._family.Metric(labels={"model": self._model, **labels})
        if amount:
            self._series[key].increment(amount)

    def close(self) -> None:
        # In this order, and while Triton still answers.
        family, self._family = self._family, None
        self._series.clear()
        del family
