"""Takes the place of a rendered postprocessing `model.py`, to plant faults in the text."""

import json
from pathlib import Path

import numpy as np

from tests.smoke.faults import PLANTINGS
from tritongen.runtime.inputs import beams_of
from tritongen.runtime.text import postprocessing


class TritonPythonModel(postprocessing.TritonPythonModel):
    def initialize(self, args):
        super().initialize(args)
        self.planting = Path(args["model_repository"]).with_name("planting.json")

    def _decode(self, response):
        fault = PLANTINGS.get(json.loads(self.planting.read_text())["fault"])
        if not (fault and fault.text):
            return super()._decode(response)
        tokenizer = self._vocabulary.tokenizer
        texts = [fault.text(ids, tokenizer).encode() for ids in beams_of(response)]
        return {"text_output": np.array(texts, np.object_)}
