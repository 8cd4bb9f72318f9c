"""A `tensorrt_llm` model on Triton's Python backend: requests, `stop` and cancellation."""

from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..inputs import RequestError, Tensors
from ..metrics import Metric
from ..triton import OpenReplies, Reply, tensors_of
from .contract import Contract
from .jobs import known_inputs, read_jobs
from .producer import Job, Producer, Progress
from .responses import Responder


class EngineModelBase:
    sends_all_metrics = False

    def open(self, args: dict[str, str]) -> tuple[Contract, Producer]:
        raise NotImplementedError

    def initialize(self, args: dict[str, str]) -> None:
        self._contract, self._producer = self.open(args)
        # Triton's statistics count a Python model's request when `execute` returns, not at its end.
        self._progress = Metric(
            "tritongen_engine_progress",
            "Periods of 0.1 s in which the engine produced tokens",
            args["model_name"],
        )
        self._active = Metric(
            "tritongen_engine_active_requests",
            "Requests that the engine has yet to finish",
            args["model_name"],
            kind="GAUGE",
        )
        self._progress.add(0)
        self._active.add(0)
        self._produced = False
        self._unfinished: set[Reply] = set()
        self._reported = 0
        self._replies = OpenReplies(on_poll=self._report)
        self._by_id: WeakValueDictionary[str, Reply] = WeakValueDictionary()

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            reply = self._replies.open(request)
            try:
                tensors = known_inputs(tensors_of(request), self._contract)
                # BF16 inputs cannot be read, and must be refused all the same.
                for name in {each.name() for each in request.inputs()} & {*self._contract.refused}:
                    tensors.setdefault(name, np.empty(0))
                if "stop" in tensors and tensors["stop"].any():
                    self._stop(request.request_id(), reply)
                else:
                    self._start(request.request_id(), tensors, reply)
            except Exception as error:
                reply.fail(error)

    def finalize(self) -> None:
        self._replies.close()
        self._producer.close()
        self._progress.close()
        self._active.close()

    def _report(self) -> None:
        produced, self._produced = self._produced, False
        self._progress.add(produced)
        self._unfinished.difference_update([r for r in self._unfinished.copy() if r.closed])
        # A difference, so that the instances of a model add up.
        change = len(self._unfinished) - self._reported
        self._reported += change
        self._active.add(change)

    def _read_jobs(self, tensors: Tensors) -> list[Job]:
        return read_jobs(tensors, self._contract)

    def _start(self, request_id: str, tensors: Tensors, reply: Reply) -> None:
        jobs = self._read_jobs(tensors)
        responders = [
            Responder(job, tensors, row, self._contract, self.sends_all_metrics)
            for row, job in enumerate(jobs)
        ]
        reply.parts = sum(job.responders for job in jobs)
        self._unfinished.add(reply)
        if request_id:
            self._by_id[request_id] = reply
        for job, responder in zip(jobs, responders, strict=True):
            reply.on_abandon(self._producer.start(job, partial(self._forward, responder, reply)))

    def _stop(self, request_id: str, reply: Reply) -> None:
        if not request_id:
            raise RequestError("Cannot send stop request without specifying a request_id")
        if running := self._by_id.get(request_id):
            running.abandon()
        reply.send({}, ends_part=True)

    def _forward(self, responder: Responder, reply: Reply, event: Progress | Exception) -> None:
        if isinstance(event, Exception):
            reply.fail(event)
            return
        self._produced = True
        try:
            if (tensors := responder.tensors(event)) is not None:
                reply.send(tensors, ends_part=event.done)
        except Exception as error:
            reply.fail(error)
