from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.cli import tritongen
from tests.support.engines import write_engine
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tritongen.runtime.settings import read_section
from tritongen.triton import pbtxt


@dataclass
class Workshop:
    """A synthetic model, and an output folder to render it into."""

    root: Path
    model: Path
    output: Path

    def engine(self, version="0.19.0", model=None, name="engine", **sections):
        return write_engine(self.root / name, version, SMALL_VOCABULARY | (model or {}), **sections)

    def render(self, *flags, status=0):
        return tritongen(
            "render", "--hf-model", self.model, "-o", self.output, *flags, status=status
        )

    def config(self, model):
        return pbtxt.parse((self.output / model / "config.pbtxt").read_text())

    def parameters(self, model="tensorrt_llm"):
        return pbtxt.parameters(self.config(model))

    def settings(self, section="TextSettings", model="preprocessing"):
        return read_section(self.output / model / "1", section)

    def snapshot(self):
        paths = sorted(self.output.rglob("*"))
        return {str(p.relative_to(self.output)): p.is_file() and p.read_bytes() for p in paths}


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path, write_model(tmp_path / "model"), tmp_path / "out")
