"""The PyTorch runtime's engine model, over an `LLM` that gives a token every 40 ms."""

import asyncio
import sys
from types import SimpleNamespace

from tests.support import double
from tritongen.runtime import settings
from tritongen.runtime.engine.contract import Contract
from tritongen.runtime.engine.llm_api import LlmProducer

STEP_S = 0.04


class Result:
    def __init__(self, llm, prompt, length):
        self.llm, self.prompt, self.length = llm, prompt, length
        self.outputs = [SimpleNamespace(token_ids=[], finish_reason=None)]
        self.finished = False

    def abort(self):
        self.length = len(self.outputs[0].token_ids) + 1

    async def __aiter__(self):
        [output] = self.outputs
        while not self.finished:
            await self.llm.next_step()
            output.token_ids.append(self.prompt[len(output.token_ids) % len(self.prompt)])
            if len(output.token_ids) == self.length:
                self.finished, output.finish_reason = True, "length"
            yield self


class PacedLlm:
    def __init__(self, **arguments):
        self.step = None

    def generate_async(self, inputs, sampling_params, **options):
        return Result(self, inputs, sampling_params.max_tokens)

    def next_step(self):
        """One timer wakes every request, as one step of a batch does."""
        if self.step is None or self.step.done():
            loop = asyncio.get_running_loop()
            self.step = loop.create_future()
            loop.call_later(STEP_S - loop.time() % STEP_S, self.step.set_result, None)
        return self.step

    def shutdown(self):
        pass


class TritonPythonModel:
    def open_for_pytorch(self, args, errors):
        sys.path.insert(0, double.__path__[0])
        import tensorrt_llm

        tensorrt_llm.LLM = PacedLlm
        contract = settings.load(Contract, settings.version_folder(args))
        return LlmProducer({"model": "paced"}, contract)
