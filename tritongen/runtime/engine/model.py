"""A `tensorrt_llm` model on Triton's Python backend: requests, `stop` and cancellation."""

from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ..inputs import RequestError, Tensors
from ..triton import OpenReplies, Reply, tensors_of
from .contract import Contract
from .jobs import known_inputs, read_jobs
from .producer import Producer, Progress
from .progress_metric import ProgressMetric
from .responses import Responder


class EngineModel:
    def open(self, args: dict[str, str]) -> tuple[Contract, Producer]:
        raise NotImplementedError

    def initialize(self, args: dict[str, str]) -> None:
        self._contract, self._producer = self.open(args)
        self._progress = ProgressMetric(args["model_name"])
        self._replies = OpenReplies(on_poll=self._progress.report)
        self._by_id: WeakValueDictionary[str, Reply] = WeakValueDictionary()

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            reply = self._replies.open(request)
            try:
                tensors = known_inputs(tensors_of(request), self._contract)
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

    def _start(self, request_id: str, tensors: Tensors, reply: Reply) -> None:
        jobs = read_jobs(tensors, self._contract)
        responders = [Responder(job, tensors, row, self._contract) for row, job in enumerate(jobs)]
        reply.parts = sum(job.responders for job in jobs)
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
        self._progress.moved = True
        if (tensors := responder.tensors(event)) is not None:
            reply.send(tensors, ends_part=event.done)
