"""`tensorrt_llm_bls`: the entry model that follows each request from its start to its end."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .. import settings
from ..bls.beam_widths import BeamWidths
from ..bls.orchestration import OpenRequest, Orchestrator
from ..bls.settings import EngineLink
from ..guides.checker import GuideChecker
from ..guides.guide import GUIDE
from ..inputs import RequestError, Tensors
from .limits import check_lora, check_request
from .planning import Job, Planner
from .settings import TextSettings
from .sources import text_size

# Tokenising takes a hundred times a text's size, and each thread keeps the memory that it used.
_LARGE_TEXT_BYTES = 2**15


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        self._settings = text = settings.load(TextSettings, folder)
        link = settings.load(EngineLink, folder)
        self._checker = GuideChecker(folder / "tokenizer.json", text.vocab_size, text.end_ids)
        self._planner = Planner(text, link, folder, self._checker)
        self._large_texts = ThreadPoolExecutor(1)
        self._fillers = {
            name: np.full((1,) * rank, b"" if dtype == "object" else 0, dtype)
            for name, (dtype, rank) in text.fillers.items()
        }
        self._widths = BeamWidths()
        self._orchestrator = Orchestrator(link, self._answer)

    def execute(self, requests: list[Any]) -> None:
        self._orchestrator.execute(requests)

    def finalize(self) -> None:
        self._orchestrator.close()
        self._large_texts.shutdown(wait=False, cancel_futures=True)
        self._checker.close()

    def _answer(self, client: OpenRequest, request: Tensors) -> None:
        unread = [tensor.name() for tensor in client.bfloat16_inputs]
        check_request(request, self._settings)
        check_lora({*request, *unread})
        if unread and len(request["max_tokens"]) > 1:
            raise RequestError("send BF16 lora_weights with one prompt at a time")
        if text_size(request) > _LARGE_TEXT_BYTES:
            jobs = self._large_texts.submit(self._planner.jobs, request, False).result()
        else:
            jobs = self._planner.jobs(request, client.engine.is_crowded)
        for guide, job in {job.guide: job for job in jobs}.items():
            if guide:
                self._checker.compile(guide, GUIDE if guide == job.review.guide else "tools")
        client.reply.parts = len(jobs)
        # Only so many run at once, so that other clients still find room in the engine's batch.
        waiting = iter(jobs)
        for _ in range(1, min(len(jobs), self._settings.sequences_at_once)):
            client.start(self._generate_each, client, waiting)
        self._generate_each(client, waiting)

    def _generate_each(self, client: OpenRequest, jobs: Iterator[Job]) -> None:
        for job in jobs:
            with self._widths.running(job.plan.beams):
                if client.reply.closed:
                    return
                self._generate(client, job)

    def _generate(self, client: OpenRequest, job: Job) -> None:
        generation, call = job.generation(), client.call(job.inputs, job.outputs)
        if job.plan.beams == 1 and job.plan.shares_chunks and not job.outputs:
            bursts = map(generation.take_tokens, call.tokens())
        else:
            bursts = map(generation.take, call.responses())
        # The ensemble that needs fillers is the client that does not ask for a finish reason.
        reply, fillers = client.reply, {} if "finish_reason" in client.outputs else self._fillers

        def step() -> bool:
            burst = next(bursts, None)
            for tensors in burst or ():
                reply.send(fillers | tensors)
            return burst is not None and not generation.stopped

        # The call of a strict tool waits to be validated, which only this thread may do.
        if job.plan.engine_streams and not job.review.tools.strict:
            call.relay(step)
        while not generation.stopped and step():
            pass
        if generation.stopped:
            call.stop()
        reply.send(fillers | generation.finish(), ends_part=True)
        # The engine has the request until it has sent its last response.
        for _ in bursts:
            pass
