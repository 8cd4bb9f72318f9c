"""`tensorrt_llm` on TensorRT-LLM's PyTorch runtime."""

import json
import os
import runpy
import secrets
from dataclasses import replace

from .. import inputs, settings
from .contract import Contract
from .llm_api import LlmProducer
from .model import EngineModelBase
from .producer import Job, Producer


class TritonPythonModel(EngineModelBase):
    def open(self, args: dict[str, str]) -> tuple[Contract, Producer]:
        folder = settings.version_folder(args)
        contract = settings.load(Contract, folder)
        if backend := os.environ.get(settings.REHEARSAL_VARIABLE):
            rehearsal = runpy.run_path(backend)["TritonPythonModel"]()
            return contract, rehearsal.open_for_pytorch(args, inputs)
        arguments = settings.read_section(folder, "LLM")
        parameters = json.loads(args["model_config"])["parameters"]
        fraction = float(parameters["kv_cache_free_gpu_mem_fraction"]["string_value"])
        arguments.setdefault("kv_cache_config", {})["free_gpu_memory_fraction"] = fraction
        return contract, LlmProducer(arguments, contract)

    def _read_jobs(self, tensors: inputs.Tensors) -> list[Job]:
        """Without a seed, the C++ sampler would give every request the same sample."""
        return [
            replace(job, seed=secrets.randbits(63)) if job.seed is None else job
            for job in super()._read_jobs(tensors)
        ]
