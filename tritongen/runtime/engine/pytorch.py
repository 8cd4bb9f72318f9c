"""`tensorrt_llm` on TensorRT-LLM's PyTorch runtime."""

import json
import os
import runpy

from .. import settings
from .contract import Contract
from .llm_api import LlmProducer
from .model import EngineModelBase
from .producer import Producer


class TritonPythonModel(EngineModelBase):
    def open(self, args: dict[str, str]) -> tuple[Contract, Producer]:
        folder = settings.version_folder(args)
        contract = settings.load(Contract, folder)
        if backend := os.environ.get(settings.REHEARSAL_VARIABLE):
            _, producer = runpy.run_path(backend)["TritonPythonModel"]().open(args)
            return contract, producer
        arguments = settings.read_section(folder, "LLM")
        parameters = json.loads(args["model_config"])["parameters"]
        fraction = float(parameters["kv_cache_free_gpu_mem_fraction"]["string_value"])
        arguments.setdefault("kv_cache_config", {})["free_gpu_memory_fraction"] = fraction
        return contract, LlmProducer(arguments, contract)
