"""A rehearsal backend under which a PyTorch model runs the real adapter, over the double."""

import importlib
import sys

from tests.support import double
from tritongen.runtime import settings


class TritonPythonModel:
    def open_for_pytorch(self, args, errors):
        sys.path.insert(0, double.__path__[0])
        rendered, folder = errors.__package__, settings.version_folder(args)
        adapter = importlib.import_module(f"{rendered}.engine.llm_api")
        contract = settings.load(adapter.Contract, folder)
        return adapter.LlmProducer(settings.read_section(folder, "LLM"), contract)
