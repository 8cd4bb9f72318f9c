"""These tests run TensorRT-LLM's own Python, from the tree that `TRTLLM_SOURCE` names."""

import os
from pathlib import Path

import pytest

from tests.support.tokenizers import write_model
from tests.support.triton import rendered
from tests.upstream.stubs import upstream_imported
from tests.upstream.worker import Worker, replace_workers
from tritongen.runtime import settings
from tritongen.runtime.engine.contract import Contract
from tritongen.runtime.engine.llm_api import LlmProducer

SHAPE = {
    "hidden_size": 48,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 6,
    "num_nextn_predict_layers": 1,
}


@pytest.fixture(scope="package")
def upstream():
    if not (tree := os.environ.get("TRTLLM_SOURCE")):
        pytest.skip("TRTLLM_SOURCE does not name a source tree of TensorRT-LLM 1.3.0rc3")
    with pytest.MonkeyPatch.context() as patch, upstream_imported(Path(tree), patch) as module:
        replace_workers(patch)
        yield module


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model", config=SHAPE)


class Loaded:
    """Our adapter over the real `LLM()`, which was given what `render` wrote."""

    def __init__(self, repository):
        folder = repository / "tensorrt_llm/1"
        self.contract = settings.load(Contract, folder)
        self.producer = LlmProducer(settings.read_section(folder, "LLM"), self.contract)
        self.args = self.producer._llm.args
        self.worker = Worker(self.producer._llm._executor)


@pytest.fixture
def load(upstream, model, tmp_path):
    """Takes `--set` values, and the other options of `render`."""
    loaded = []

    def load(values=None, **options):
        options |= {"runtime": "pytorch", "trtllm": upstream.__version__, "settings": values or {}}
        loaded.append(Loaded(rendered(tmp_path / "repository", model, **options)))
        return loaded[-1]

    yield load
    for each in loaded:
        each.producer.close()
